"""Blocks, loops and calls as weighted paths, whose length follows the size of the code and not its counts."""

import math
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.executions import (
    AFTER_GAP,
    BLOCK,
    ELSEWHERE,
    ENTRY,
    HISTORY,
    MARKS,
    STEP_COLUMNS,
    UNPLACED,
    UNROLLED,
    UNTIMED,
    WeightedPaths,
)
from cyclecast.analysis.program import RETURN, Function, Loop, Program, calls_on
from cyclecast.compiled import Scan
from cyclecast.isa import backend
from cyclecast.isa.blocks import Blocks, Integers, decode_blocks

# Instructions that a loop runs to settle, and then to be timed. A block on its own gets fewer, as there are
# many more blocks, and no program runs one back to back.
_LOOP_RUN, _BLOCK_RUN = (256, 384), (24, 48)
_PERIODS = 12  # a short loop is timed for a multiple of this many iterations, which most patterns divide
_LONG_ITERATION = 4000  # instructions, beyond which iterations overlap too little to run more than one
_LONGEST_INLINED = 600  # instructions of a callee, beyond which the same holds for it and its caller
_LONGEST_APPROACH = 24  # blocks
_WEIGHT, _COLUMNS = STEP_COLUMNS, STEP_COLUMNS + 1
_FAR = 1 << 40  # the address of the stand-in for a callee


