"""Reading RAPL energy counters through Linux's powercap files."""

import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from cyclecast.errors import CyclecastError
from cyclecast.text import listed

POWERCAP = Path("/sys/class/powercap")
_STUCK_SECONDS = 2.0


class Window(NamedTuple):
    joules: float
    seconds: float


class Rapl:
    """One domain's counter: a CPU's `package`, `core`, `uncore` or `dram`, or the platform's `psys`."""

    def __init__(self, root: Path, domain: str, package: int) -> None:
        zones = _zones(root, package)
        if not zones:
            raise CyclecastError(
                f"no RAPL energy counters in {root}: virtual machines rarely have any; on real hardware, "
                "run modprobe intel_rapl_msr (on AMD too), or import a meter's readings with --energy-from"
            )
        if domain not in zones:
            raise CyclecastError(
                f"RAPL has no '{domain}' domain here; give --domain one of {listed(sorted(zones))}"
            )
        self._counter = zones[domain] / "energy_uj"
        self._range = _read_number(zones[domain] / "max_energy_range_uj")
        updates = [self._next_update()[1] for _ in range(17)]
        gaps = sorted(later - earlier for earlier, later in pairwise(updates))
        self.update_period = gaps[len(gaps) // 4]  # a reader that is held up misses updates

    def window(self, work: Callable[[], object]) -> Window:
        """From the update before the work to the one after it, so that no part of a period is lost."""
        first, start = self._next_update()
        work()
        last, end = self._next_update()
        return Window((last - first if last >= first else last + self._range - first) / 1e6, end - start)

    def _next_update(self) -> tuple[int, float]:
        before, start = _read_number(self._counter), time.perf_counter()
        while (microjoules := _read_number(self._counter)) == before:
            if time.perf_counter() - start > _STUCK_SECONDS and _read_number(self._counter) == before:
                raise CyclecastError(
                    f"{self._counter} never changes, so this machine does not count that domain"
                )
        return microjoules, time.perf_counter()


def _zones(root: Path, package: int) -> dict[str, Path]:
    zones = {}
    for zone in sorted(root.glob("intel-rapl:*"), reverse=True):
        name = _name(zone)
        if name == "psys":
            zones[name] = zone
        elif name.split("-")[:2] == ["package", str(package)]:
            zones |= {"package": zone} | {_name(part): part for part in root.glob(f"{zone.name}:*")}
    return zones


def _name(zone: Path) -> str:
    return (zone / "name").read_text().strip()


def _read_number(path: Path) -> int:
    try:
        return int(path.read_bytes())
    except PermissionError:
        raise CyclecastError(
            f"no permission to read {path}, which Linux keeps for root: run as root, or have root run "
            f"chmod a+r on it"
        ) from None
    except ValueError:
        raise CyclecastError(f"{path} does not hold a number") from None
