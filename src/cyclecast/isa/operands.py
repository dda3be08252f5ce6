"""The registers that each distinct encoding reads and writes, as arrays for compiled scans."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.compiled import Scan
from cyclecast.isa.blocks import Blocks, Integers
from cyclecast.isa.instruction import FIRST_SLOT
from cyclecast.isa.tabulating import RecordTable

_counts = RecordTable(lambda record: bytes((len(record.reads), len(record.writes))), np.uint8)
_pairs = RecordTable(lambda record: bytes(chain(*record.reads, *record.writes)), np.uint8)


class Operands(NamedTuple):
    read_starts: Integers  # encoding k has reads read_starts[k] to read_starts[k + 1]
    reads: NDArray[np.int16]  # rows of (register, Read)
    write_starts: Integers
    writes: NDArray[np.int16]  # rows of (register, Write)


def tabulate_operands(blocks: Blocks) -> Operands:
    counts, pairs = _counts(blocks.instructions), _pairs(blocks.instructions)
    firsts, starts = np.empty(len(counts) // 2, np.int64), np.zeros((2, len(blocks.record) + 1), np.int64)
    read_count, write_count = _place(len(blocks.record), blocks.record, counts, firsts, starts)
    rows = np.empty((read_count + write_count, 2), np.int16)
    _fill(len(blocks.record), blocks.record, blocks.registers, pairs, firsts, starts, rows)
    return Operands(starts[0], rows[:read_count], starts[1], rows[read_count:])


@Scan
def _place(record: Any, counts: Any, firsts: Any, starts: Any) -> tuple[int, int]:
    """Where each record's pairs start, and each encoding's reads and writes."""
    first = reads = writes = 0
    for index in range(len(firsts)):
        firsts[index] = first
        first += 2 * (counts[2 * index] + counts[2 * index + 1])
    for kind in range(len(record)):
        reads, writes = reads + counts[2 * record[kind]], writes + counts[2 * record[kind] + 1]
        starts[0, kind + 1], starts[1, kind + 1] = reads, writes
    return reads, writes


@Scan
def _fill(record: Any, registers: Any, pairs: Any, firsts: Any, starts: Any, rows: Any) -> None:
    for kind in range(len(record)):
        at = firsts[record[kind]]
        for side in range(2):
            before = side * starts[0, len(record)]
            for row in range(before + starts[side, kind], before + starts[side, kind + 1]):
                number = pairs[at]
                rows[row, 0] = number if number < FIRST_SLOT else registers[kind, number - FIRST_SLOT]
                rows[row, 1] = pairs[at + 1]
                at += 2
