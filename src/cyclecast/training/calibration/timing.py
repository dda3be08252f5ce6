"""Sharing the time for measuring among all that a core model is made from."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from cyclecast.errors import CyclecastError
from cyclecast.labels.calls import ARCHIVE_SUFFIX, TimedProgram, write_calls
from cyclecast.labels.table import Table, write_table
from cyclecast.progress import note
from cyclecast.text import counted
from cyclecast.training.calibration.calls import KERNELS_A_PROGRAM, label_calls, label_everyday
from cyclecast.training.calibration.forms import measure_forms
from cyclecast.training.calibration.labelling import Subject, label_unrolled, table_name
from cyclecast.training.calibration.loops import label_loops
from cyclecast.training.calibration.memory import measure_memory

Found = TypeVar("Found")

# In the order in which they are timed. A stage that ends early hands its time on to the later ones.
_SHARES = {"everyday": 4, "blocks": 6, "caches": 8, "forms": 34, "calls": 36, "loops": 12}
_SECONDS_FOR_EVERYDAY = 40  # at least, since there is no verdict without them; they need far less
_SECONDS_FOR_CALLS = 10  # likewise
_SECONDS_FOR_CACHES = 12  # with less they cannot finish, so they are not begun
_FEWEST_PROGRAMS = 2  # one is held out
_FEWEST_KERNELS = 40  # in a program, so that one is enough for the intervals


class HostLabels(NamedTuple):
    """A short or disturbed run may lack all but the calls."""

    everyday: list[TimedProgram]  # only to judge by
    calls: list[TimedProgram]
    forms: Table | None
    loops: Table | None
    blocks: Table | None
    memory: dict[str, float] | None


def calls_name(cpu: str, kind: str = "calls") -> str:
    return f"{cpu}-{kind}{ARCHIVE_SUFFIX}"


def time_host(subject: Subject, deadline: float, folder: Path) -> HostLabels:
    """Each set of labels is kept in `folder` as soon as it is whole."""
    cpu, settings, left = subject.cpu, replace(subject.settings, energy=None), dict(_SHARES)

    def seconds_for(stage: str) -> float:
        total = sum(left.values())
        return max(deadline - time.monotonic(), 0) * left.pop(stage) / total

    def kept(table: Table, name: str) -> Table:
        if not len(table):
            raise CyclecastError("none was measured in the time")
        write_table(table, folder / name)
        return replace(table, name=name)

    folder.mkdir(parents=True, exist_ok=True)
    note("timing everyday kernels, to judge the models by")
    if not (everyday := label_everyday(max(seconds_for("everyday"), _SECONDS_FOR_EVERYDAY))):
        raise CyclecastError("no everyday kernel had a steady timing; calibrate when the machine is idle")
    write_calls(everyday, folder / calls_name(cpu, "everyday"))

    blocks = _optional(
        "unrolled blocks",
        lambda: kept(label_unrolled(subject, seconds_for("blocks")), table_name(cpu, "cycles", "unrolled")),
    )
    memory = _optional("the caches", lambda: _caches(seconds_for("caches")))
    forms = _optional(
        "instruction forms",
        lambda: kept(
            measure_forms(cpu, settings, time.monotonic() + seconds_for("forms")), f"{cpu}-forms.parquet"
        ),
    )

    seconds = max(seconds_for("calls"), _SECONDS_FOR_CALLS)
    size = min(KERNELS_A_PROGRAM, max(_FEWEST_KERNELS, round(seconds)))  # a short run needs many builds too
    if len(calls := label_calls(seconds, kernels_a_program=size)) < _FEWEST_PROGRAMS:
        raise CyclecastError(
            f"only {counted(len(calls), 'program')} of kernels could be built and timed, "
            f"and a model needs {_FEWEST_PROGRAMS}; give more --minutes, on an idle machine"
        )
    write_calls(calls, folder / calls_name(cpu))

    loops = _optional(
        "loops",
        lambda: kept(
            label_loops(
                seconds_for("loops"), subject.paths, calls, excluded=subject.excluded, settings=settings
            ),
            table_name(cpu, "cycles", "loop"),
        ),
    )
    return HostLabels(everyday, calls, forms, loops, blocks, memory)


def _caches(seconds: float) -> dict[str, float]:
    if seconds < _SECONDS_FOR_CACHES:
        raise CyclecastError("they need more --minutes")
    note("timing the caches")
    return measure_memory(deadline=time.monotonic() + seconds)


def _optional(what: str, measure: Callable[[], Found]) -> Found | None:
    try:
        return measure()
    except CyclecastError as error:
        note(f"going on without timings of {what}: {error}")
        return None