def _run_lengths(instructions: int, run: tuple[int, int] = _LOOP_RUN) -> tuple[int, int]:
    """Iterations to settle, and to time."""
    settling, timed = -(-run[0] // (instructions or 1)), -(-run[1] // (instructions or 1))
    return settling, -(-timed // _PERIODS) * _PERIODS if timed > _PERIODS // 2 else max(timed, 2)


def repeated(
    blocks: Blocks, chosen: Integers, as_loops: bool, addresses: Integers | None = None
) -> WeightedPaths:
    """Each chosen block on its own: unrolled, or as a loop whose last instruction is its branch."""
    copies = _copies(as_loops).take(blocks.lengths_of(chosen), axis=0, mode="clip")
    count = np.add.reduce(copies, axis=None)
    steps, weights = np.empty((count, STEP_COLUMNS), np.int64), np.empty(count)
    starts, marks = np.zeros(len(chosen) + 1, np.int64), UNPLACED | UNROLLED * (not as_loops)
    _repeat(len(chosen), np.ascontiguousarray(chosen, np.int64), copies, marks, steps, weights, starts)
    places = np.zeros(len(blocks), np.int64) if addresses is None else addresses
    return WeightedPaths(blocks, places, steps, weights, starts)


@cache
def _copies(as_loops: bool) -> Integers:
    """The run lengths by a block's length. The last serve any longer block."""
    run = _LOOP_RUN if as_loops else _BLOCK_RUN
    return np.array([_run_lengths(length, run) for length in range(max(run) + 1)], np.int64)


@Scan
def _repeat(chosen: Any, copies: Any, marks: int, steps: Any, weights: Any, starts: Any) -> None:
    for path in range(len(chosen)):
        first, settling, timed = starts[path], copies[path, 0], copies[path, 1]
        starts[path + 1] = first + settling + timed
        for step in range(first, starts[path + 1]):
            steps[step, BLOCK], steps[step, MARKS], steps[step, HISTORY] = chosen[path], marks, 0
            weights[step] = (step >= first + settling) / timed


def joined(parts: Sequence[WeightedPaths]) -> WeightedPaths:
    """Paths through the same blocks, end to end. The last part's addresses serve for all."""
    first, *others = parts
    starts = [first.starts]
    for part in others:
        starts.append(part.starts[1:] + starts[-1][-1])
    steps = np.concatenate([part.steps for part in parts])
    weights = np.concatenate([part.weights for part in parts])
    return WeightedPaths(first.blocks, parts[-1].addresses, steps, weights, np.concatenate(starts))


@dataclass(slots=True)
class Path:
    """The steps of one iteration or call, each as its STEP_COLUMNS and its weight."""

    steps: "array[float]" = field(default_factory=lambda: array("d"))
    instructions: int = 0
    blocks_run: float = 0  # with the iterations that were left out
    left_out: dict[int, float] = field(default_factory=dict)  # calls to long callees, by their address

    def add(self, other: "Path", copies: int = 1, weight: float = 1, marks: int = 0) -> None:
        first = len(self.steps)
        self.steps += other.steps * copies
        if weight != 1 or marks:
            added = self.table[first // _COLUMNS :]
            added[:, _WEIGHT] *= weight
            if marks:
                added[:, MARKS] = added[:, MARKS].astype(np.int64) | marks
        self.instructions += other.instructions * copies
        self.blocks_run += other.blocks_run * copies * weight
        for callee, calls in other.left_out.items():
            self.left_out[callee] = self.left_out.get(callee, 0) + calls * copies * weight

    def mark(self, step: int, marks: int) -> None:
        self.steps[step * _COLUMNS + MARKS] = int(self.steps[step * _COLUMNS + MARKS]) | marks

    @property
    def table(self) -> NDArray[np.float64]:
        return np.frombuffer(self.steps).reshape(-1, _COLUMNS)


class Unfolder:
    """Makes a program's paths. None stands for one that has a loop with no count, or is recursive."""

    def __init__(
        self, program: Program, counts: Callable[[int, Loop], int | None], is_placed: bool = True
    ) -> None:
        """`counts` gives a loop's iterations from its header's address."""
        self._counts, self._marks = counts, 0 if is_placed else UNPLACED
        every = [block for function in program.functions for block in function.blocks]
        unknown = backend(program.isa, "forms").UNKNOWN_CALLEE
        self.blocks = decode_blocks(
            [*(block.code for block in every), unknown], program.isa, with_branch=True
        )
        self.addresses = np.array([*(block.address for block in every), _FAR], np.uint64).astype(np.int64)
        firsts = accumulate((len(function.blocks) for function in program.functions), initial=0)
        self._firsts = {
            function.address: first for function, first in zip(program.functions, firsts, strict=False)
        }
        self._unknown = len(every), self._marks, 0, 1
        self._callees: dict[int | None, Path | int | None] = {}  # one that is long has only its address
        self._function: Function | None = None

    def enter(self, function: Function) -> None:
        """Start on a function. Its callees must have had their turn, unless they call it in turn."""
        self._function, self._first, self._blocks = function, self._firsts[function.address], function.blocks
        self._loops = {loop.header: loop for loop in function.loops}
        self._iterations: dict[int, Path | None] = {}
        self._parents: dict[int, int] = {}
        for loop in reversed(function.loops):  # inner ones first
            self._iterations[loop.header] = (
                None if loop.irreducible else self._along(loop.path, loop.header, 1)
            )

    def call(self) -> Path | None:
        function = self._function
        assert function is not None
        path = None if function.irreducible else self._along(function.path, RETURN)
        is_long = path is not None and path.instructions > _LONGEST_INLINED
        self._callees[function.address] = function.address if is_long else path
        if path is None:
            return None
        whole = Path()
        whole.add(path)
        whole.mark(0, ENTRY)
        return whole

    def iteration(self, loop: Loop) -> Path | None:
        """In the steady state, after the code that sets up the loop's addresses."""
        if (once := self._iterations[loop.header]) is None:
            return None
        path = self._approach(loop.header)
        settling, timed = (0, 1) if once.instructions > _LONG_ITERATION else _run_lengths(once.instructions)
        path.add(once, settling, 0)
        path.add(once, timed, 1 / timed)
        return path

    def gathered(self, paths: Sequence[Path]) -> WeightedPaths:
        table = np.frombuffer(b"".join([path.steps for path in paths])).reshape(-1, _COLUMNS)
        starts = np.fromiter(accumulate((len(path.steps) // _COLUMNS for path in paths), initial=0), np.int64)
        steps = table[:, :_WEIGHT].astype(np.int64)
        return WeightedPaths(self.blocks, self.addresses, steps, table[:, _WEIGHT].copy(), starts)

    def _along(self, nodes: list[int], end: int, own: int = 0) -> Path | None:
        """A loop's header stands for that loop, except among the first `own` nodes."""
        path = Path()
        for place, (node, target) in enumerate(pairwise([*nodes, end])):
            if node in self._loops and place >= own:
                if not self._add_loop(path, self._loops[node], target):
                    return None
                continue
            block = self._blocks[node]
            path.steps.extend((self._first + node, self._marks, 0, 1))
            path.instructions, path.blocks_run = path.instructions + block.instructions, path.blocks_run + 1
            if block.callee and calls_on(block, target):
                is_included = block.callee_address in self._firsts and (block.successors or block.returns)
                callee = self._callees.get(block.callee_address)
                if is_included and isinstance(callee, Path):
                    path.add(callee, marks=ELSEWHERE)
                    continue
                if is_included and callee is None:
                    return None
                if is_included and isinstance(callee, int):
                    path.left_out[callee] = path.left_out.get(callee, 0) + 1
                path.steps.extend(self._unknown)
        return path

    def _add_loop(self, path: Path, loop: Loop, target: int) -> bool:
        once, count = self._iterations[loop.header], self._counts(self._blocks[loop.header].address, loop)
        if once is None or count is None:
            return False
        if once.instructions > _LONG_ITERATION:
            path.add(once, 1, count, ELSEWHERE)
            return math.isfinite(path.blocks_run)
        settling, timed = _run_lengths(once.instructions)
        is_cut = count - 1 > settling + timed
        path.add(once, settling if is_cut else count - 1, 1, ELSEWHERE)
        if is_cut:
            path.add(once, timed, (count - 1 - settling) / timed, ELSEWHERE)
        leaving = [
            place
            for place, node in enumerate(loop.path, 1)
            if (place == 1 or node not in self._loops)
            and (self._blocks[node].returns if target == RETURN else target in self._blocks[node].successors)
        ]
        last = self._along(loop.path[: leaving[-1]], target, 1) if leaving else once
        path.add(last or once, marks=ELSEWHERE)
        path.steps[HISTORY - _COLUMNS] = min(count * once.blocks_run, _FAR)
        if is_cut:
            path.mark(-1, AFTER_GAP)
        return True

    def _approach(self, header: int) -> Path:
        """The last blocks of the shortest way to a loop."""
        assert self._function is not None
        entry, nodes = self._function.path[0], deque[int]()
        if not self._parents:
            self._parents, pending = {entry: entry}, deque([entry])
            while pending:
                for successor in self._blocks[node := pending.popleft()].successors:
                    if successor not in self._parents:
                        self._parents[successor] = node
                        pending.append(successor)
        while header != entry and header in self._parents and len(nodes) < _LONGEST_APPROACH:
            nodes.appendleft(header := self._parents[header])
        path = Path()
        for node in nodes:
            path.steps.extend((self._first + node, self._marks | UNTIMED | ENTRY * (node == entry), 0, 0))
            if self._blocks[node].callee and not self._blocks[node].returns:
                path.steps.extend((self._unknown[BLOCK], UNTIMED, 0, 0))
        return path
