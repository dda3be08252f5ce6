"""Paths of blocks as straight runs of instructions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.addresses import PARTIAL, follow_addresses
from cyclecast.analysis.paths import FORWARDED, INSTRUCTION, STALLED, STEP, BlockPaths
from cyclecast.isa.blocks import Blocks, Integers, members, offsets
from cyclecast.isa.operands import tabulate_operands


class Joined(NamedTuple):
    """The instructions that some paths execute, end to end."""

    paths: BlockPaths
    blocks: Blocks  # the distinct ones, decoded with their branches
    rows: Integers  # for each executed instruction, its index among those of `blocks`
    step_starts: Integers
    is_taken: NDArray[np.bool_]  # for each step

    @property
    def path_starts(self) -> Integers:
        return self.step_starts[self.paths.starts]

    def by_step(self, amounts: NDArray[np.float64]) -> NDArray[np.float64]:
        return sum_runs(amounts, self.step_starts)

    def placed_events(self) -> tuple[Integers, Integers]:
        """The events that name an instruction, and its index among those executed."""
        events = self.paths.events
        events = events[events[:, INSTRUCTION] < np.diff(self.step_starts)[events[:, STEP]]]
        return events, self.step_starts[events[:, STEP]] + events[:, INSTRUCTION]

    def narrowed(self) -> "Joined":
        """Without the blocks that no step runs, so that work on part of a program takes only its share."""
        used = np.unique(self.paths.block)
        if len(used) == len(self.blocks):
            return self
        paths, blocks = self.paths.compacted(), self.blocks.take(used)
        rows = members(blocks.starts[paths.block], np.diff(self.step_starts))
        return self._replace(paths=paths, blocks=blocks, rows=rows)

    def as_blocks(self) -> Blocks:
        """Each path as one block, whose branches lie inside it."""
        blocks, rows, starts = self.blocks, self.rows, self.path_starts
        columns = {
            name: getattr(blocks, name)[rows]
            for name in ("encoding", "instruction", "displacement", "immediate")
        }
        end = (blocks.end + np.repeat(self.paths.addresses, blocks.lengths))[rows]
        return replace(
            blocks, **columns, end=end, starts=starts, counts=np.diff(starts), faults={}, undecoded={}
        )


def sum_runs(amounts: NDArray[np.float64], starts: Integers) -> NDArray[np.float64]:
    return np.diff(np.append(0, amounts.cumsum())[starts])


def taken_steps(paths: BlockPaths, blocks: Blocks) -> NDArray[np.bool_]:
    """The steps that the next does not follow in memory. A branch that ends its path counts as taken."""
    own = paths.compacted() if len(paths.block) < len(paths.codes) else paths
    ends = own.addresses + np.fromiter(map(len, own.codes), np.int64, len(own.codes))
    is_taken = np.roll(own.addresses[own.block], -1) != ends[own.block]
    is_taken[paths.last_steps] = blocks.end_in_branch[paths.block[paths.last_steps]]
    return is_taken if paths.calls is None else is_taken | paths.calls[paths.block]


def join(paths: BlockPaths, blocks: Blocks) -> Joined:
    firsts = blocks.starts[paths.block]
    lengths = blocks.starts[paths.block + 1] - firsts
    return Joined(paths, blocks, members(firsts, lengths), offsets(lengths), taken_steps(paths, blocks))


def with_forwarding(joined: Joined) -> Joined:
    """For paths that were not traced: narrowed, with the loads that the code shows to read a store."""
    joined = joined.narrowed()
    blocks = joined.as_blocks()
    store, iterations, overlap = follow_addresses(blocks, tabulate_operands(blocks)).source.T
    loads = np.flatnonzero((store >= 0) & (iterations == 0))
    steps = np.searchsorted(joined.step_starts, loads, side="right") - 1
    kinds = np.where(overlap[loads] == PARTIAL, STALLED, FORWARDED)
    events = np.stack((steps, loads - joined.step_starts[steps], kinds, loads - store[loads]), 1)
    return joined._replace(paths=replace(joined.paths, events=events))
