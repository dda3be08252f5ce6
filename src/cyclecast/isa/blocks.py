"""Many blocks, decoded into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.compiled import Scan
from cyclecast.isa import backend
from cyclecast.isa.instruction import FIRST_SLOT, Instruction, with_registers
from cyclecast.isa.tabulating import record_test

MAX_BLOCK_INSTRUCTIONS = 100_000

Integers = NDArray[np.int64]

# What is known of an encoding: where its bytes first occur, its constants, and the index of its record.
START, STOP, DISPLACEMENT, IMMEDIATE, RECORD = range(5)
ENCODING_FACTS = 5

_UNDECODED, _TOO_LONG, _INNER_BRANCH = 1, 2, 3
_FAULTS = {
    _TOO_LONG: f"longer than the limit of {MAX_BLOCK_INSTRUCTIONS:,} instructions",
    _INNER_BRANCH: "a branch comes before its end, so it is not one block",
}
is_branch = record_test(lambda record: record.is_branch)


class Decoded(NamedTuple):
    """What an instruction set's `decode` returns."""

    data: bytes  # the blocks, end to end
    instructions: list[Instruction]  # each distinct record
    facts: Integers  # ENCODING_FACTS for each distinct encoding
    registers: NDArray[np.uint8]  # and what fills its record's SLOTS
    sequence: Integers  # every instruction of every block, as an index into `facts`
    counts: Integers  # instructions in each block
    undecoded: dict[int, int]  # block: the offset at which decoding stopped


def offsets(counts: NDArray[np.integer]) -> Integers:
    """Where each run starts, and the last one ends, when runs of these lengths lie end to end."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, out=starts[1:], dtype=np.int64)
    return starts


def stretches(keys: NDArray[np.integer]) -> list[slice]:
    """The runs of equal keys, such as running sizes divided by the size of a batch."""
    if not len(keys):
        return []
    edges = [0, *((keys[1:] != keys[:-1]).nonzero()[0] + 1).tolist(), len(keys)]
    return list(map(slice, edges, edges[1:]))


def members(firsts: Integers, counts: Integers) -> Integers:
    """The indices of all these runs, end to end."""
    starts = offsets(counts)
    return np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], counts)


@dataclass
class Blocks:
    """The bodies of blocks, end to end. A body normally lacks the final branch, and is empty on a fault."""

    isa: str
    data: bytes
    spans: Integers  # for each distinct encoding, its START and STOP in `data`
    instructions: list[Instruction]  # each distinct one
    record: Integers  # for each encoding, an index into `instructions`
    registers: NDArray[np.uint8]  # for each encoding, what fills its record's slots
    encoding: Integers  # for each instruction of each body, an index into `spans` and `encodings`
    instruction: Integers  # and one into `instructions`
    displacement: Integers
    immediate: Integers
    end: Integers  # the offset of its end from the block's first byte
    starts: Integers  # block b holds instructions starts[b] to starts[b + 1]
    counts: Integers  # instructions in each block, the final branch included
    faults: dict[int, str]  # block: why its bytes are not one block
    undecoded: dict[int, int]  # the blocks whose fault is that they do not decode, and the offset

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def encodings(self) -> list[bytes]:
        return list(map(self.data.__getitem__, starmap(slice, self.spans.tolist())))

    @property
    def lengths(self) -> Integers:
        return self.starts[1:] - self.starts[:-1]

    def lengths_of(self, chosen: Integers) -> Integers:
        """In time that follows the chosen blocks, however many others there are."""
        return self.starts[1:].take(chosen) - self.starts.take(chosen)

    @property
    def end_in_branch(self) -> NDArray[np.bool_]:
        found = np.zeros(len(self.counts), bool)
        _mark_ends(len(found), self.starts, self.instruction, is_branch(self.instructions), found)
        return found

    def filled(self, numbers: Integers, encodings: Integers) -> Integers:
        """Register numbers from the records of these encodings, with each slot filled."""
        return np.where(
            numbers < FIRST_SLOT, numbers, self.registers[encodings, np.maximum(numbers - FIRST_SLOT, 0)]
        )

    def described(self, row: int) -> Instruction:
        """The record of one of the bodies' instructions, with its slots filled."""
        slots = dict(enumerate(self.registers[self.encoding[row]].tolist(), FIRST_SLOT))
        return with_registers(self.instructions[self.instruction[row]], slots)

    def pieces(self, block: int) -> list[bytes]:
        """The bytes of each instruction in a block's body."""
        return [
            self.encodings[index]
            for index in self.encoding[self.starts[block] : self.starts[block + 1]].tolist()
        ]

    def bodies(self) -> list[bytes]:
        return [b"".join(self.pieces(block)) for block in range(len(self))]

    def take(self, chosen: Integers) -> "Blocks":
        """These blocks with only their own encodings and records, and without the reasons for faults."""
        lengths = self.lengths_of(chosen)
        rows = members(self.starts[chosen], lengths)
        kinds, encoding = np.unique(self.encoding[rows], return_inverse=True)
        records, record = np.unique(self.record[kinds], return_inverse=True)
        return replace(
            self,
            spans=self.spans[kinds],
            instructions=[self.instructions[index] for index in records.tolist()],
            record=record,
            registers=self.registers[kinds],
            encoding=encoding,
            instruction=record[encoding],
            displacement=self.displacement[rows],
            immediate=self.immediate[rows],
            end=self.end[rows],
            starts=offsets(lengths),
            counts=self.counts[chosen],
            faults={},
            undecoded={},
        )

    def holding(self, wanted: Sequence[bool] | NDArray[np.bool_]) -> dict[int, list[Instruction]]:
        """For each block that has any, the distinct instructions marked in `wanted`."""
        found: dict[int, list[Instruction]] = {}
        if np.count_nonzero(wanted):
            places = np.flatnonzero(np.array(wanted)[self.instruction])
            owners = np.searchsorted(self.starts, places, side="right") - 1
            for block, index in dict.fromkeys(
                zip(owners.tolist(), self.instruction[places].tolist(), strict=True)
            ):
                found.setdefault(block, []).append(self.instructions[index])
        return found


