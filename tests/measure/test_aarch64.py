"""The AArch64 runner and stubs under qemu-user, which shows what they do but not how long it takes."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from assembling import gnu_assemble

from cyclecast.errors import CyclecastError
from cyclecast.measure.host import outcome, timer
from cyclecast.measure.host.aarch64 import stub
from cyclecast.measure.host.aarch64.frame import FENCE, closed
from cyclecast.measure.host.contention import WidthGate
from cyclecast.measure.host.job import CHAIN_CYCLES, ROUNDS, Rejected
from cyclecast.measure.host.runner import SOURCE, Runner, Samples, build_runner
from cyclecast.measure.settings import Settings

pytestmark = pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="qemu-user is not installed")
UNSANDBOXED = Path(__file__).with_name("unsandboxed_runner.c")
_FOLDER = tempfile.TemporaryDirectory(prefix="cyclecast-tests-")


def assemble(text):
    return gnu_assemble(f".arch armv8.2-a+sve\ntop: {text}", "aarch64-linux-gnu-")


@cache
def program(page_bytes, source):
    path = Path(_FOLDER.name, f"{source.stem}-{page_bytes}")
    path.write_bytes(build_runner(stub, page_bytes, source))
    path.chmod(0o700)
    return path


class Emulated(Runner):
    def __init__(self, page_bytes=4096, source=UNSANDBOXED):
        self.command = ["qemu-aarch64", "-cpu", "cortex-a72", program(page_bytes, source)]
        super().__init__(min(os.sched_getaffinity(0)))

    def _start(self):
        return subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@pytest.fixture(scope="module")
def runner():
    with Emulated() as emulated:
        yield emulated


def ends_equal(runner, job, comparison):
    """Whether `comparison` finds two values equal after each round of the job's longer stub."""
    check = assemble(f"{comparison}; b.eq 1f; brk 0; 1:")
    code = closed(job.code[: job.code.rindex(FENCE)] + check)
    try:
        runner.repeat(replace(job, code=code, fewer=job.more), 1, 5)
    except Rejected as rejection:
        assert "trap" in str(rejection)
        return False
    return True


def unrolled(text):
    return stub.plan_unrolled(assemble(text)).jobs[0]


def equals(register, value):
    return f"movz x28, {value & 0xFFFF}; movk x28, {value >> 16}, lsl 16; cmp {register}, x28"


def test_the_product_refuses_to_run_without_its_sandbox():
    with Emulated(source=SOURCE) as sandboxed, pytest.raises(Rejected, match="refused the sandbox"):
        sandboxed.repeat(unrolled("nop"), 1, 5)


def test_the_known_blocks_are_what_they_claim():
    assert assemble("eor x0, x0, x1") == stub.ONE_CYCLE_CHAIN
    assert assemble("fmul v0.4s, v0.4s, v1.4s") == stub.SLOW_IF_EMULATED
    assert assemble("dsb nsh; isb") == FENCE


