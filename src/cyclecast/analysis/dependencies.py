"""Dependency edges, from producer to consumer, in a block that repeats."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.addresses import OVERLAPS, PARTIAL, Addresses
from cyclecast.compiled import Scan
from cyclecast.isa.blocks import Blocks, Integers
from cyclecast.isa.instruction import REGISTERS, Read, Write
from cyclecast.isa.operands import Operands

PRODUCER, CONSUMER, ITERATIONS, KIND = range(4)
# A register edge's kind is Read × Write.COUNT + Write; a memory edge's is FIRST_MEMORY_KIND + its overlap.
FIRST_MEMORY_KIND = Read.COUNT * Write.COUNT
# A load that cannot be forwarded waits until its store has retired, and so for any such load before that.
RETIREMENT_KIND = FIRST_MEMORY_KIND + OVERLAPS
EDGE_KINDS = RETIREMENT_KIND + 1
MOST_ITERATIONS = 2

_WRITE_ROLES, _TRACKED = Write.COUNT, Write.TRACKED
_NO_WRITERS = np.full((REGISTERS, 3), -1, np.int64)


class Edges(NamedTuple):
    """In the order of their consumers. Instructions are numbered within their block."""

    starts: Integers  # block b has edges starts[b] to starts[b + 1]
    rows: NDArray[np.int32]  # PRODUCER, CONSUMER, ITERATIONS between them, KIND


def find_edges(blocks: Blocks, operands: Operands, addresses: Addresses) -> Edges:
    reads = operands.read_starts[1:] - operands.read_starts[:-1]
    most = 2 * (int(np.add.reduce(reads[blocks.encoding])) + len(blocks.encoding))
    starts, rows = np.zeros(len(blocks) + 1, np.int64), np.empty((most, 4), np.int32)
    scratch = _NO_WRITERS.copy(), np.empty(len(blocks.instruction), np.int64)
    code = blocks.starts, blocks.encoding
    _connect(len(blocks.instruction), *code, *operands, addresses.source, starts, rows, *scratch)
    return Edges(starts, rows[: starts[-1]].copy())


@Scan
def _connect(
    starts: Any, encoding: Any, read_starts: Any, reads: Any, write_starts: Any, writes: Any,
    source: Any, edge_starts: Any, rows: Any, writers: Any, last_stalled: Any,
) -> None:  # fmt: skip
    """`writers` holds each register's last writer, that write's role, and its last TRACKED writer."""

    def add(count: int, producer: int, consumer: int, iterations: int, kind: int) -> int:
        rows[count, PRODUCER], rows[count, CONSUMER] = producer, consumer
        rows[count, ITERATIONS], rows[count, KIND] = iterations, kind
        return count + 1

    def record_writes(i: int) -> None:
        for w in range(write_starts[encoding[i]], write_starts[encoding[i] + 1]):
            register = writes[w, 0]
            if writes[w, 1] == _TRACKED:
                writers[register, 2] = i
            else:
                writers[register, 0], writers[register, 1], writers[register, 2] = i, writes[w, 1], -1

    count = 0
    for block in range(len(starts) - 1):
        first, last, stalled = starts[block], starts[block + 1], -1
        for i in range(first, last):  # the iteration before, which leaves its writes to be found
            record_writes(i)
            last_stalled[i] = stalled = i if source[i, 0] >= 0 and source[i, 2] == PARTIAL else stalled
        for i in range(first, last):
            consumer, previous = i - first, (-1, -1)
            for r in range(read_starts[encoding[i]], read_starts[encoding[i] + 1]):
                register, role = reads[r, 0], reads[r, 1] * _WRITE_ROLES
                writer, tracker = writers[register, 0], writers[register, 2]
                if writer >= first and (writer, role) != previous:  # two flags make one edge
                    previous, kind = (writer, role), role + writers[register, 1]
                    count = add(count, writer - first, consumer, int(writer >= i), kind)
                if tracker >= first:
                    count = add(count, tracker - first, consumer, int(tracker >= i), role + _TRACKED)
            store, iterations, overlap = source[i, 0], source[i, 1], source[i, 2]
            if store >= 0:
                count = add(count, store - first, consumer, iterations, FIRST_MEMORY_KIND + overlap)
                if overlap == PARTIAL and last_stalled[store] >= 0:
                    count = add(count, last_stalled[store] - first, consumer, iterations, RETIREMENT_KIND)
                elif overlap == PARTIAL and iterations < MOST_ITERATIONS:
                    count = add(count, stalled - first, consumer, iterations + 1, RETIREMENT_KIND)
            record_writes(i)
        edge_starts[block + 1] = count
