"""Sharing blocks out among the cores."""

import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from threading import Event

from cyclecast.measure.host.contention import WidthGate
from cyclecast.measure.host.cores import choose_cores, cpu_name, package_of
from cyclecast.measure.host.energy import EnergyMeter
from cyclecast.measure.host.outcome import Outcome, label_blocks
from cyclecast.measure.host.runner import Runner, host_stubs
from cyclecast.measure.host.timer import Stopped, Timer
from cyclecast.measure.settings import Settings
from cyclecast.progress import note
from cyclecast.text import counted

_TIMINGS_PER_BATCH = 768
_LEAST_QUIET_SHARE = 0.1


class TimerPool:
    """A timer on each chosen core, until `stack` closes."""

    def __init__(self, stack: ExitStack, settings: Settings, deadline: float | None) -> None:
        self.labels = {"source": "measured"}
        self.gate = WidthGate()
        self._settings, self._deadline, self._interrupted = settings, deadline, Event()
        cores = choose_cores()[: 1 if settings.energy else settings.jobs]  # RAPL cannot tell cores apart
        self._meter = EnergyMeter(settings.energy, package_of(cores[0])) if settings.energy else None
        self._timers = [
            Timer(stack.enter_context(Runner(core)), self.gate, self.should_stop) for core in cores
        ]
        clock = "cycle counter" if self._timers[0].uses_counter else host_stubs().TIMER
        note(f"timing on {counted(len(cores), cpu_name(cores[0]) + ' core')} with the {clock}")
        with suppress(Stopped):
            self._timers[0].survey()

    def should_stop(self) -> bool:
        overdue = self._deadline is not None and time.monotonic() >= self._deadline
        return overdue or self._interrupted.is_set()

    def trusts(self, outcome: Outcome) -> bool:
        """The gate may tighten on the way, which shows that some labels were taken on a shared core."""
        return outcome.probe <= self.gate.limit

    def warn(self) -> None:
        if self.gate.quiet_share() < _LEAST_QUIET_SHARE:
            note(
                "warning: the cores were almost always shared, "
                "so this machine is too busy to trust the labels"
            )

    def label(
        self, blocks: Sequence[bytes], rows: Sequence[int]
    ) -> Generator[dict[int, Outcome], None, None]:
        """Outcomes by row, a batch at a time."""
        idle: SimpleQueue[Timer] = SimpleQueue()
        for timer in self._timers:
            idle.put(timer)

        def label_batch(batch: Sequence[int]) -> dict[int, Outcome]:
            timer = idle.get()
            try:
                outcomes = label_blocks([blocks[row] for row in batch], self._settings, timer, self._meter)
                return dict(zip(batch, outcomes, strict=False))
            except Stopped:
                return {}
            finally:
                idle.put(timer)

        most = 1 if self._meter else _TIMINGS_PER_BATCH // self._settings.passes
        size = min(most, -(-len(rows) // len(self._timers)))
        with ThreadPoolExecutor(len(self._timers)) as pool:
            try:
                batches = [pool.submit(label_batch, rows[at : at + size]) for at in range(0, len(rows), size)]
                yield from filter(None, (batch.result() for batch in as_completed(batches)))
            except BaseException:
                self._interrupted.set()
                raise
