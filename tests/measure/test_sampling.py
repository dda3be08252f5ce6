import errno
import os
from collections import Counter

import pytest
from profiled import client_and_library, file_offset, native, symbols
from toolchain import build

from cyclecast.errors import CyclecastError
from cyclecast.inputs.mappings import UNMAPPED, Forked, Mapped
from cyclecast.measure.traces import perf_events
from cyclecast.measure.traces.perf_events import CpuClock, Dropped, Sample, refusal
from cyclecast.measure.traces.sampling import Run, locate, sample_run, summarise


@pytest.fixture
def spin():
    try:
        with CpuClock(min(os.sched_getaffinity(0))):
            return build("spin.c", "-O1")
    except CyclecastError as error:
        pytest.skip(str(error))


def cycles_in(samples, binary, function):
    span = symbols(binary)[function]
    start = file_offset(binary, span.start)
    return sum(value for at, value in samples.cycles[str(binary)].items() if 0 <= at - start < len(span))


def roughly(cycles):
    return pytest.approx(cycles, rel=0.4)


@native
@pytest.mark.parametrize(("flags", "mode"), [((), "-"), (("-static",), "-"), ((), "fork")])
def test_known_cycles_land_in_their_functions(spin, flags, mode):
    program, allowed = build("spin.c", "-O1", *flags), os.sched_getaffinity(0)
    samples = sample_run([str(program), mode], runs=3)
    assert cycles_in(samples, program, "longer") == roughly(45e6)
    assert cycles_in(samples, program, "shorter") == roughly(15e6)
    assert sum(sum(of_file.values()) for of_file in samples.cycles.values()) == pytest.approx(samples.total)
    assert os.sched_getaffinity(0) == allowed


@native
def test_shared_library_through_a_small_ring(spin, monkeypatch):
    monkeypatch.setattr(perf_events, "RING_BYTES", 4096)  # so that it wraps
    client, library = client_and_library()
    assert cycles_in(sample_run([str(client)], runs=3), library, "longer") == roughly(45e6)


@native
def test_a_ring_that_overflows_is_noticed(spin, monkeypatch):
    monkeypatch.setattr(perf_events, "RING_BYTES", 4096)
    core = min(os.sched_getaffinity(0))
    with CpuClock(core, 20_000) as clock:
        os.spawnlp(os.P_WAIT, "taskset", "taskset", "-c", str(core), spin)
        assert locate(clock.records()) is None


@native
def test_failing_programs(spin):
    with pytest.raises(CyclecastError, match="exited with status 7"):
        sample_run([str(spin), "exit"], env={"STATUS": "7"})
    with pytest.raises(CyclecastError, match="killed by signal 9"):
        sample_run([str(spin), "kill"])
    with pytest.raises(CyclecastError, match=r"cannot run .*No such file"):
        sample_run([f"{spin}-absent"])


def test_places_follow_forks_and_remappings():
    records = [
        *(Mapped(1, 100, 200, 4000, "old"), Forked(2, 1), Forked(1, 1), Mapped(1, 100, 150, 0, "new")),
        *(Sample(1, 110), Sample(1, 160), Sample(2, 110), Sample(2, 200)),
    ]
    assert locate(records) == {("new", 10): 1, ("old", 4060): 1, ("old", 4010): 1, (UNMAPPED, 200): 1}
    assert locate([*records, Dropped()]) is None


def test_plain_runs_set_the_total_and_disturbed_runs_are_left_out():
    plain = [Run(cycles, 0, Counter(), 0) for cycles in (1010, 1500, 990)]
    sampled = [
        Run(1200, 0.9, Counter({("a", 0): 3, ("a", 4): 1}), 0),
        Run(1900, 0.5, Counter({("a", 8): 7}), 0),
        Run(1100, 0, None, 0),
    ]
    samples = summarise(plain, sampled)
    assert samples[:3] == ({"a": {0: 675, 4: 225}}, {"a": {0: 3, 4: 1}}, 900)
    assert samples.spread == pytest.approx(20 / 990)
    assert summarise(plain[1:], sampled).spread == pytest.approx(510 / 990)
    with pytest.raises(CyclecastError, match="dropped samples in every run"):
        summarise(plain, sampled[2:])


def test_a_refusal_names_its_mend(tmp_path):
    setting = tmp_path / "paranoid"
    assert "no perf events" in str(refusal(errno.ENOSYS, setting))
    for level, mend in (("4", "perf_event_paranoid=2"), ("2", "PERFMON")):
        setting.write_text(level)
        assert mend in str(refusal(errno.EACCES, setting))
