"""Pricing blocks in context without a trace: along likely paths, or over static contexts."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from cyclecast.analysis.paths import BlockPaths
from cyclecast.analysis.program import Function, Loop, Program
from cyclecast.core.card import Trained
from cyclecast.core.folder import Model
from cyclecast.errors import CyclecastError
from cyclecast.isa.blocks import Integers, offsets, stretches
from cyclecast.prediction.context import PathPredictor, averaged, context_predictor
from cyclecast.prediction.costs import Floats
from cyclecast.prediction.pricing import block_costs
from cyclecast.prediction.result import BlockCost
from cyclecast.prediction.steps import ProgramSteps, readable_codes
from cyclecast.prediction.totals import LoopBounds

MOST_CONTEXTS = 8  # of one block
DEEPEST_CONTEXT = 64
_CAPPED = (f"the mean of {MOST_CONTEXTS} of its contexts",)
_SETTLING_INSTRUCTIONS = 32
_BLOCKS_AT_ONCE = 100_000  # which bounds the memory that a large program takes


def _paths(program: Program, block: Sequence[int] | Integers, starts: Integers) -> BlockPaths:
    """`block` numbers every function's blocks, in order."""
    blocks = [each for function in program.functions for each in function.blocks]
    return BlockPaths(
        readable_codes(program),
        np.array([each.address for each in blocks], np.uint64).astype(np.int64),
        np.array(block, np.int64),
        starts,
        is_traced=False,
        calls=np.array([each.callee is not None for each in blocks]),
    )


def reprice_along_paths(program: Program, steps: ProgramSteps, model: Model) -> None:
    """Price each block of a likely path after those before it, and a loop's in its steady state.

    Any other block is priced as a call of its own. A loop that is priced as one block stays so. Which way
    a branch goes changes little on a core that runs out of order.
    """
    falling, taken, *_ = steps.quantities["cycles"]
    predictor = context_predictor(model)
    assert isinstance(predictor, PathPredictor)
    firsts = offsets(np.array([len(function.blocks) for function in program.functions]))
    for stretch in stretches(firsts[:-1] // _BLOCKS_AT_ONCE):
        part = replace(program, functions=program.functions[stretch])
        blocks, cycles = _price_part(part, steps.iterations, predictor)
        for block, amount in zip((firsts[stretch.start] + blocks).tolist(), cycles.tolist(), strict=True):
            if not math.isnan(amount + taken[block]):  # without both figures it stays as it was
                falling[block] = taken[block] = amount


def _price_part(
    program: Program, joined: Container[int], predictor: PathPredictor
) -> tuple[Integers, Floats]:
    """Some blocks, and their cycles. `joined` has the headers of the loops to leave alone."""
    calls, loops, first = _Walks(), _Walks(), 0
    for function in program.functions:
        if function.isa == program.isa:
            headers = {loop.header for loop in function.loops}
            calls.add(function, first, function.path, headers)
            left = set(range(len(function.blocks))).difference(function.path)
            for loop in function.loops:
                if function.blocks[loop.header].address in joined:
                    left.difference_update(loop.blocks)
                else:
                    loops.add(function, first, loop.path, headers - {loop.header}, repeats=True)
                    left.difference_update(loop.path)
            calls.add_each([first + index for index in left])  # so that all paths are in the same terms
        first += len(function.blocks)
    starts = offsets(np.array(calls.lengths + loops.lengths, np.int64))
    paths = _paths(program, calls.blocks + loops.blocks, starts)
    steps = np.array([*calls.timed, *(len(calls.blocks) + step for step in loops.timed)], np.int64)
    return paths.block[steps], predictor.statically(paths, len(calls.lengths))[steps]


@dataclass
class _Walks:
    blocks: list[int] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    timed: list[int] = field(default_factory=list)  # steps

    def add(
        self, function: Function, first: int, path: list[int], inner: Container[int], repeats: bool = False
    ) -> None:
        """One pass, or enough to settle. An `inner` loop's header stands for that loop, and is not timed."""
        blocks, copies = function.blocks, 1
        if repeats:
            copies += math.ceil(_SETTLING_INSTRUCTIONS / sum(blocks[index].instructions for index in path))
        last_copy = len(self.blocks) + (copies - 1) * len(path)
        self.timed += [step for step, index in enumerate(path, last_copy) if index not in inner]
        self.blocks += [first + index for index in path * copies + path[:repeats]]
        self.lengths.append(len(path) * copies + repeats)

    def add_each(self, blocks: list[int]) -> None:
        self.timed += range(len(self.blocks), len(self.blocks) + len(blocks))
        self.blocks += blocks
        self.lengths += [1] * len(blocks)


def over_contexts(
    program: Program, model: Model, size: int, bounds: LoopBounds
) -> tuple[Trained, list[BlockCost]]:
    """What priced them, and each block's mean over its contexts of `size` blocks."""
    from cyclecast.analysis.contexts import static_contexts

    def iterations(function: Function, loop: Loop) -> int | None:
        return bounds.iterations(function.blocks[loop.header].address, loop)

    if not 0 <= size <= DEEPEST_CONTEXT:
        raise CyclecastError(f"--context is a number of blocks from 0 to {DEEPEST_CONTEXT}")
    predictor = context_predictor(model)
    found, capped = static_contexts(program, size, iterations, MOST_CONTEXTS)
    last = found.block[found.last_steps]
    # One more step says which way the block's own branch goes.
    following = _likely_successors(program)[last]
    goes_on = following >= 0
    block = np.insert(found.block, found.starts[1:][goes_on], following[goes_on])
    paths = _paths(program, block, offsets(found.lengths + goes_on))
    steps = paths.last_steps - goes_on
    costs = predictor(paths, steps)
    addresses = [each.address for function in program.functions for each in function.blocks]
    blocks = block_costs({"cycles": averaged(costs, last, len(addresses))}, paths.codes, addresses)
    for index in np.flatnonzero(capped).tolist():
        blocks[index].notes += _CAPPED
    return predictor.trained, blocks


def _likely_successors(program: Program) -> Integers:
    """For each block: the next on a likely path, else the next in memory, else any; -1 for none."""
    found: list[int] = []
    for function in program.functions:
        first = len(found)
        following: dict[int, int] = {}
        for path in (function.path, *([*loop.path, loop.header] for loop in function.loops)):
            following.update(pairwise(path))
        for index, block in enumerate(function.blocks):
            choices = following.get(index), index + 1, *block.successors
            found.append(next((first + choice for choice in choices if choice in block.successors), -1))
    return np.array(found, np.int64)
