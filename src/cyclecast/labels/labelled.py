"""A table's labels, checked and ready to train or judge on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.paths import BlockPaths
from cyclecast.errors import CyclecastError
from cyclecast.isa import X86_64
from cyclecast.isa.blocks import Blocks, decode_blocks
from cyclecast.labels.kinds import COLUMNS, DEFINITIONS, QUANTITIES, SOURCES, Definition, Quantity
from cyclecast.labels.numbers import may_mark_thousands, numbers
from cyclecast.labels.table import Table
from cyclecast.progress import note
from cyclecast.text import counted, listed

# A superscalar core can retire a whole block in the cycle of the one before, so a label in context may be 0.
CONTEXT_FLOOR = 1.0


@dataclass(frozen=True)
class Labelled:
    """Blocks of one CPU, labelled with one quantity under one definition."""

    codes: list[bytes]
    values: NDArray[np.float64]
    programs: NDArray[np.str_]  # "" where the table does not say
    splits: NDArray[np.str_]  # likewise
    is_generated: NDArray[np.bool_]  # made by `corpus`, not found in a program
    rows: NDArray[np.int64]  # each block's row in the table
    name: str
    quantity: Quantity
    definition: Definition
    isa: str
    cpu: str | None
    source: str | None  # one of SOURCES, or "mixed (a, b)"
    paths: BlockPaths | None = None  # for labels in context; `rows` are then steps of these
    peers: NDArray[np.int64] | None = (
        None  # where a label is a mean over contexts: steps that stand for those
    )

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def floor(self) -> float:
        """The least that a relative error is divided by."""
        return 0.0 if self.paths is None else CONTEXT_FLOOR

    def decoded(self) -> Blocks:
        return decode_blocks(self.codes, self.isa, with_branch=self.definition != "unrolled")

    def take(self, chosen: NDArray[Any]) -> "Labelled":
        """The blocks picked by a mask or by indices."""
        chosen = np.arange(len(self))[chosen]
        return replace(
            self,
            codes=[self.codes[index] for index in chosen.tolist()],
            values=self.values[chosen],
            programs=self.programs[chosen],
            splits=self.splits[chosen],
            is_generated=self.is_generated[chosen],
            rows=self.rows[chosen],
            peers=None if self.peers is None else self.peers[chosen],
        )

    def merged(self) -> "Labelled":
        """Each distinct block once, with its mean label, so that none can fall on both sides of a split."""
        first: dict[bytes, int] = {}
        # A block that is held out anywhere stays held out.
        for index in np.argsort(np.isin(self.splits, ("", "train")), kind="stable").tolist():
            first.setdefault(self.codes[index], index)
        groups = np.array([first[code] for code in self.codes])
        kept = np.unique(groups)
        means = np.bincount(groups, self.values)[kept] / np.bincount(groups)[kept]
        return replace(self.take(kept), values=means)


def read_labels(
    table: Table,
    quantity: Quantity | None = None,
    *,
    cpu: str | None = None,
    definition: str | None = None,
    isa: str | None = None,
    source: str | None = None,
) -> Labelled:
    """The keywords stand in for columns that the table lacks, and must agree with those it has."""
    quantity = quantity or next((q for q in QUANTITIES if table.column(COLUMNS[q]) is not None), "cycles")
    column = COLUMNS[quantity]
    cells = table.column(column)
    if cells is None:
        raise CyclecastError(f"{table.name} has no '{column}' column; 'cyclecast measure' adds one")
    values = np.array(numbers(cells))
    has_reason = table.words("reason") != ""
    if quantity == "energy":
        has_reason |= table.words("energy_reason") != ""
    is_rejected = np.isnan(values) & has_reason
    if is_rejected.all():
        raise CyclecastError(f"{table.name} has no labels: every row has a reason in place of one")
    if is_rejected.any():
        note(f"{table.name}: leaving out {counted(int(is_rejected.sum()), 'row')} that could not be measured")
    _check_values(table, column, cells, values, is_rejected)

    kept = ~is_rejected
    sources = sorted(set(_stated(table, "source", source, kept, SOURCES)))
    if quantity == "energy" and (table.words("energy_source") != "")[kept].all():
        sources = ["measured"]  # it names the meter; `source` then speaks for the cycles alone
    definitions = _stated(table, "definition", definition, kept, DEFINITIONS)
    everything = Labelled(
        table.blocks(),
        values,
        table.words("program", fold=False),
        table.words("split"),
        table.words("origin") == "generated",
        np.arange(len(table)),
        table.name,
        quantity,
        cast(Definition, _only(table, "definition", definitions, kept) or "unrolled"),
        table.isa(isa) or X86_64,
        _only(table, "cpu", _stated(table, "cpu", cpu, kept), kept),
        f"mixed ({', '.join(sources)})" if len(sources) > 1 else sources[0] or None,
    )
    return everything.take(kept)


def _check_values(
    table: Table, column: str, cells: Sequence[Any], values: NDArray[np.float64], excused: NDArray[np.bool_]
) -> None:
    bad = np.flatnonzero(~(np.isfinite(values) & (values > 0)) & ~excused).tolist()
    if not bad:
        return

    def problem(row: int) -> str:
        if cells[row] is None or not str(cells[row]).strip():
            return "missing"
        if np.isnan(values[row]) and may_mark_thousands(cells[row]):
            return "not a number, as its mark may be for thousands or decimals"
        return "not a number" if not np.isfinite(values[row]) else "zero" if values[row] == 0 else "negative"

    problems = " or ".join(dict.fromkeys(map(problem, bad)))
    raise table.fault(bad, f"'{column}' is {problems}; a label is a number above zero, such as 1.25")


def _stated(
    table: Table, name: str, given: str | None, kept: NDArray[np.bool_], allowed: Sequence[str] = ()
) -> list[str]:
    """The column's word in each kept row. A blank takes the given word, or else the table's only one."""
    words = table.words(name)
    present = sorted(set(words[kept].tolist()) - {""})
    if allowed and (strange := np.flatnonzero(kept & ~np.isin(words, ["", *allowed])).tolist()):
        raise table.fault(strange, f"'{name}' is '{words[strange[0]]}', not one of {', '.join(allowed)}")
    given = given and given.strip().lower()
    if given and len(present) == 1 and given not in present:
        raise CyclecastError(f"{table.name} says that its {name} is {present[0]}, not {given}")
    default = given or (present[0] if present else "")
    return [word or default for word in words[kept].tolist()]


def _only(table: Table, name: str, words: list[str], kept: NDArray[np.bool_]) -> str | None:
    distinct, counts = np.unique(words, return_counts=True)
    usual = str(distinct[counts.argmax()])
    if len(distinct) > 1:
        others = listed([word for word in distinct.tolist() if word != usual])
        rows = np.flatnonzero(kept)[np.array(words) != usual].tolist()
        raise table.fault(rows, f"the {name} is {others} but {usual} elsewhere; such labels are never pooled")
    return usual or None
