"""Blocks in the order in which they run, with what happened to their instructions on the way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cyclecast.isa.blocks import Integers, members, offsets

STEP, INSTRUCTION, KIND, AMOUNT = range(4)  # an event's columns; INSTRUCTION counts within the step's block

# Plain integers, because compiled scans use them. A miss's amount is how many cache levels it missed.
(
    MISPREDICTED,  # the branch that led here was, so this instruction was fetched late
    FETCH_MISS,
    LOAD_MISS,
    STORE_MISS,
    STREAM_LOAD,  # a miss that follows a pattern, which a prefetcher can run ahead of
    STREAM_STORE,
    STRIDED_LOAD,  # likewise, but the pattern leaps from page to page
    STRIDED_STORE,
    PAGE_MISS,  # in the translation buffers
    SPLIT,  # the access straddles two cache lines
    FORWARDED,  # it loads what the instruction this many before it stored
    STALLED,  # likewise, but that store holds only some of the bytes
) = range(12)
EVENT_NAMES = (
    *("mispredicted", "fetch-miss", "load-miss", "store-miss", "stream-load", "stream-store"),
    *("strided-load", "strided-store", "page-miss", "split", "forwarded", "stalled"),
)


@dataclass(frozen=True)
class BlockPaths:
    """Paths, end to end. A step is one execution of a block, and its context is the steps before it."""

    codes: list[bytes]  # each distinct block, with its final branch
    addresses: Integers  # of each
    block: Integers  # for each step, an index into `codes`
    starts: Integers  # path p holds steps starts[p] to starts[p + 1]
    events: Integers = field(default_factory=lambda: np.zeros((0, 4), np.int64))  # in the order of steps
    is_traced: bool = True  # if not, it has no events, and only the code says what each load reads
    calls: NDArray[np.bool_] | None = None  # the blocks that jump away even where the next step follows them

    @classmethod
    def of(cls, paths: Iterable[Sequence[tuple[int, bytes]]]) -> "BlockPaths":
        """From each step's address and code."""
        numbers: dict[tuple[int, bytes], int] = {}
        steps, lengths = [], []
        for path in paths:
            steps += [numbers.setdefault(step, len(numbers)) for step in path]
            lengths.append(len(path))
        addresses = np.array([address for address, _ in numbers], np.int64)
        codes = [code for _, code in numbers]
        return cls(codes, addresses, np.array(steps, np.int64), offsets(np.array(lengths, np.int64)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def lengths(self) -> Integers:
        return np.diff(self.starts)

    @cached_property
    def owner(self) -> Integers:
        """For each step, its path."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def last_steps(self) -> Integers:
        return self.starts[1:] - 1

    @cached_property
    def _event_starts(self) -> Integers:
        return offsets(np.bincount(self.events[:, STEP], minlength=len(self.block)))

    def cut(self, firsts: Integers, lengths: Integers) -> "BlockPaths":
        """These runs of steps as paths of their own. They may overlap."""
        steps = members(firsts, lengths)
        first_events = self._event_starts[steps]
        counts = self._event_starts[steps + 1] - first_events
        events = self.events[members(first_events, counts)]
        events[:, STEP] = np.repeat(np.arange(len(steps)), counts)
        return replace(self, block=self.block[steps], starts=offsets(lengths), events=events)

    def take(self, chosen: Integers) -> "BlockPaths":
        return self.cut(self.starts[chosen], self.lengths[chosen])

    def contexts(self, steps: Integers, size: int) -> "BlockPaths":
        """For each of these steps, a path that ends in it and has up to `size` steps before it."""
        firsts = np.maximum(steps - size, self.starts[self.owner[steps]])
        return self.cut(firsts, steps + 1 - firsts)

    def compacted(self) -> "BlockPaths":
        """Without the blocks that no step runs."""
        used, block = np.unique(self.block, return_inverse=True)
        codes, calls = (
            [self.codes[i] for i in used.tolist()],
            None if self.calls is None else self.calls[used],
        )
        return replace(self, codes=codes, addresses=self.addresses[used], block=block, calls=calls)

    def without_events(self) -> "BlockPaths":
        return replace(self, events=self.events[:0])
