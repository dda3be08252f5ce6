"""Trace tables: one row for each executed block, in order, with its cycles in context."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.paths import EVENT_NAMES, STEP, BlockPaths
from cyclecast.errors import CyclecastError
from cyclecast.isa.blocks import Integers, members
from cyclecast.labels.kinds import IN_CONTEXT
from cyclecast.labels.numbers import numbers
from cyclecast.labels.table import Table

# How a label was made. A sampled one is the mean over all the executions of its block in that run.
METHODS = SAMPLED, PROBED, STAMPED, SIMULATED = "sampled", "probed", "stamped", "simulated"
_NEEDED = "path", "address", "cycles"
_MOST_AMOUNT = 1 << 16


@dataclass(frozen=True)
class Traces:
    """Stretches of runs on one CPU, labelled by one method."""

    paths: BlockPaths
    cycles: NDArray[np.float64]  # for each step; NaN for one that is only context
    programs: NDArray[np.str_]  # for each path; data is split by these
    builds: NDArray[np.str_]  # likewise: which build of the program, such as "O2"
    splits: NDArray[np.str_]  # likewise; "" where the table does not say
    isa: str
    cpu: str | None
    source: str | None
    method: str | None
    machine: str | None = None  # the caches and predictor that the events were modelled with
    name: str = "the traces"

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, chosen: NDArray[Any]) -> "Traces":
        """The paths picked by a mask or by indices."""
        chosen = np.arange(len(self))[chosen]
        return replace(
            self,
            paths=self.paths.take(chosen),
            cycles=self.cycles[members(self.paths.starts[chosen], self.paths.lengths[chosen])],
            programs=self.programs[chosen],
            builds=self.builds[chosen],
            splits=self.splits[chosen],
        )


def is_trace_table(table: Table) -> bool:
    return table.column("path") is not None and IN_CONTEXT in table.words("definition")[:1].tolist()


def trace_table(*runs: Traces) -> Table:
    columns: dict[str, list[Any]] = {}
    first_path = 0
    for traces in runs:
        for name, cells in _columns(traces, first_path).items():
            columns.setdefault(name, []).extend(cells)
        first_path += len(traces)
    return Table({name: cells for name, cells in columns.items() if name in _NEEDED or any(cells)})


def _columns(traces: Traces, first_path: int) -> dict[str, list[Any]]:
    paths, owner = traces.paths, traces.paths.owner
    events: list[str | None] = [None] * len(owner)
    for step, instruction, kind, amount in paths.events.tolist():
        word = f"{instruction}:{EVENT_NAMES[kind]}={amount}"
        events[step] = f"{events[step]} {word}" if events[step] else word
    spelled = np.array(
        [(f"{a:#x}", c.hex()) for a, c in zip(paths.addresses, paths.codes, strict=True)], object
    )
    columns: dict[str, list[Any]] = {
        "path": (first_path + owner).tolist(),
        "address": spelled[paths.block, 0].tolist(),
        "hex": spelled[paths.block, 1].tolist(),
        "events": events,
        "cycles": np.where(np.isnan(traces.cycles), None, traces.cycles.round(4)).tolist(),  # type: ignore[call-overload]
    }
    for name, words in (("program", traces.programs), ("build", traces.builds), ("split", traces.splits)):
        columns[name] = words.astype(object)[owner].tolist()
    same = {name: getattr(traces, name) for name in ("cpu", "isa", "source", "method", "machine")}
    same["definition"] = IN_CONTEXT
    return columns | {name: [word] * len(owner) for name, word in same.items()}


def read_traces(
    table: Table, *, cpu: str | None = None, isa: str | None = None, source: str | None = None
) -> Traces:
    """The keywords stand in for columns that the table lacks, and must agree with those it has."""
    if missing := [name for name in _NEEDED if table.column(name) is None]:
        raise CyclecastError(
            f"{table.name} has no '{missing[0]}' column; 'cyclecast trace' makes such tables"
        )
    programs, builds = table.words("program", fold=False), table.words("build", fold=False)
    is_new = np.ones(len(table), bool)
    is_new[1:] = np.any(
        [words[1:] != words[:-1] for words in (table.words("path"), programs, builds)], axis=0
    )
    firsts = np.flatnonzero(is_new)

    cells = table.column("cycles") or []
    cycles = np.array(numbers(cells))
    suspect = np.flatnonzero(~(np.isfinite(cycles) & (cycles >= 0))).tolist()
    if bad := [row for row in suspect if cells[row] is not None and str(cells[row]).strip()]:
        raise table.fault(bad, "'cycles' is neither empty nor a number of zero or more")
    if len(suspect) == len(table):
        raise CyclecastError(f"{table.name} has no labels: 'cycles' is empty in every row")
    return Traces(
        BlockPaths(*_blocks(table), np.append(firsts, len(table)), _events(table)),
        cycles,
        programs[firsts],
        builds[firsts],
        table.words("split")[firsts],
        table.isa(isa) or "x86-64",
        table.only("cpu", cpu),
        table.only("source", source),
        table.only("method"),
        table.only("machine"),
        table.name,
    )


def _blocks(table: Table) -> tuple[list[bytes], Integers, Integers]:
    first_rows: dict[tuple[Any, Any], int] = {}
    places = table.column("address") or []
    steps = enumerate(zip(places, table.column("hex") or (), strict=True))
    rows, block = np.unique([first_rows.setdefault(step, row) for row, step in steps], return_inverse=True)
    addresses = np.zeros(len(rows), np.int64)
    for index, row in enumerate(rows.tolist()):
        try:
            addresses[index] = places[row] if isinstance(places[row], int) else int(places[row], 16)
        except (ValueError, TypeError, OverflowError):
            raise table.fault([row], "'address' is not an address in hex") from None
    return table.blocks(rows.tolist()), addresses, block


@lru_cache(maxsize=1 << 16)
def _parse_events(text: str) -> list[tuple[int, int, int, int]]:
    found = []
    for word in text.lower().split():
        instruction, _, rest = word.partition(":")
        name, _, amount = rest.partition("=")
        found.append((0, int(instruction), EVENT_NAMES.index(name), int(amount or 1)))
        if not (0 <= found[-1][1] < _MOST_AMOUNT and 0 < found[-1][3] < _MOST_AMOUNT):
            raise ValueError(word)
    return found


def _events(table: Table) -> Integers:
    events, steps, counts = [], [], []
    for row, text in enumerate(table.column("events") or ()):
        if text:
            try:
                parsed = _parse_events(str(text))
            except ValueError:
                raise table.fault([row], "'events' is not a list of such as 3:load-miss=2") from None
            events += parsed
            steps.append(row)
            counts.append(len(parsed))
    rows = np.array(events, np.int64).reshape(-1, 4)
    rows[:, STEP] = np.repeat(steps, counts)
    return rows
