"""The energy of one execution of a block, from RAPL."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from cyclecast.errors import CyclecastError
from cyclecast.measure.host.job import ROUNDS, Job
from cyclecast.measure.host.rapl import POWERCAP, Rapl
from cyclecast.measure.host.runner import CALLS_PER_REPEAT, Runner

MOST_REPEATS = 99
_LEAST_PERIODS = 20
_FASTEST_HERTZ = 6e9
IDLE_LIFETIME_SECONDS = 30.0  # idle power drifts with temperature


@dataclass(frozen=True)
class EnergySettings:
    domain: str = "package"
    repeats: int = 5
    seconds: float = 0.02  # the least time by which the longer run outlasts the shorter
    powercap: Path = POWERCAP

    def __post_init__(self) -> None:
        if not 1 <= self.repeats <= MOST_REPEATS:
            raise CyclecastError(f"--repeats must be from 1 to {MOST_REPEATS}")


@dataclass(frozen=True)
class Energy:
    """A block's energy label, or the reason why it has none. Each field becomes an `energy_` column."""

    nj: float | None = None
    spread: float | None = None
    reason: str | None = None
    source: str | None = None
    domain: str | None = None
    idle_w: float | None = None
    idle_policy: str | None = None
    repeats: int | None = None
    period_ms: float | None = None


def spread_of(readings: Sequence[float]) -> float | None:
    """The range of repeated readings as a share of their median."""
    return round((max(readings) - min(readings)) / median(readings), 4) if len(readings) > 1 else None


def energy_of(readings_nj: Sequence[float], details: Energy) -> Energy:
    details = replace(details, repeats=len(readings_nj))
    if median(readings_nj) <= 0:
        return replace(details, reason="draws no more than idle power")
    return replace(details, nj=float(f"{median(readings_nj):.5g}"), spread=spread_of(readings_nj))


class EnergyMeter:
    def __init__(self, settings: EnergySettings, package: int) -> None:
        self._settings = settings
        self._rapl = Rapl(settings.powercap, settings.domain, package)
        self._seconds = max(settings.seconds, _LEAST_PERIODS * self._rapl.update_period)
        self._idle_watts, self._idle_expiry = 0.0, -math.inf

    def measure(self, runner: Runner, job: Job, cycles: float) -> Energy:
        """As with cycles, the label is the difference between two runs, which cancels the harness."""
        self._refresh_idle_power()
        extra_per_repeat = CALLS_PER_REPEAT * ROUNDS * job.extra_executions
        repeats = math.ceil(self._seconds * _FASTEST_HERTZ / (cycles * extra_per_repeat))

        def joules_above_idle(run: Job) -> float:
            window = self._rapl.window(
                lambda: runner.repeat(run, repeats, cpu_seconds=1 + 200 * self._seconds)
            )
            return window.joules - self._idle_watts * window.seconds

        longer = replace(job, fewer=job.more)
        readings = [
            1e9 * (joules_above_idle(longer) - joules_above_idle(job)) / (repeats * extra_per_repeat)
            for _ in range(self._settings.repeats)
        ]
        details = Energy(
            source="rapl",
            domain=self._settings.domain,
            idle_w=round(self._idle_watts, 3),
            idle_policy="subtracted",
            period_ms=round(1e3 * self._rapl.update_period, 3),
        )
        return energy_of(readings, details)

    def _refresh_idle_power(self) -> None:
        if time.monotonic() > self._idle_expiry:
            windows = [self._rapl.window(lambda: time.sleep(max(self._seconds, 0.1))) for _ in range(5)]
            self._idle_watts = median(window.joules / window.seconds for window in windows)
            self._idle_expiry = time.monotonic() + IDLE_LIFETIME_SECONDS
