"""Timing whole calls of the kernels in a program that was linked with call_timer.c."""

import math
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from cyclecast.errors import CyclecastError
from cyclecast.measure.host.contention import WidthGate

TIMER = Path(__file__).with_name("call_timer.c")
PASSES = 3
_EXTRA_PASSES = 4  # for kernels whose readings were busy or disagree
_AGREEMENT = 0.02  # as a share of the cycles
_AGREEMENT_CYCLES = 1.5
_SECONDS_FOR_ALL = 120  # the timer limits each kernel's CPU time itself, so this is for one that sleeps


class _Reading(NamedTuple):
    cycles: float
    probe: float


def time_calls(
    program: Path, gate: WidthGate | None = None, passes: int = PASSES, deadline: float = math.inf
) -> dict[str, float]:
    """Cycles per call by kernel: the median over passes, each in a new process, that had the core to itself.

    A kernel that crashes or hangs is left out. So is one that has had no quiet pass by `deadline`, a
    time.monotonic() value. Share a `gate` among programs, so that it knows the core's full width sooner.
    """
    gate, names = gate or WidthGate(), kernel_names(program)
    readings: dict[int, list[_Reading]] = {index: [] for index in range(len(names))}

    def quiet(index: int) -> list[float]:
        return [reading.cycles for reading in readings[index] if reading.probe <= gate.limit]

    for _ in range(passes + _EXTRA_PASSES):
        pending = [index for index in readings if not _is_settled(quiet(index), passes)]
        for index, reading in _time_once(program, names, pending, deadline):
            if reading is None:
                del readings[index]
            else:
                readings[index].append(reading)
                gate.observe(reading.probe)
    return {names[index]: median(quiet(index)) for index in readings if quiet(index)}


def kernel_names(program: Path) -> list[str]:
    done = subprocess.run([program, "list"], capture_output=True, text=True, errors="replace", timeout=60)
    if done.returncode:
        raise CyclecastError(f"a program of kernels could not start here: status {done.returncode}")
    return done.stdout.splitlines()


def _is_settled(cycles: Sequence[float], passes: int) -> bool:
    """Whether there are enough readings, and most of them are near their median."""
    if len(cycles) < passes:
        return False
    middle = median(cycles)
    near = sum(abs(value - middle) <= max(_AGREEMENT * middle, _AGREEMENT_CYCLES) for value in cycles)
    return 2 * near > len(cycles)


def _time_once(
    program: Path, names: Sequence[str], indexes: Sequence[int], deadline: float
) -> Iterator[tuple[int, _Reading | None]]:
    """A reading of each kernel, or None for one that ended the process. The rest go on in a new process."""
    while indexes and (seconds := min(deadline - time.monotonic(), _SECONDS_FOR_ALL)) > 0:
        command = list(map(str, (program, *indexes)))
        try:
            report = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds
            ).stdout
        except subprocess.TimeoutExpired as expired:
            report = expired.stdout or b""
        done = 0
        for line in report.decode(errors="replace").split("\n")[:-1]:
            name, *figures = line.rsplit(" ", 2)
            if done < len(indexes) and name == names[indexes[done]] and len(figures) == 2:
                yield indexes[done], _Reading(*map(float, figures))
                done += 1
        if done < len(indexes) and time.monotonic() < deadline:
            yield indexes[done], None
        indexes = indexes[done + 1 :]
