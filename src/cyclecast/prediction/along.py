"""Pricing blocks in context without a trace: along likely paths, or over static contexts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from cyclecast.errors import CyclecastError
from cyclecast.flow.joining import is_taken
from cyclecast.flow.program import Function, Loop, Program
from cyclecast.isa.blocks import Integers, offsets
from cyclecast.isa.paths import BlockPaths
from cyclecast.prediction.context import PathPredictor, averaged, context_predictor
from cyclecast.prediction.pricing import block_costs
from cyclecast.prediction.result import BlockCost
from cyclecast.prediction.steps import ProgramSteps, Steps, readable_codes
from cyclecast.prediction.totals import LoopBounds
from cyclecast.targets.card import Network
from cyclecast.targets.folder import Model

MOST_CONTEXTS = 8  # of one block
DEEPEST_CONTEXT = 64
_CAPPED = (f"the mean of {MOST_CONTEXTS} of its contexts",)
_SETTLING_INSTRUCTIONS = 32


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


def along_likely_paths(program: Program, before: ProgramSteps, model: Model) -> ProgramSteps:
    """Price each block of a likely path after those before it, and a loop's in its steady state.

    The block's other way out keeps its distance from that figure. A loop that is priced as one block stays so.
    """
    calls, loops, first = _Walks(), _Walks(), 0
    for function in program.functions:
        if function.isa == program.isa:
            headers = {loop.header for loop in function.loops}
            calls.add(function, first, headers, None)
            for loop in function.loops:
                if function.blocks[loop.header].address not in before.iterations:
                    loops.add(function, first, headers, loop)
        first += len(function.blocks)
    alone, predictor = before.quantities["cycles"], context_predictor(model)
    assert isinstance(predictor, PathPredictor)
    paths = _paths(
        program, calls.blocks + loops.blocks, offsets(np.array(calls.lengths + loops.lengths, np.int64))
    )
    steps = np.array([*calls.timed, *(len(calls.blocks) + step for step in loops.timed)], np.int64)
    if not len(steps):
        return before
    cycles = predictor.statically(paths.compacted(), len(calls.lengths))[steps]
    chosen, ways = paths.block[steps], np.array([alone.falling, alone.taken])
    gain = np.nan_to_num(cycles - ways[np.array(calls.jumps + loops.jumps, np.int64), chosen])
    ways[:, chosen] = np.maximum(ways[:, chosen] + gain, 0)
    falling, taken = ways.tolist()
    return before._replace(quantities=before.quantities | {"cycles": Steps(falling, taken, alone.iterations)})


@dataclass
class _Walks:
    blocks: list[int] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    timed: list[int] = field(default_factory=list)  # steps
    jumps: list[bool] = field(default_factory=list)  # for each of those, whether its branch is taken

    def add(self, function: Function, first: int, headers: set[int], loop: Loop | None) -> None:
        """A call, or enough iterations to settle. The header of an inner loop stands for it, and is not timed."""
        blocks, path = function.blocks, loop.path if loop else function.path
        copies = (
            1 + math.ceil(_SETTLING_INSTRUCTIONS / sum(blocks[i].instructions for i in path)) if loop else 1
        )
        last_copy = len(self.blocks) + (copies - 1) * len(path)
        for step, (index, following) in enumerate(pairwise([*path, path[0]]), last_copy):
            if index not in headers or (loop and index == loop.header):
                self.timed.append(step)
                self.jumps.append(bool(blocks[index].callee) or is_taken(blocks[index], blocks[following]))
        self.blocks += [first + index for index in path * copies + path[: bool(loop)]]
        self.lengths.append(len(path) * copies + bool(loop))


def over_contexts(
    program: Program, model: Model, size: int, bounds: LoopBounds
) -> tuple[Network, list[BlockCost]]:
    """The network in context, and each block's mean over its contexts of `size` blocks."""
    from cyclecast.flow.contexts import static_contexts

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
    return predictor.network, blocks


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
