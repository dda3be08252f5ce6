"""Adding a run's instructions up by block, loop, function and source line."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cyclecast.analysis.program import Function
from cyclecast.analysis.recover import recover_around
from cyclecast.inputs.dwarf import SourceLine, source_lines
from cyclecast.isa.blocks import Integers, offsets
from cyclecast.prediction.pricing import DECIMALS
from cyclecast.prediction.totals import MOST_NAMES
from cyclecast.profiling.costs import RunCosts
from cyclecast.profiling.result import BlockSpent, FunctionSpent, LineSpent, LoopSpent
from cyclecast.tracing.run import Run

NO_FILE, NO_FUNCTION = "(no file)", "(no function)"
_LEAST_LIBRARY_SHARE = 0.01
_COUNTS = "executed", "mispredictions", "misses", "far_misses"


class Lists(NamedTuple):
    functions: list[FunctionSpent]
    loops: list[LoopSpent]
    lines: list[LineSpent]
    blocks: list[BlockSpent]


class Tally:
    """A row is an instruction that ran, or a whole block that did not decode."""

    def __init__(self, run: Run, costs: RunCosts) -> None:
        self._run, self._costs, blocks = run, costs.by_block, costs.blocks
        rows = blocks.lengths.clip(1)
        self._starts, self._block = offsets(rows), np.repeat(np.arange(len(rows)), rows)
        is_decoded, counts = blocks.lengths[self._block] > 0, run.counts[self._block]

        def by_row(amounts: np.ndarray) -> np.ndarray:
            placed = np.zeros(len(is_decoded), amounts.dtype)
            placed[is_decoded] = amounts
            return placed

        sizes = np.array(list(map(len, blocks.encodings)), np.int64)[blocks.encoding]
        self._address = run.paths.addresses[self._block] + by_row(blocks.end - sizes)
        is_last = np.append(np.diff(self._block) != 0, True)
        accesses = by_row(
            np.array([bool(i.load.size or i.store.size) for i in blocks.instructions])[blocks.instruction]
        )
        share = (accesses + 1e-9) / np.bincount(self._block, accesses + 1e-9)[self._block]
        columns = {
            "executed": counts * (run.instructions / rows)[self._block],
            "total_cycles": counts * by_row(costs.cycles),
            "stall_cycles": counts * by_row(costs.cycles - costs.ideal),
            "mispredictions": run.mispredictions[self._block] * is_last,
            "misses": run.misses[self._block] * share,  # counted by block, and shared among its accesses
            "far_misses": run.far_misses[self._block] * share,
        }
        if costs.energy is not None:
            columns["energy_nj"] = counts * by_row(costs.energy)
        self._names, self._amounts = list(columns), np.column_stack(list(columns.values()))
        self._total = float(columns["total_cycles"].sum())
        self._is_flagged = np.isin(self._block, [*self._costs.unpriced, *self._costs.unseen])

    def spent(self, rows: Integers | slice = slice(None)) -> dict[str, Any]:
        """The fields of a Spent."""
        sums = zip(self._names, self._amounts[rows].sum(0).tolist(), strict=True)
        fields: dict[str, Any] = {
            name: round(x) if name in _COUNTS else round(max(x, 0), 2) for name, x in sums
        }
        if flagged := self._block[rows][self._is_flagged[rows]].tolist():
            fields["unpriced"] = next(filter(None, map(self._costs.unpriced.get, flagged)), None)
            unseen = dict.fromkeys(
                form for block in set(flagged) for form in self._costs.unseen.get(block, ())
            )
            fields["unseen"] = tuple(islice(sorted(unseen), MOST_NAMES))
        return fields

    def lists(self) -> Lists:
        lists = Lists([], [], [], [])
        for index in np.unique(self._run.file).tolist():
            rows = np.flatnonzero(self._run.file[self._block] == index)
            self._add_file(lists, index, rows[np.argsort(self._address[rows], kind="stable")])
        for spent in lists:
            spent.sort(key=lambda each: -each.total_cycles)
        return lists

    def _add_file(self, lists: Lists, index: int, rows: Integers) -> None:
        file, addresses = self._run.files[index] if index >= 0 else None, self._address[rows]
        path = str(file.path) if file else NO_FILE
        functions = (
            recover_around(file.image, np.unique(self._run.paths.addresses[self._block[rows]]).tolist())
            if file
            else []
        )
        names = np.full(len(rows), NO_FUNCTION, object)
        is_left = np.ones(len(rows), bool)
        for function in functions:
            bounds = np.searchsorted(
                addresses, [(b.address, b.address + len(b.code)) for b in function.blocks]
            )
            by_block = [np.flatnonzero(is_left[first:last]) + first for first, last in bounds.tolist()]
            if len(own := np.concatenate(by_block)):
                is_left[own], names[own] = False, function.name
                lists.functions.append(self._function(path, function.name, function.address, rows[own]))
                lists.loops.extend(self._loops(path, function, [rows[each] for each in by_block]))
        if is_left.any():
            lists.functions.append(
                self._function(path, NO_FUNCTION, int(addresses[is_left][0]), rows[is_left])
            )
        for at in np.flatnonzero(self._starts[self._block[rows]] == rows).tolist():
            lists.blocks.append(self._block_spent(path, int(self._block[rows[at]]), names[at]))
        if file:
            # Reading a library's debug information would take longer than the run, so idle ones are skipped.
            least = 0 if file is self._run.program else _LEAST_LIBRARY_SHARE * self._total
            busy = {f.name for f in lists.functions if f.file == path and f.total_cycles >= least}
            is_busy = np.array([name in busy for name in names], bool)
            lists.lines.extend(self._lines(file.path, rows[is_busy], names[is_busy]))

    def _lines(self, path: Path, rows: Integers, functions: Iterable[str]) -> Iterator[LineSpent]:
        by_line: dict[tuple[SourceLine, str], list[int]] = {}
        lines = source_lines(path, self._address[rows].tolist()) if len(rows) else []
        for row, line, function in zip(rows.tolist(), lines, functions, strict=True):
            if line:
                by_line.setdefault((line, function), []).append(row)
        for (line, function), own in by_line.items():
            yield LineSpent(source=line.file, line=line.line, function=function, **self.spent(np.array(own)))

    def _runs(self, rows: Integers, address: int) -> int:
        return int(self._run.counts[self._block[rows[self._address[rows] == address]]].sum())

    def _function(self, path: str, name: str, address: int, rows: Integers) -> FunctionSpent:
        fields = self.spent(rows)
        cycles = None if fields.get("unpriced") else fields["total_cycles"]
        return FunctionSpent(
            file=path, name=name, address=address, calls=self._runs(rows, address), cycles=cycles, **fields
        )

    def _loops(self, path: str, function: Function, by_block: list[Integers]) -> Iterator[LoopSpent]:
        for loop in function.loops:
            header = function.blocks[loop.header].address
            if iterations := self._runs(by_block[loop.header], header):
                rows = np.concatenate([by_block[block] for block in loop.blocks])
                fields = self.spent(rows)
                yield LoopSpent(
                    file=path,
                    header=header,
                    function=function.name,
                    depth=loop.depth,
                    iterations=iterations,
                    cycles=None
                    if fields.get("unpriced")
                    else round(fields["total_cycles"] / iterations, DECIMALS),
                    blocks=tuple(np.unique(self._run.paths.addresses[self._block[rows]]).tolist()),
                    **fields,
                )

    def _block_spent(self, path: str, block: int, function: str) -> BlockSpent:
        run, figures = self._run, (self._costs.value, self._costs.low, self._costs.high)
        cycles, low, high = (
            None if np.isnan(x[block]) else round(float(x[block]), DECIMALS) for x in figures
        )
        return BlockSpent(
            file=path,
            address=int(run.paths.addresses[block]),
            hex=run.paths.codes[block].hex(),
            instructions=int(run.instructions[block]),
            count=int(run.counts[block]),
            cycles=cycles,
            low=low,
            high=high,
            function=function,
            **self.spent(slice(*self._starts[block : block + 2])),
        )