def first_twins(blocks: Blocks, lengths: Integers) -> Integers:
    """For each block, the first with as many instructions of which the first `lengths` are the same."""
    firsts, hashed = np.empty(len(lengths), np.int64), np.zeros(2 << len(lengths).bit_length(), np.int32)
    _find_twins(len(blocks.encoding), blocks.starts, lengths, blocks.encoding, hashed, firsts)
    return firsts


@Scan
def _find_twins(starts: Any, lengths: Any, encoding: Any, hashed: Any, firsts: Any) -> None:
    """`hashed` counts blocks from 1, and 0 is empty."""
    for block in range(len(lengths)):
        start, length, size = starts[block], lengths[block], starts[block + 1] - starts[block]
        slot = size
        for i in range(length):
            slot = (slot + encoding[start + i]) * 0x4F6CDD1D & 0x7FFFFFFFFFFFFFFF
            slot ^= slot >> 29
        while True:
            slot = (slot + 1) & (len(hashed) - 1)
            hashed[slot] = hashed[slot] or block + 1
            other, same = hashed[slot] - 1, 0
            if lengths[other] == length and starts[other + 1] - starts[other] == size:
                while same < length and encoding[starts[other] + same] == encoding[start + same]:
                    same += 1
                if same == length:
                    firsts[block] = other
                    break


def decode_blocks(codes: Sequence[bytes], isa: str, with_branch: bool = False) -> Blocks:
    """`with_branch` keeps each final branch in its body, as the loop definition calls for."""
    decoded: Decoded = backend(isa, "decode").decode(codes)
    data, instructions, facts, registers, sequence, counts, undecoded = decoded
    fault = np.zeros(len(counts), np.int8)
    if undecoded:
        fault[list(undecoded)] = _UNDECODED
    starts, columns = np.zeros(len(counts) + 1, np.int64), np.empty((5, len(sequence)), np.int64)
    branches = is_branch(instructions)
    _keep_bodies(len(sequence), facts, branches, sequence, counts, with_branch, fault, starts, columns)
    faults = {
        block: _FAULTS.get(fault.item(block))
        or f"the bytes at offset {undecoded[block]} are not a whole {isa} instruction"
        for block in fault.nonzero()[0].tolist()
    }
    kept = columns[:, : starts.item(-1)]
    encoding, instruction, displacement, immediate, end = kept[0], kept[1], kept[2], kept[3], kept[4]
    return Blocks(
        isa,
        data,
        facts[:, : STOP + 1],
        instructions,
        facts[:, RECORD].copy(),
        registers,
        encoding,
        instruction,
        displacement,
        immediate,
        end,
        starts,
        counts,
        faults,
        undecoded,
    )


@Scan
def _mark_ends(starts: Any, instruction: Any, branches: Any, found: Any) -> None:
    for block in range(len(found)):
        found[block] = starts[block] < starts[block + 1] and branches[instruction[starts[block + 1] - 1]]


@Scan
def _keep_bodies(
    facts: Any, branches: Any, sequence: Any, counts: Any, with_branch: bool,
    fault: Any, starts: Any, columns: Any,
) -> None:  # fmt: skip
    last = 0
    for block in range(len(counts)):
        first, last, kept, end = last, last + counts[block], starts[block], 0
        if not fault[block] and last - first > MAX_BLOCK_INSTRUCTIONS:
            fault[block] = _TOO_LONG
        for i in range(first, first if fault[block] else last):
            kind = sequence[i]
            record = facts[kind, RECORD]
            if branches[record]:
                if i + 1 < last:
                    fault[block] = _INNER_BRANCH
                if not with_branch:
                    break
            end += facts[kind, STOP] - facts[kind, START]
            columns[0, kept], columns[1, kept], columns[4, kept] = kind, record, end
            columns[2, kept], columns[3, kept] = facts[kind, DISPLACEMENT], facts[kind, IMMEDIATE]
            kept += 1
        starts[block + 1] = starts[block] if fault[block] else kept
