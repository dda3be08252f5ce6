"""The energy of one copy of a block, from a power monitor."""

import math
import time

from cyclecast.measure.board.firmware import CALLS_PER_LAP, Command
from cyclecast.measure.board.monitor import Monitor
from cyclecast.measure.board.target import Target
from cyclecast.measure.host.energy import IDLE_LIFETIME_SECONDS, Energy, EnergySettings, energy_of
from cyclecast.progress import note

LEAST_SECONDS = 0.1
_CLOCK_SECONDS = (0.1, 1.1)


class BoardMeter:
    def __init__(self, target: Target, monitor: Monitor, settings: EnergySettings, hertz: float) -> None:
        self._target, self._monitor, self._repeats, self._hertz = target, monitor, settings.repeats, hertz
        self._seconds = max(settings.seconds, LEAST_SECONDS)
        self._idle_watts, self._idle_expiry = 0.0, -math.inf

    def measure(self, job: int) -> Energy:
        """As with cycles, the label is the difference between two runs, which cancels the harness."""
        if time.monotonic() > self._idle_expiry:
            self._idle_watts = self._monitor.watts(self._seconds)  # of the halted core
            self._idle_expiry = time.monotonic() + IDLE_LIFETIME_SECONDS
        readings = [
            1e9 * (self._joules(Command.SPIN_MORE, job) - self._joules(Command.SPIN_FEWER, job))
            for _ in range(self._repeats)
        ]
        details = Energy(
            source="monitor",
            domain=self._monitor.rail,
            idle_w=float(f"{self._idle_watts:.5g}"),
            idle_policy="subtracted",
            period_ms=round(1e3 * self._monitor.period, 3),
        )
        return energy_of(readings, details)

    def _joules(self, command: Command, job: int) -> float:
        """Above idle, for one run, divided by the copies that the longer run has over the shorter."""
        with self._target.spinning(command, job):
            watts = self._monitor.watts(self._seconds)
        mailbox = self._target.mailbox()
        seconds = mailbox.lap_ticks / CALLS_PER_LAP / self._hertz
        return (watts - self._idle_watts) * seconds / mailbox.slots[0].copies


def find_hertz(target: Target, job: int) -> float:
    """The core's clock against this machine's. The difference of two runs cancels the probe's delays."""
    runs = []
    for seconds in _CLOCK_SECONDS:
        with target.spinning(Command.SPIN_MORE, job):
            started = time.monotonic()
            time.sleep(seconds)
            elapsed = time.monotonic() - started
        mailbox = target.mailbox()
        runs.append((mailbox.laps * mailbox.lap_ticks, elapsed))
    hertz = (runs[1][0] - runs[0][0]) / (runs[1][1] - runs[0][1])
    note(f"the core runs at about {hertz / 1e6:.4g} MHz; --mhz gives the exact figure")
    return hertz
