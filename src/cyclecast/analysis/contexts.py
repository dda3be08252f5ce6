"""Static contexts: the blocks that can run just before each block, with calls inlined and loops bounded.

The search goes backwards from a block, one step at a time. Each context so far goes on by its likeliest way,
and its other ways start new contexts, in turns, while there is room. So the cap is spent on the nearest
forks, and the first context is the likely one throughout.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.arrivals import (
    CALLERS,
    IS_BACK,
    LISTS,
    LOCAL,
    NOWHERE,
    SITE,
    SOURCE,
    TAILS,
    TARGET,
    Iterations,
    find_arrivals,
)
from cyclecast.analysis.paths import BlockPaths
from cyclecast.analysis.program import Program
from cyclecast.compiled import Scan
from cyclecast.isa.blocks import Integers, offsets

# What is kept for each step of a context. Step 0 is the block under analysis, and later steps ran earlier.
(
    _BLOCK,
    _FRAME,  # the step that returns from the innermost open call, or NOWHERE where the stack is empty
    _CALL,  # at such a step, the block that made the call
    _RUNS,  # of a loop's header from here on, where a back edge led to it; otherwise 0
) = range(4)
_LENGTH, _CURSOR, _WAY = range(3)  # for each context: its steps, the ways tried, and the one it goes on by
_MATCHING_CALL = -2  # in place of a way
_STEPS_AT_ONCE = 1 << 22


class Contexts(NamedTuple):
    paths: BlockPaths  # block by block; each ends in its block
    capped: NDArray[np.bool_]  # for each block, whether it has more contexts than were kept


def static_contexts(program: Program, size: int, iterations: Iterations, most: int = 8) -> Contexts:
    """Up to `most` distinct paths for each block of the main ISA, with up to `size` blocks before it.

    `iterations` gives the most runs of a loop's header per entry, or None.
    """
    blocks = [block for function in program.functions for block in function.blocks]
    wanted = np.flatnonzero([f.isa == program.isa for f in program.functions for _ in f.blocks])
    arrivals = find_arrivals(program, iterations, most + 1)
    capped = np.zeros(len(blocks), np.bool_)
    scratch = np.zeros((most, size + 1, 4), np.int64), np.zeros((most, 3), np.int64)
    steps, lengths = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    at_once = max(1, _STEPS_AT_ONCE // (most * (size + 1)))
    for first in range(0, len(wanted), at_once):
        part = wanted[first : first + at_once]
        found, sizes = np.empty(len(part) * most * (size + 1), np.int64), np.empty(len(part) * most, np.int64)
        filled, paths = _search(len(found), part, *arrivals, *scratch, found, sizes, capped)
        steps.append(found[:filled])
        lengths.append(sizes[:paths])
    codes, addresses = (
        [block.code for block in blocks],
        np.array([block.address for block in blocks], np.uint64),
    )
    starts = offsets(np.concatenate(lengths))
    return Contexts(BlockPaths(codes, addresses.view(np.int64), np.concatenate(steps), starts), capped)


@Scan
def _search(
    wanted: Integers,
    ways: Integers,
    starts: Integers,
    callee: Integers,
    bound: Integers,
    steps: Integers,
    slots: Integers,
    found: Integers,
    lengths: Integers,
    capped: NDArray[np.bool_],
) -> tuple[int, int]:
    """Fills the last three, and returns the numbers of steps and of paths. `steps` and `slots` are scratch.

    No two ways into a block come from the same block, so paths are distinct; and no way is a dead end, so a
    way that finds no room is a context lost.
    """
    most, size = steps.shape[0], steps.shape[1] - 1

    def header_runs(slot: int, step: int) -> int:
        block = steps[slot, step, _BLOCK]
        if bound[block] <= size:
            for later in range(step - 1, -1, -1):
                if (
                    steps[slot, later, _BLOCK] == block
                    and steps[slot, later, _FRAME] == steps[slot, step, _FRAME]
                ):
                    return 1 + steps[slot, later, _RUNS]
        return 1

    def next_way(slot: int, step: int) -> int:
        """The cursor goes over the local ways, the matching call, and the callers or the tail calls."""
        block, frame = steps[slot, step, _BLOCK], steps[slot, step, _FRAME]
        first = starts[LISTS * block + LOCAL]
        local = starts[LISTS * block + LOCAL + 1] - first
        while slots[slot, _CURSOR] < local:
            way = first + slots[slot, _CURSOR]
            slots[slot, _CURSOR] += 1
            if not ways[way, IS_BACK] or header_runs(slot, step) < bound[block]:
                return way
        outside = LISTS * block + CALLERS
        if starts[outside] == starts[outside + 1]:  # it is no entry
            return NOWHERE
        called = NOWHERE
        if frame != NOWHERE:
            called = callee[steps[slot, frame, _CALL]]
            outside = LISTS * called + TAILS
        if slots[slot, _CURSOR] == local:
            slots[slot, _CURSOR] += 1
            if called == block:
                return _MATCHING_CALL
        for way in range(starts[outside] + slots[slot, _CURSOR] - local - 1, starts[outside + 1]):
            slots[slot, _CURSOR] += 1
            if ways[way, TARGET] == block:
                return way
        return NOWHERE

    def go_back(slot: int, step: int) -> None:
        way, frame = slots[slot, _WAY], steps[slot, step, _FRAME]
        steps[slot, step, _RUNS] = 0
        source = NOWHERE
        if way == _MATCHING_CALL:
            source, frame = steps[slot, frame, _CALL], steps[slot, frame - 1, _FRAME]
        elif way != NOWHERE:
            source = ways[way, SOURCE]
            if ways[way, IS_BACK]:
                steps[slot, step, _RUNS] = header_runs(slot, step)
            if ways[way, SITE] != NOWHERE:
                frame = step + 1
                steps[slot, frame, _CALL] = ways[way, SITE]
        if source != NOWHERE:
            steps[slot, step + 1, _BLOCK], steps[slot, step + 1, _FRAME] = source, frame
            slots[slot, _LENGTH] += 1

    filled = paths = 0
    for block in wanted:
        steps[0, 0, _BLOCK], steps[0, 0, _FRAME] = block, NOWHERE
        slots[0, _LENGTH] = count = 1
        for step in range(size):
            forking, before = count, 0
            for slot in range(count):
                slots[slot, _CURSOR] = 0
                slots[slot, _WAY] = next_way(slot, step) if slots[slot, _LENGTH] > step else NOWHERE
            while count > before and not capped[block]:
                before = count
                for slot in range(forking):
                    way = NOWHERE if slots[slot, _WAY] == NOWHERE else next_way(slot, step)
                    if way != NOWHERE and count == most:
                        capped[block] = True
                    elif way != NOWHERE:
                        for copied in range(step + 1):
                            for column in range(4):
                                steps[count, copied, column] = steps[slot, copied, column]
                        slots[count, _LENGTH], slots[count, _WAY] = step + 1, way
                        count += 1
            for slot in range(count):
                go_back(slot, step)
        for slot in range(count):
            lengths[paths] = slots[slot, _LENGTH]
            paths += 1
            for step in range(slots[slot, _LENGTH] - 1, -1, -1):
                found[filled] = steps[slot, step, _BLOCK]
                filled += 1
    return filled, paths
