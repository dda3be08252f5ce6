"""Blocks as dependency graphs, which the bounds network reads."""

from array import array
from functools import lru_cache
from typing import Any

import numpy as np

from cyclecast.analysis.addresses import follow_addresses
from cyclecast.analysis.dependencies import (
    CONSUMER,
    EDGE_KINDS,
    FIRST_MEMORY_KIND,
    ITERATIONS,
    KIND,
    PRODUCER,
    RETIREMENT_KIND,
    find_edges,
)
from cyclecast.compiled import Scan
from cyclecast.isa.blocks import Blocks, Integers
from cyclecast.isa.instruction import TRAITS, Read, Write
from cyclecast.isa.operands import tabulate_operands
from cyclecast.isa.tabulating import RecordTable
from cyclecast.networks.encoding import Batch
from cyclecast.networks.features import CONTEXT_WORDS, describe_context
from cyclecast.networks.vocabulary import Vocabulary

_DISTANCE_EDGES = np.array([1, 2, 3, 4, 6, 9, 16, 32, 64])
_DISTANCES = 3 * (len(_DISTANCE_EDGES) + 1)
_FAR = int(_DISTANCE_EDGES[-1])
_DISTANCE_CLASS = np.searchsorted(_DISTANCE_EDGES, np.arange(_FAR + 1), side="right")
EDGE_WORDS = EDGE_KINDS * _DISTANCES
_READ, _WRITE = np.divmod(np.arange(EDGE_KINDS), Write.COUNT)
_IS_REGISTER = np.arange(EDGE_KINDS) < FIRST_MEMORY_KIND
IS_DOUBTFUL = np.where(_IS_REGISTER, _READ == Read.DOUBTFUL, np.arange(EDGE_KINDS) == RETIREMENT_KIND)
IS_TRACKED = _IS_REGISTER & (_WRITE == Write.TRACKED)


class GraphEncoding:
    """A batch holds its blocks' instructions end to end, so nothing is padded."""

    RESERVED = ("<unknown>",)
    UNKNOWN = "<unknown>"
    LONGEST = None
    CUTS_BY_LENGTH = False

    @staticmethod
    def words(blocks: Blocks) -> set[str]:
        used = np.unique(blocks.instruction).tolist()
        return {trait for index in used for trait in blocks.instructions[index].traits}

    def __init__(self, blocks: Blocks, vocabulary: Vocabulary) -> None:
        operands = tabulate_operands(blocks)
        addresses = follow_addresses(blocks, operands)
        self.sizes = blocks.lengths
        self._blocks = blocks
        self._traits = _trait_numbers(vocabulary, len(vocabulary))(blocks.instructions).reshape(-1, TRAITS)
        self._context = describe_context(blocks, addresses)
        self._edges = find_edges(blocks, operands, addresses)
        self._edge_counts = self._edges.starts[1:] - self._edges.starts[:-1]

    def fingerprints(self) -> Integers:
        """Equal for blocks that the network cannot tell apart, as when only their registers' names differ."""
        code, found = (self._blocks.starts, self._blocks.instruction), np.empty(len(self.sizes), np.int64)
        records = np.empty(len(self._traits), np.int64)
        _fingerprint(len(self._context), *code, self._traits, self._context, *self._edges, records, found)
        return found

    def batch(self, chosen: Integers) -> Batch:
        lengths = self.sizes[chosen]
        count, edge_count = np.add.reduce(lengths), np.add.reduce(self._edge_counts[chosen])
        bounds = np.zeros((2, len(chosen) + 1), np.int64)
        nodes, edges = np.empty((4, count), np.int64), np.empty((5, edge_count), np.int64)
        code = np.ascontiguousarray(chosen, np.int64), self._blocks.starts, self._blocks.instruction
        _gather(count, *code, *self._edges, _DISTANCE_CLASS, bounds, nodes, edges)
        return {
            "traits": self._traits.take(nodes[0], axis=0),
            "context": self._context.take(nodes[1], axis=0),
            "owner": nodes[2],
            "previous": nodes[3],
            "lengths": lengths.astype(np.float32)[:, None],
            "starts": bounds[0],
            "producer": edges[0],
            "consumer": edges[1],
            "iterations": edges[2],
            "edge_kind": edges[3],
            "edge_word": edges[4],
            "edge_starts": bounds[1],
        }


@lru_cache(maxsize=16)
def _trait_numbers(vocabulary: Vocabulary, _size: int) -> RecordTable:
    """The size is part of the key, because a vocabulary that has grown knows more words."""
    return RecordTable(lambda record: array("i", vocabulary.numbers(record.traits)).tobytes(), np.int32)


@Scan
def _fingerprint(
    starts: Any, instruction: Any, traits: Any, context: Any, edge_starts: Any, rows: Any,
    records: Any, found: Any,
) -> None:  # fmt: skip
    """A hash of 63 bits: among a million different blocks, two share one once in twenty million inputs."""

    def mixed(state: int, value: int) -> int:
        state = (state ^ value) * 0x2545F4914F6CDD1D & 0x7FFFFFFFFFFFFFFF
        return state ^ state >> 31

    for record in range(len(records)):
        state = 1
        for column in range(0, TRAITS, 2):
            state = mixed(state, traits[record, column] << 31 | traits[record, column + 1])
        records[record] = state
    for block in range(len(found)):
        state = 2 * (starts[block + 1] - starts[block])
        for i in range(starts[block], starts[block + 1]):
            words = context[i, 0]
            if context[i, 1] or context[i, 3]:  # a load or a store
                for column in range(1, context.shape[1]):
                    words = words * CONTEXT_WORDS + context[i, column]
            state = mixed(state, records[instruction[i]] ^ words << 16)
        for e in range(edge_starts[block], edge_starts[block + 1]):
            ends = rows[e, PRODUCER] << 24 | rows[e, CONSUMER]
            state = mixed(state, ends << 12 | rows[e, ITERATIONS] << 8 | rows[e, KIND])
        found[block] = state


@Scan
def _gather(
    chosen: Any, starts: Any, instruction: Any, edge_starts: Any, rows: Any, distance_class: Any,
    bounds: Any, nodes: Any, edges: Any,
) -> None:  # fmt: skip
    for order in range(len(chosen)):
        block, base, edge = chosen[order], bounds[0, order], bounds[1, order]
        first, length = starts[block], starts[block + 1] - starts[block]
        for i in range(length):
            nodes[0, base + i], nodes[1, base + i] = instruction[first + i], first + i
            nodes[2, base + i], nodes[3, base + i] = order, base + (i or length) - 1
        for e in range(edge_starts[block], edge_starts[block + 1]):
            producer, consumer = rows[e, PRODUCER], rows[e, CONSUMER]
            iterations, kind = rows[e, ITERATIONS], rows[e, KIND]
            distance = distance_class[max(0, min(consumer - producer + iterations * length, _FAR))]
            edges[0, edge], edges[1, edge], edges[2, edge] = base + producer, base + consumer, iterations
            edges[3, edge], edges[4, edge] = kind, kind * _DISTANCES + distance * 3 + iterations
            edge += 1
        bounds[0, order + 1], bounds[1, order + 1] = base + length, edge
