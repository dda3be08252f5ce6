"""What the path network learns from: paths, and sums over their steps whose cycles are known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.joined import join, with_forwarding
from cyclecast.analysis.paths import BlockPaths
from cyclecast.isa.blocks import Integers, decode_blocks, offsets, stretches
from cyclecast.labels.labelled import Labelled
from cyclecast.labels.traces import SAMPLED, Traces
from cyclecast.networks.encoding import Batch
from cyclecast.networks.path import encode_paths
from cyclecast.networks.vocabulary import Vocabulary

Floats = NDArray[np.float64]

_LESSON_INSTRUCTIONS = 50_000
_REPEATED_INSTRUCTIONS = 80
_NEIGHBOURHOOD_BITS = 8
# The weight of single steps, blocks, neighbourhoods and the whole. Timer samples skid into the next block.
_LEVELS = {True: (0, 0.25, 0.5, 0.25), False: (0.4, 0.25, 0.2, 0.15)}
_SLACK = 0.05  # cycles an instruction, added to both sides so that a label near zero does not dominate


class PathBatch(NamedTuple):
    batch: Batch
    steps: Integers  # with `sums`: which step counts towards which sum
    sums: Integers
    wanted: Floats  # for each sum
    slack: Floats
    weight: Floats

    def loss(self, cycles: Floats) -> tuple[float, Floats]:
        """The weighted |log error| of the sums, given each step's cycles, and its gradient."""
        got = np.bincount(self.sums, cycles[self.steps], len(self.wanted)).clip(0) + self.slack
        error = np.log(got / (self.wanted + self.slack))
        slope = self.weight * np.clip(error / 0.02, -1, 1) / got
        gradient = np.bincount(self.steps, slope[self.sums], len(cycles))
        return float(self.weight @ np.abs(error)), gradient.astype(np.float64)


def trace_batches(traces: Traces, vocabulary: Vocabulary) -> Iterator[PathBatch]:
    """One for each run, or several for a long one."""
    sizes = decode_blocks(traces.paths.codes, traces.isa, with_branch=True).lengths
    before = offsets(sizes[traces.paths.block])[traces.paths.starts[:-1]]
    is_new = np.append(
        True, (traces.programs[1:] != traces.programs[:-1]) | (traces.builds[1:] != traces.builds[:-1])
    )
    filled = (before - np.maximum.accumulate(before * is_new)) // (2 * _LESSON_INSTRUCTIONS)
    for chosen in np.split(np.arange(len(traces)), np.flatnonzero(is_new[1:] | (np.diff(filled) != 0)) + 1):
        run = traces.take(chosen)
        paths = run.paths.compacted()
        joined = join(paths, decode_blocks(paths.codes, traces.isa, with_branch=True))
        lengths = np.diff(joined.step_starts)
        if not len(steps := np.flatnonzero(~np.isnan(run.cycles) & (lengths > 0))):
            continue
        block, parts, count = paths.block[steps], [], 0
        keys = steps, block, paths.addresses[block] >> _NEIGHBOURHOOD_BITS, np.zeros_like(steps)
        for key, share in zip(keys, _LEVELS[traces.method == SAMPLED], strict=True):
            if share:
                sums = np.unique(key, return_inverse=True)[1]
                wanted, slack = (
                    np.bincount(sums, run.cycles[steps]),
                    _SLACK * np.bincount(sums, lengths[steps]),
                )
                weight = (wanted + slack) ** 0.75
                parts.append((steps, count + sums, wanted, slack, share * weight / weight.sum()))
                count += len(wanted)
        yield PathBatch(encode_paths(joined, vocabulary), *map(np.concatenate, zip(*parts, strict=True)))


def block_batches(labelled: Labelled, vocabulary: Vocabulary) -> Iterator[PathBatch]:
    """Labels of blocks on their own, each as a path of copies whose second half is timed.

    Programs' hot code holds few of a CPU's instructions, and these teach the rest.
    """
    labelled = labelled.take(np.random.default_rng(0).permutation(len(labelled)))
    decoded = labelled.decoded()
    codes, lengths = decoded.bodies(), decoded.lengths
    usable = np.flatnonzero(lengths)
    halves = np.maximum(2, _REPEATED_INSTRUCTIONS // 2 // lengths.clip(1))
    filled = np.cumsum((2 * halves * lengths)[usable]) // _LESSON_INSTRUCTIONS
    for chosen in (usable[part] for part in stretches(filled)):
        half, order = halves[chosen], np.arange(len(chosen))
        paths = BlockPaths(
            [codes[i] for i in chosen.tolist()], 0 * order, np.repeat(order, 2 * half), offsets(2 * half)
        )
        joined = with_forwarding(join(paths, decode_blocks(paths.codes, labelled.isa, with_branch=True)))
        steps = np.flatnonzero(np.arange(len(paths.block)) >= (paths.starts[:-1] + half)[paths.block])
        weight = (lengths[chosen] / 8).clip(1, 4)
        batch = encode_paths(joined, vocabulary, is_unrolled=labelled.definition == "unrolled")
        yield PathBatch(
            batch,
            steps,
            paths.block[steps],
            labelled.values[chosen] * half,
            0.01 * half,
            weight / weight.sum(),
        )