def test_every_round_starts_from_the_documented_state(runner):
    word = 0x12345000 + 64 * ((0x01000000 // 8 * 0x9E3779B1) % 2**32 >> 26)
    expected = {f"mov x1, x{number}": 0x01000000 + number * 0x111100 for number in (0, 17, 28, 29, 30)}
    expected |= {"mov x1, sp": 0x01000000 + 31 * 0x111100, "mrs x1, tpidr_el0": 0x01000000 + 32 * 0x111100}
    expected |= {"mov w1, v31.s[3]": 0x3F800000, "mrs x1, fpcr": 1 << 24, "ldr x1, [x0]": word}
    expected["add x1, x1, 1; ret"] = 0x01111100 + 1000
    for text, value in expected.items():
        assert ends_equal(runner, unrolled(text), equals("x1", value)), text
    assert not ends_equal(runner, unrolled("mov x1, x0"), equals("x1", 5))


@pytest.mark.parametrize(
    "form", ["adr x1, top + 77", "adr x1, top - 5000", ".inst 0xB0000441 /* adrp x1 */", "ldr x1, top + 4000"]
)
def test_a_pc_relative_target_is_the_same_in_every_copy(runner, form):
    job = unrolled(f"mov x3, x1; {form}; cmp x3, x1; cinc x0, x0, ne; str x2, [x1]")
    assert ends_equal(runner, job, equals("x0", 0x01000000 + 1))  # only the first copy changed x1


def test_pc_relative_operands_share_a_slot_only_if_they_share_a_target(runner):
    job = unrolled("adr x0, top + 64; str x9, [x0]; ldr x1, top + 64; ldr x2, top + 72; ldr q0, top + 128")
    assert ends_equal(runner, job, "cmp x1, x9")
    assert not ends_equal(runner, job, "cmp x2, x9")


@pytest.mark.parametrize(
    ("text", "control"),
    [
        ("subs x0, x0, 1; b.ne top", "own"),
        ("subs w0, w0, 4; add x1, x1, x0; b.ne top", "appended"),
        ("sub w3, w3, 1; cbnz w3, top", "own"),
        ("ldr x2, [x0], 8; cmp x0, x1; b.ne top", "own"),
        ("cmp x1, x0; str q2, [x0, -16]!; b.ne top", "own"),
        ("ldr w2, [x0, x1, lsl 2]; add x1, x1, 1; cmp w4, w1; b.ne top", "own"),
        ("ldrb w2, [x0, x1]; add x1, x1, 1; cmp x1, 100; b.ne top", "own"),
        ("add w1, w1, 3; cmp w1, 1, lsl 12; b.ne top", "own"),
        ("add w1, w1, 1; cmp x1, 9; b.ne top", "replaced"),
        ("ldr x2, [x0]; add x0, x0, x5; cmp x0, x1; b.lo top", "replaced"),
        ("ldrb w1, [x0], 1; cbnz w1, top", "appended"),
        ("ldr x0, [x0]; tbz x0, 3, top", "appended"),
        ("adc x0, x0, x1", "appended"),
    ],
)
def test_a_loop_runs_the_trips_that_its_label_is_divided_by(runner, text, control):
    plan = stub.plan_loop(assemble(f"add x20, x20, 1; {text}"))
    assert plan.loop_control == control
    job = plan.jobs[-1]
    assert job.extra_executions == 12
    assert ends_equal(runner, job, equals("x20", 0x01000000 + 20 * 0x111100 + 16))
    assert ends_equal(runner, replace(job, more=job.fewer), equals("x20", 0x01000000 + 20 * 0x111100 + 4))


def test_a_streaming_loop_gets_trips_that_stay_in_the_cache_whatever_the_page_size():
    spans = [job.extra_executions for job in stub.plan_loop(assemble("stp q0, q1, [x0], 64")).jobs]
    assert spans == [48, 192, 24, 12]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("svc 0", "system call"),
        ("wfi", "sleeps"),
        ("ret", "only a branch"),
        ("b top; nop", "branch before its end"),
        (".hword 0", "does not decode"),
        ("mov x0, 0; ldr x0, [x0]", "cannot be mapped"),
        ("ldr x1, [x0]; add x0, x0, 1, lsl 12", "more than 48 pages"),
        (f"mov x0, {stub.RUNNER_CONSTANTS['CODE_ADDRESS']}; str x0, [x0]", "writes to code"),
        ("add z0.s, z0.s, z1.s", "this CPU lacks"),
    ],
)
def test_a_bad_block_costs_only_itself(runner, text, reason):
    with pytest.raises(Rejected, match=reason):
        runner.repeat(unrolled(text), 1, 5)
    runner.repeat(unrolled("stp x29, x30, [sp, -16]!; mov x29, sp"), 1, 5)


@pytest.mark.parametrize("page_bytes", [16384, 65536])
def test_larger_pages_are_mapped_and_filled_whole(page_bytes):
    last = (0x01000000 + page_bytes - 8) // 8
    with Emulated(page_bytes) as emulated:
        job = unrolled(f"ldr x1, [x0]; mov x2, {page_bytes - 8}; ldr x1, [x0, x2]; ldr x3, top")
        assert ends_equal(emulated, job, equals("x1", 0x12345000 + 64 * (last * 0x9E3779B1 % 2**32 >> 26)))


def test_the_shared_timer_drives_it_and_finds_the_emulator_out(runner, monkeypatch):
    for module in (timer, outcome):
        monkeypatch.setattr(module, "host_stubs", lambda: stub)
    monkeypatch.setattr(timer, "WINDOW", 0)
    monkeypatch.setattr(WidthGate, "observe", lambda *_: None)
    clock = timer.Timer(runner, WidthGate())
    assert not clock.uses_counter
    (slow, *_), really_sample = stub.plan_unrolled(stub.SLOW_IF_EMULATED).jobs, runner.sample

    def sample(job, *options):
        """The job runs, but its ticks are set here: under an emulator they depend on the machine's load."""
        really_sample(job, *options)
        ticks = ROUNDS * job.extra_executions * (100 if job == slow else 1)
        return Samples((0,) * 15, (ticks,) * 15, (CHAIN_CYCLES,) * 15, (1,) * 15)

    monkeypatch.setattr(runner, "sample", sample)
    blocks = [assemble("mul x0, x0, x0"), assemble("svc 0")]
    multiply, call = outcome.label_blocks(blocks, Settings(passes=1), clock, None)
    assert (multiply.cycles, call.reason) == (1, "makes a system call")
    with pytest.raises(CyclecastError, match="takes 100 cycles, so this machine is emulated"):
        clock.survey()
