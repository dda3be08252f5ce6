"""From traces to examples: the distinct pairs of a block and its context, each with its median label."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.paths import BlockPaths
from cyclecast.isa.blocks import Integers, offsets
from cyclecast.labels.kinds import IN_CONTEXT
from cyclecast.labels.labelled import Labelled
from cyclecast.labels.traces import SAMPLED, Traces

# Networks are judged on pairs of this depth, whatever they read themselves, so that their errors compare.
JUDGED_CONTEXT = 20
_JUDGED_PER_BLOCK = 4
_PEERS = 64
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


def _places(traces: Traces, steps: Integers) -> Integers:
    """For each step, a number that stands for its block in its build."""
    paths = traces.paths
    return build_numbers(traces)[paths.owner[steps]] * len(paths.codes) + paths.block[steps]


def pairs_of(traces: Traces, context: int, per_block: int, most: int | None = None) -> Labelled:
    """Pairs in a fixed random order, in which every block comes once before any comes again.

    A hot, branchy block has thousands of contexts, so each keeps `per_block`, drawn by how often they ran.
    A pair's row is the step at which its median was seen.
    """
    paths, steps = traces.paths, np.flatnonzero(~np.isnan(traces.cycles))
    owner = paths.owner
    place = _places(traces, steps)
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
    """A sampled label is its block's mean, so it is set against a mean of predictions."""
    if traces.method != SAMPLED:
        return pairs_of(traces, JUDGED_CONTEXT, _JUDGED_PER_BLOCK, most)
    pairs, steps = pairs_of(traces, 0, 1, most), np.flatnonzero(~np.isnan(traces.cycles))
    steps = steps[np.argsort(_places(traces, steps), kind="stable")]
    places, wanted = _places(traces, steps), _places(traces, pairs.rows)
    first, last = (np.searchsorted(places, wanted, side)[:, None] for side in ("left", "right"))
    spread = np.random.default_rng(0).permutation(_PEERS) / _PEERS
    return replace(pairs, peers=steps[first + ((last - first) * spread).astype(np.int64)])


def own_paths(pairs: Labelled, rows: Integers | None = None) -> tuple[BlockPaths, Integers]:
    """Just the paths that hold these pairs, or these steps, and the place of each in them."""
    assert pairs.paths is not None
    rows = pairs.rows if rows is None else rows
    owner = pairs.paths.owner[rows]
    chosen, place = np.unique(owner, return_inverse=True)
    paths = pairs.paths.take(chosen).compacted()
    return paths, paths.starts[place] + rows - pairs.paths.starts[owner]
