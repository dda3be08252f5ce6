"""Labelling loops on this machine: those of its own programs, and those of generated kernels."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from cyclecast.corpus.collecting import Wanted, collect_corpus
from cyclecast.corpus.kernel_loops import loops_of
from cyclecast.errors import CyclecastError
from cyclecast.labels.calls import TimedProgram
from cyclecast.labels.table import Table
from cyclecast.measure.campaign import measure_table
from cyclecast.measure.host.runner import host_stubs
from cyclecast.measure.settings import Settings
from cyclecast.progress import note
from cyclecast.training.calibration.labelling import without_rejected

SYSTEM, KERNELS = "system loops", "kernels"  # in the `part` column
_COLLECTING_SHARE = 0.35  # of the time, at most
_LOOPS_A_SECOND = 200  # to ask of the system's programs
_FEWEST_WANTED, _MOST_WANTED = 500, 30_000
_LOOPS_A_FILE = 100


def label_loops(
    seconds: float,
    paths: Sequence[Path],
    programs: Sequence[TimedProgram] = (),
    *,
    excluded: Sequence[str] = (),
    settings: Settings = Settings(passes=3),  # noqa: B008 (it is frozen)
    seed: int = 0,
) -> Table:
    """Single-block loops from the binaries under `paths` and from `programs`, timed for about `seconds`.

    They are timed in random order, so both parts get their share. Rejected loops are left out.
    """
    started, isa = time.monotonic(), host_stubs().ISA
    collected = started + seconds * _COLLECTING_SHARE
    rows: dict[str, tuple[str, str]] = {}  # hex: program, part

    def add(table: Table, part: str) -> None:
        for code, program in zip(table.columns["hex"], table.columns["program"], strict=True):
            rows.setdefault(code, (program, part))

    for program in programs:
        if rows and time.monotonic() > (started + collected) / 2:
            break
        add(loops_of([program]), KERNELS)
    count = min(max(round(seconds * _LOOPS_A_SECOND), _FEWEST_WANTED), _MOST_WANTED)
    wanted = Wanted(count, 0, "loop", excluded, seed, isa, most_files=max(12, count // _LOOPS_A_FILE))
    try:
        add(collect_corpus(paths, wanted, collected), SYSTEM)
    except CyclecastError as error:
        if not rows:
            raise
        note(f"going on with the kernels' loops alone: {error}")
    codes = Random(seed).sample(list(rows), len(rows))
    names, parts = map(list, zip(*map(rows.__getitem__, codes), strict=True))
    loops = Table({"hex": codes, "program": names, "origin": ["real"] * len(codes), "part": parts})
    deadline = max(started + seconds, time.monotonic() + seconds * (1 - _COLLECTING_SHARE))
    timed = measure_table(loops, replace(settings, definition="loop", energy=None), deadline=deadline)
    return replace(without_rejected(timed), name="the loops")
