import platform
from functools import cache

import numpy as np
import pytest
from profiled import file_offset, native, symbols
from toolchain import build, run

from cyclecast import predict
from cyclecast.errors import CyclecastError
from cyclecast.measure.traces.probe import Unprobeable, probe_block, probe_blocks, typical

pytestmark = native
ARRIVALS = dict.fromkeys(["live_state", "lone_branch", "system_call", "lone_jump"], 100)
ARRIVALS |= dict.fromkeys(
    ["lone_call", "late_call", "call_by_slot", "call_by_stack", "call_by_register"], 100
)
ARRIVALS |= {"own_loop": 300, "lone_return": 500, "never_run": 0}


@cache
def block(program, name):
    start, end = (symbols(program)[label].start for label in (name, f"{name}_end"))
    return start, program.read_bytes()[file_offset(program, start) :][: end - start]


class Subject:
    def __init__(self, folder, *flags):
        self.program, self.output = build("probed.c", *flags), folder / "digest"
        self.command = [str(self.program), str(self.output)]
        run(*self.command)
        self.expected = self.output.read_text()

    def probe(self, address, code):
        """Probe the whole run, which must compute what it does unprobed."""
        self.output.unlink(missing_ok=True)
        cycles = probe_block(self.command, address, code)
        assert self.output.read_text() == self.expected, hex(address)
        return cycles

    def named(self, name):
        return self.probe(*block(self.program, name))


@pytest.fixture
def subject(tmp_path):
    return Subject(tmp_path, "-O1")


def test_awkward_blocks_run_as_before_and_are_counted(subject):
    before = subject.program.read_bytes()
    assert {name: len(subject.named(name)) for name in ARRIVALS} == ARRIVALS
    assert 0 < len(subject.named("entered_midway")) < 100
    assert subject.program.read_bytes() == before


@pytest.mark.parametrize("flags", [("-O0",), ("-O2", "-static"), ("-O2", "-static-pie")])
def test_every_block_of_compiled_code(tmp_path, flags):
    subject = Subject(tmp_path, *flags)
    blocks, counts = predict(subject.program, "znver5", function="main").blocks, []
    for each in blocks:
        try:
            counts.append(len(subject.probe(each.address, bytes.fromhex(each.hex))))
        except Unprobeable as reason:
            assert len(each.hex) < 10 and "too short" in str(reason)
    assert counts[0] == 1 and 100 in counts and len(counts) > 0.8 * len(blocks)


def test_chains_take_their_latency(subject):
    for name, cycles in (("short_chain", 60), ("long_chain", 300)):
        assert np.median([typical(subject.named(name)) for _ in range(5)]) == pytest.approx(cycles, rel=0.4)


def test_executions_come_in_order(subject):
    assert np.median(subject.named("varying").reshape(-1, 4), axis=0).argmax() == 1


def test_the_run_stops_when_enough_are_recorded(subject):
    subject.output.unlink()
    assert len(probe_block(subject.command, *block(subject.program, "own_loop"), most=7)) == 7
    assert not subject.output.exists()


def test_reasons(subject):
    address, code = block(subject.program, "live_state")
    past_a_branch = code + block(subject.program, "lone_branch")[1] + bytes.fromhex("4803442480")
    blocks = [(address + 1, code), (1 << 70, code), (address, code[:-1]), (address, past_a_branch)]
    *reasons, cycles = probe_blocks(subject.command, [*blocks, (address, code)])
    assert len(cycles) == 100
    for reason, words in zip(reasons, ["other bytes", "other bytes", "not whole", "a branch"], strict=True):
        assert words in reason
    with pytest.raises(CyclecastError, match="exited with status 1"):
        probe_blocks([*subject.command, "extra"], [(address, code)])


def test_other_machines_are_refused(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(CyclecastError, match="needs an x86-64 machine"):
        probe_block(["program"], 0, b"\0")


def test_typical_sees_through_a_coarse_counter_and_past_interrupts():
    readings = (np.random.default_rng(0).uniform(0, 45, 4000) + 12) // 45 * 45
    readings[::500] = 50_000
    assert typical(readings) == pytest.approx(12, abs=1)
