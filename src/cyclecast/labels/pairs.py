"""From traces to examples: the distinct pairs of a block and its context, each with its median label."""

import numpy as np
from numpy.typing import NDArray

from cyclecast.isa.blocks import Integers, offsets
from cyclecast.isa.paths import BlockPaths
from cyclecast.labels.kinds import IN_CONTEXT
from cyclecast.labels.labelled import Labelled
from cyclecast.labels.traces import Traces

# Networks are judged on pairs of this depth, whatever they read themselves, so that their errors compare.
JUDGED_CONTEXT = 20
_JUDGED_PER_BLOCK = 4
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def context_keys(paths: BlockPaths, steps: Integers, size: int) -> NDArray[np.uint64]:
    """A 64-bit hash of each step's block and of up to `size` blocks before it."""
    depth, keys = steps - paths.starts[paths.owner[steps]], np.zeros(len(steps), np.uint64)
    for back in range(min(size, int(depth.max(initial=0))) + 1):
        block = np.where(depth >= back, paths.block[np.maximum(steps - back, 0)] + 1, 0)
        keys = (keys ^ keys >> np.uint64(29) ^ block.astype(np.uint64)) * _MIXER
    return keys


def build_numbers(traces: Traces) -> Integers:
    """For each path, a number that stands for its build of its program."""
    programs, builds = (
        np.unique(words, return_inverse=True)[1] for words in (traces.programs, traces.builds)
    )
    return programs * (builds.max(initial=0) + 1) + builds


def pairs_of(traces: Traces, context: int, per_block: int, most: int | None = None) -> Labelled:
    """Pairs in a fixed random order, in which every block comes once before any comes again.

    A hot, branchy block has thousands of contexts, so each keeps `per_block`, drawn by how often they ran.
    A pair's row is the step at which its median was seen.
    """
    paths, steps = traces.paths, np.flatnonzero(~np.isnan(traces.cycles))
    owner = paths.owner
    place = (
        build_numbers(traces)[owner[steps]] * len(paths.codes) + paths.block[steps]
    )  # a block of one build
    keys = context_keys(paths, steps, context) + place.astype(np.uint64)
    order = np.lexsort((traces.cycles[steps], keys))
    _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    lower, upper = order[firsts + (counts - 1) // 2], order[firsts + counts // 2]
    medians = (traces.cycles[steps[lower]] + traces.cycles[steps[upper]]) / 2

    random = np.random.default_rng(0)
    drawn = np.lexsort((random.exponential(1 / counts), place[lower]))
    sizes = np.unique(place[lower], return_counts=True)[1]
    turn = np.arange(len(drawn)) - np.repeat(offsets(sizes)[:-1], sizes)
    drawn, turn = drawn[turn < per_block], turn[turn < per_block]
    drawn = drawn[np.lexsort((random.random(len(drawn)), turn))][:most]
    rows = steps[lower[drawn]]
    return Labelled(
        [paths.codes[block] for block in paths.block[rows].tolist()],
        medians[drawn],
        traces.programs[owner[rows]],
        traces.splits[owner[rows]],
        np.zeros(len(rows), bool),
        rows,
        traces.name,
        "cycles",
        IN_CONTEXT,
        traces.isa,
        traces.cpu,
        traces.source,
        paths,
    )


def judged_pairs(traces: Traces, most: int | None = None) -> Labelled:
    return pairs_of(traces, JUDGED_CONTEXT, _JUDGED_PER_BLOCK, most)


def own_paths(pairs: Labelled) -> tuple[BlockPaths, Integers]:
    """Just the paths that hold these pairs, and each pair's step in them."""
    assert pairs.paths is not None
    owner = pairs.paths.owner[pairs.rows]
    chosen, place = np.unique(owner, return_inverse=True)
    paths = pairs.paths.take(chosen).compacted()
    return paths, paths.starts[place] + pairs.rows - pairs.paths.starts[owner]
