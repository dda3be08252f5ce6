"""Choosing the cores to measure on."""

import os
from pathlib import Path

from cyclecast.host import host_cpu
from cyclecast.isa import AARCH64, backend

SYSFS = Path("/sys")
_SAME_KIND = 0.85  # favoured cores of one kind differ by a few percent; kinds differ by far more


def choose_cores(allowed: set[int] | None = None, sysfs: Path = SYSFS) -> list[int]:
    """One hardware thread of each allowed core of the fastest kind.

    Two threads of one core would slow each other, and two kinds of core would give two sets of labels.
    """
    cores = os.sched_getaffinity(0) if allowed is None else allowed
    cores = cores & _cpu_list(sysfs / "devices/cpu_core/cpus") or cores  # Intel's performance cores
    folders = {core: sysfs / f"devices/system/cpu/cpu{core}" for core in cores}
    for rating in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        speeds = {core: int(_text(folders[core] / rating) or 0) for core in cores}
        cores = {core for core in cores if speeds[core] >= _SAME_KIND * max(speeds.values())}
    fastest = max(sorted(cores), key=lambda core: int(_text(folders[core] / "cpu_capacity") or 0))
    cores = {core for core in cores if cpu_name(core, sysfs) == cpu_name(fastest, sysfs)}
    chosen: list[int] = []
    for core in sorted(cores):
        if _cpu_list(folders[core] / "topology/thread_siblings_list").isdisjoint(chosen):
            chosen.append(core)
    return chosen


def cpu_name(core: int, sysfs: Path = SYSFS) -> str:
    """The cores of one Arm chip may be of several designs, even at much the same speed."""
    if not (text := _text(sysfs / f"devices/system/cpu/cpu{core}/regs/identification/midr_el1")):
        return host_cpu().name
    midr = int(text, 16)
    fields = {"CPU implementer": hex(midr >> 24 & 0xFF), "CPU part": hex(midr >> 4 & 0xFFF)}
    return backend(AARCH64, "cpus").identify(fields)


def package_of(core: int, sysfs: Path = SYSFS) -> int:
    return int(_text(sysfs / f"devices/system/cpu/cpu{core}/topology/physical_package_id") or 0)


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _cpu_list(path: Path) -> set[int]:
    """The numbers in a file such as `0-3,8`."""
    spans = [span.split("-") for span in _text(path).split(",") if span]
    return {core for span in spans for core in range(int(span[0]), int(span[-1]) + 1)}
