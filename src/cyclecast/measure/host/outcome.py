"""Labelling blocks on one core."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import median

from cyclecast.measure.host.energy import Energy, EnergyMeter, spread_of
from cyclecast.measure.host.job import LOOP, MOST_BLOCK_BYTES, Job, Plan, Rejected
from cyclecast.measure.host.runner import TooManyPages, host_stubs
from cyclecast.measure.host.timer import Timer, Timing
from cyclecast.measure.settings import Settings

_CLEAR_OF_CONTROL = 1.2


@dataclass(frozen=True)
class Outcome:
    """A block's label, or the reason why it has none."""

    cycles: float | None = None
    spread: float | None = None
    reason: str | None = None
    loop_control: str | None = None
    probe: float = 0.0  # the worst of the passes
    energy: Energy | None = None
    removed: str | None = None  # the instructions that a board did not run
    hex: str | None = None  # and the block without them


@dataclass
class _Trial:
    plan: Plan
    job: Job
    timings: list[Timing] = field(default_factory=list)


def label_blocks(
    blocks: Sequence[bytes], settings: Settings, timer: Timer, meter: EnergyMeter | None
) -> list[Outcome]:
    """Outcomes of the blocks, or of the first few if the timer is told to stop.

    Each pass goes over all the blocks, so that one disturbance cannot spoil every pass of a block.
    """
    trials: list[_Trial | Outcome] = []
    for block in blocks:
        if timer.should_stop():
            break
        try:
            trials.append(_first_pass(_plan(block, settings.definition), timer))
        except Rejected as rejection:
            trials.append(Outcome(reason=str(rejection)))
    for _ in range(settings.passes - 1):
        for index, trial in enumerate(trials):
            try:
                if isinstance(trial, _Trial):
                    trial.timings.append(timer.time(trial.job))
            except Rejected as rejection:
                trials[index] = Outcome(reason=str(rejection))
    return [_conclude(trial, timer, meter) if isinstance(trial, _Trial) else trial for trial in trials]


def _plan(block: bytes, definition: str) -> Plan:
    if len(block) > MOST_BLOCK_BYTES:
        raise Rejected(f"is longer than {MOST_BLOCK_BYTES:,} bytes")
    stubs = host_stubs()
    return stubs.plan_loop(block) if definition == LOOP else stubs.plan_unrolled(block)


def _first_pass(plan: Plan, timer: Timer) -> _Trial:
    for job in plan.jobs[:-1]:
        if job.extra_executions not in timer.uneven_spans:
            with suppress(TooManyPages):
                return _Trial(plan, job, [timer.time(job)])
    return _Trial(plan, plan.jobs[-1], [timer.time(plan.jobs[-1])])


def _conclude(trial: _Trial, timer: Timer, meter: EnergyMeter | None) -> Outcome:
    passes = [timing.cycles for timing in trial.timings]
    cycles = median(passes)
    try:
        if cycles <= 0:
            raise Rejected("more executions took no longer than fewer")
        if (
            trial.plan.control_alone
            and cycles < _CLEAR_OF_CONTROL * timer.time(trial.plan.control_alone).cycles
        ):
            raise Rejected("leaves no register for a counter, and a counter in memory would set the pace")
        energy = meter.measure(timer.runner, trial.job, cycles) if meter else None
    except Rejected as rejection:
        return Outcome(reason=str(rejection))
    return Outcome(
        cycles=round(cycles, 4),
        spread=spread_of(passes),
        loop_control=trial.plan.loop_control,
        probe=max(timing.probe for timing in trial.timings),
        energy=energy,
    )
