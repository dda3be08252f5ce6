"""Where a native program spends its cycles, by timer sampling.

Sampling slows a program, by an eighth in a virtual machine and not evenly. So sampled runs only say how the
time is shared out, and plain runs between them say how much of it there is.
"""

import os
import select
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from cyclecast.errors import CyclecastError
from cyclecast.inputs.mappings import Mappings, Place
from cyclecast.measure.host.contention import WidthGate
from cyclecast.measure.host.pace import pinned, read_pace, width_gate
from cyclecast.measure.traces.native import check_status, started
from cyclecast.measure.traces.perf_events import CpuClock, Dropped, Record, Sample
from cyclecast.progress import note

PERIOD_NS = 100_000
_PERIOD_STEP_NS = 733  # each run has its own period, lest a loop keep step with the timer
_TOLERANCE = 1.04
_MOST_TRIES_PER_RUN = 3


class Samples(NamedTuple):
    cycles: dict[str, dict[int, float]]  # user-mode cycles a run, by real path and file offset
    samples: dict[str, dict[int, int]]  # the samples behind each figure, over all the kept runs
    total: float
    spread: float  # (slowest - fastest) / fastest, over the kept plain runs and at least the fastest two


class Run(NamedTuple):
    cycles: float  # in the kernel too
    user_share: float
    places: Counter[Place] | None  # None if samples were lost
    probe: float


def sample_run(command: Sequence[str], *, env: Mapping[str, str] | None = None, runs: int = 5) -> Samples:
    """Run the program `runs` times plain and `runs` times sampled; more often if runs were disturbed."""
    if runs < 1 or not command:
        raise CyclecastError("sampling needs a command and at least one run")
    plain: list[Run] = []
    sampled: list[Run] = []
    with pinned() as core:
        gate = width_gate(core)
        for turn in range(runs * _MOST_TRIES_PER_RUN):
            for done, period in ((plain, 0), (sampled, PERIOD_NS + _PERIOD_STEP_NS * (turn % 8))):
                if len(done) < runs or not _settled(done, gate, runs):
                    done.append(_run(command, env, core, period))
    if not any(run.probe <= gate.limit for run in plain):
        note(f"the core was shared during every run of {command[0]}, so its cycles may be too high")
    return summarise(plain, sampled)


def summarise(plain: Sequence[Run], sampled: Sequence[Run]) -> Samples:
    if not (profiles := _undisturbed(sampled)):
        raise CyclecastError(
            "the kernel dropped samples in every run: the machine is too busy, "
            f"or kernel.perf_event_max_sample_rate is not above {10**9 // PERIOD_NS}"
        )
    timings = _undisturbed(plain)
    total = fmean(run.cycles for run in timings) * fmean(run.user_share for run in profiles)
    places = sum((run.places for run in profiles if run.places), Counter[Place]())
    samples: dict[str, dict[int, int]] = {}
    for (path, offset), count in sorted(places.items()):
        samples.setdefault(path, {})[offset] = count
    each = total / max(places.total(), 1)
    cycles = {path: {at: each * count for at, count in counts.items()} for path, counts in samples.items()}
    fastest = sorted(run.cycles for run in plain)[: max(len(timings), 2)]
    return Samples(cycles, samples, total, fastest[-1] / fastest[0] - 1)


def _undisturbed(runs: Sequence[Run]) -> list[Run]:
    """Other work only ever slows a run, so these are the ones close to the fastest."""
    whole = [run for run in runs if run.places is not None]
    fastest = min((run.cycles for run in whole), default=0)
    return [run for run in whole if run.cycles <= _TOLERANCE * fastest]


def _settled(done: Sequence[Run], gate: WidthGate, runs: int) -> bool:
    """Whether half the runs asked for agree, and one of those had the core at full width."""
    kept = _undisturbed(done)
    return 2 * len(kept) >= runs and any(run.probe <= gate.limit for run in kept)


def _run(command: Sequence[str], env: Mapping[str, str] | None, core: int, period: int) -> Run:
    with CpuClock(core, period) as clock:
        before = read_pace(core)
        with started(command, env) as process, os.fdopen(os.pidfd_open(process.pid), "rb") as ended:
            waiting = select.poll()
            waiting.register(clock, select.POLLIN)
            waiting.register(ended, select.POLLIN)
            while process.poll() is None:
                waiting.poll()
                clock.drain()
        after = read_pace(core)
        check_status(command[0], process.returncode)
        nanoseconds, places = max(clock.nanoseconds(), 1), locate(clock.records())
    return Run(
        cycles=nanoseconds * (before.cycles_per_tick + after.cycles_per_tick) / 2,
        user_share=min(places.total() * period / nanoseconds, 1) if places else 0,
        places=places,
        probe=max(before.probe, after.probe),
    )


def locate(records: Iterable[Record]) -> Counter[Place] | None:
    """Count the samples at each place. None if any were lost."""
    mappings, places = Mappings(), Counter[Place]()
    for record in records:
        if isinstance(record, Dropped):
            return None
        if isinstance(record, Sample):
            places[mappings.place(*record)] += 1
        else:
            mappings.follow(record)
    return places
