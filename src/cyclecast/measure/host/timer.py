"""From the runner's samples to cycles, waiting out the moments when the core is shared."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import fmean, median
from typing import NamedTuple

from cyclecast.errors import CyclecastError
from cyclecast.measure.host.contention import WINDOW, WidthGate
from cyclecast.measure.host.job import CHAIN_CYCLES, ROUNDS, Job, Rejected
from cyclecast.measure.host.runner import Runner, Samples, host_stubs
from cyclecast.progress import note

PATIENCE_SECONDS = 300.0
_COMPLAINT_SECONDS = 10.0
_SURVEY_PAUSE_SECONDS = 0.002
_TIMINGS_PER_CONTROL = 32
_MOST_UNSTEADY_TRIES = 20
_LEAST_UNSTEADY_SECONDS = 3.0
_EXIT_TOLERANCE_CYCLES = 5
_UNGATED = 1000.0
_EMULATED_CYCLES = 20  # twice what any real core takes


class Stopped(Exception):
    """The deadline passed, or the campaign was interrupted."""


class Timing(NamedTuple):
    cycles: float
    probe: float  # how wide the core was: see WidthGate


def _typical(ticks: Sequence[int]) -> float:
    """The second to eighth fastest: interrupts only add time, and the fastest may be a fluke."""
    return fmean(sorted(ticks)[1:8])


class Timer:
    """Times jobs on one core. A known block is timed now and then as a control, and feeds the gate."""

    def __init__(self, runner: Runner, gate: WidthGate, should_stop: Callable[[], bool] = bool) -> None:
        stubs = host_stubs()
        self.runner, self.should_stop, self._gate = runner, should_stop, gate
        self._control = stubs.plan_unrolled(stubs.ONE_CYCLE_CHAIN).jobs[0]
        self._timings = 0
        self.uses_counter = self._counter_works()

    def _counter_works(self) -> bool:
        """Whether there is a cycle counter, and it finds the chain's known length."""
        try:
            tries = [self.runner.sample(self._control, _UNGATED, use_counter=True) for _ in range(5)]
        except Rejected:
            return False
        return any(abs(_typical(samples.chain) / CHAIN_CYCLES - 1) < 0.02 for samples in tries if samples)

    def survey(self) -> None:
        """Let the gate see the core for long enough to catch it unshared, and check the clock."""
        for _ in range(WINDOW):
            self._run_control()
            time.sleep(_SURVEY_PAUSE_SECONDS)
        cycles = median(self.time(self._control).cycles for _ in range(5))
        if abs(cycles - 1) > 0.1:
            raise CyclecastError(
                f"a one-cycle instruction measures {cycles:.2f} cycles, so no label could be trusted: "
                "the machine is too busy, is emulated, or runs the chain that sets the clock at another pace"
            )
        stubs = host_stubs()
        if stubs.SLOW_IF_EMULATED:
            cycles = self.time(stubs.plan_unrolled(stubs.SLOW_IF_EMULATED).jobs[0]).cycles
            if cycles > _EMULATED_CYCLES:
                raise CyclecastError(
                    f"a vector multiply takes {cycles:.0f} cycles, so this machine is emulated"
                )

    @cached_property
    def uneven_spans(self) -> set[int]:
        """The `extra_executions` of the loop jobs whose two exits differ in cost on this core.

        A predictor foresees an exit that is within its history and misses a later one. Either cancels in
        the difference, unless the two trip counts fall on different sides. A known loop shows which do.
        """
        stubs = host_stubs()
        jobs = stubs.plan_loop(stubs.ONE_CYCLE_CHAIN).jobs
        paces = {job.extra_executions: median(self.time(job).cycles for _ in range(21)) for job in jobs}
        true_pace = paces[max(paces)]
        return {
            span
            for span, pace in paces.items()
            if abs(pace - true_pace) > _EXIT_TOLERANCE_CYCLES / span + 0.06 * true_pace
        }

    def time(self, job: Job) -> Timing:
        self._timings += 1
        if self._timings % _TIMINGS_PER_CONTROL == 0:
            self._run_control()
        started, complained, unsteady = time.monotonic(), False, 0
        while not (samples := self.runner.sample(job, limit := self._gate.limit, self.uses_counter)):
            unsteady += self._run_control()  # a quiet core puts the blame on the block
            waited = time.monotonic() - started
            if self.should_stop():
                raise Stopped
            if unsteady >= _MOST_UNSTEADY_TRIES and waited > _LEAST_UNSTEADY_SECONDS:
                raise Rejected("the core never ran steadily around it")
            if waited > PATIENCE_SECONDS:
                raise CyclecastError(
                    f"the machine is too busy to measure on: a core was shared for {waited:.0f} s on end; "
                    "run the same command again when it is quieter"
                )
            if waited > _COMPLAINT_SECONDS and not complained:
                note("a core is being shared with other work; waiting for it")
                complained = True
        cycles, probe = self._timing(job, samples)
        return Timing(cycles, min(probe, limit))  # whatever the block may have written over its samples

    def _run_control(self) -> bool:
        """Whether the core is at full width just now."""
        try:
            samples = self.runner.sample(self._control, _UNGATED, self.uses_counter)
        except Rejected as failure:
            raise CyclecastError(f"cannot time even one known instruction here: {failure}") from None
        if samples is None:
            return False
        probe = self._timing(self._control, samples).probe
        self._gate.observe(probe)
        return probe <= self._gate.limit

    def _timing(self, job: Job, samples: Samples) -> Timing:
        chain = max(median(samples.chain), 1)
        ticks = (_typical(samples.more) - _typical(samples.fewer)) / (ROUNDS * job.extra_executions)
        return Timing(
            ticks if self.uses_counter else ticks * CHAIN_CYCLES / chain, median(samples.probe) / chain
        )
