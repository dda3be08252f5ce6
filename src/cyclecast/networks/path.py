"""Paths as the path network and its timeline read them.

The network sees each node once: an instruction with its events. Only the timeline sees every execution.
"""

from itertools import chain

import numpy as np

from cyclecast.analysis.joined import Joined
from cyclecast.analysis.paths import AMOUNT, EVENT_NAMES, FORWARDED, KIND, LOAD_MISS, MISPREDICTED, STALLED
from cyclecast.isa.blocks import Integers
from cyclecast.isa.instruction import TRAITS
from cyclecast.isa.operands import tabulate_operands
from cyclecast.networks.encoding import Batch
from cyclecast.networks.graph import GraphEncoding
from cyclecast.networks.vocabulary import Vocabulary

# A node's marks: one for each kind and amount of event, and then these three.
AMOUNTS = 4
TAKEN, UNROLLED, SHADOWED, MARKS = range(len(EVENT_NAMES) * AMOUNTS, len(EVENT_NAMES) * AMOUNTS + 4)
_SHADOW = 40  # instructions after a misprediction, whose misses the wrong path may have started
_CONSTANT_EDGES = np.array([-128, -1, 0, 1, 2, 4, 9, 17, 33, 128, 2**15])
CONSTANTS = 2 * (len(_CONSTANT_EDGES) + 2)


class PathEncoding:
    """Its words are the graph's."""

    RESERVED, UNKNOWN, LONGEST = GraphEncoding.RESERVED, GraphEncoding.UNKNOWN, None
    words = staticmethod(GraphEncoding.words)


def encode_paths(joined: Joined, vocabulary: Vocabulary, is_unrolled: bool = False) -> Batch:
    """`is_unrolled` says that each path is copies of one block, laid end to end as they were measured."""
    blocks, rows = joined.blocks, joined.rows
    marks, forwarded = _marks(joined)
    if is_unrolled:
        marks = marks & ~(1 << TAKEN) | 1 << UNROLLED
    plain = 1 << UNROLLED if is_unrolled else 0
    marked = np.flatnonzero(marks != plain)
    signatures, signature = np.unique(marks[marked], return_inverse=True)
    keys, place = np.unique(signature * len(blocks.instruction) + rows[marked], return_inverse=True)
    is_plain = np.zeros(len(blocks.instruction), bool)
    is_plain[rows[marks == plain]] = True
    node = (np.cumsum(is_plain) - 1).astype(np.int32)[rows]
    node[marked] = is_plain.sum() + place
    row = np.append(np.flatnonzero(is_plain), keys % len(is_plain))
    signature = np.append(np.zeros(is_plain.sum(), np.int64), 1 + keys // len(is_plain))
    signatures = np.append(plain, signatures)

    is_first = np.zeros(len(is_plain) + 1, bool)
    is_first[blocks.starts] = True
    own, before = blocks.instruction[row], np.where(is_first[row], -1, blocks.instruction[row - 1])
    records, record = np.unique(np.concatenate(([-1], own, before)), return_inverse=True)
    described = [blocks.instructions[index] for index in records[1:].tolist()]
    traits = [0] * TRAITS + vocabulary.numbers(chain.from_iterable(i.traits for i in described))
    record, previous = record[1:].reshape(2, -1)
    has_immediate = np.array([False, *(i.has_immediate for i in described)])[record]
    constant = (np.searchsorted(_CONSTANT_EDGES, blocks.immediate[row], side="right") + 1) * has_immediate
    return {
        "traits": np.array(traits, np.int32).reshape(-1, TRAITS),
        "loads": np.array([0, *(i.load.size > 0 for i in described)], np.float32)[:, None],
        "marks": (signatures[:, None] >> np.arange(MARKS) & 1).astype(np.float32),
        "record": record,
        "previous": previous,
        "signature": signature,
        "constant": 2 * constant + (blocks.displacement[row] != 0),
        "encoding": blocks.encoding[row],
        "is_redirected": (signatures >> MISPREDICTED * AMOUNTS & (1 << AMOUNTS) - 1 > 0)[signature],
        "node": node,
        "forwarded": forwarded,
        "step_starts": joined.step_starts,
        "starts": joined.path_starts,
        **tabulate_operands(blocks)._asdict(),
    }


def _marks(joined: Joined) -> tuple[Integers, np.ndarray]:
    """For each executed instruction, its marks as bits, and how far back the store is that it loads."""
    marks, forwarded = np.zeros(len(joined.rows), np.int64), np.zeros(len(joined.rows), np.int32)
    marks[joined.step_starts[1:][joined.is_taken & (np.diff(joined.step_starts) > 0)] - 1] = 1 << TAKEN
    events, places = joined.placed_events()
    amounts = events[:, AMOUNT].clip(1, AMOUNTS)
    loads = np.flatnonzero((events[:, KIND] == FORWARDED) | (events[:, KIND] == STALLED))
    forwarded[places[loads]] = events[loads, AMOUNT]
    amounts[loads] = _forwarding_class(joined, places[loads], events[loads, AMOUNT])
    np.bitwise_or.at(marks, places, 1 << events[:, KIND] * AMOUNTS + amounts - 1)
    redirects, misses = places[events[:, KIND] == MISPREDICTED], places[events[:, KIND] == LOAD_MISS]
    is_shadowed = np.searchsorted(redirects, misses, side="right") > np.searchsorted(
        redirects, misses - _SHADOW
    )
    marks[misses[is_shadowed]] |= 1 << SHADOWED
    return marks, forwarded


def _forwarding_class(joined: Joined, loads: Integers, distances: Integers) -> Integers:
    """1 through the store's own operand, which some cores rename; 2 from nearby; then from ever further."""
    blocks = joined.blocks
    accesses = np.array([(*i.load[:3], *i.store[:3]) for i in blocks.instructions], np.int64).reshape(
        -1, 2, 3
    )

    def operand(places: Integers, side: int) -> Integers:
        rows = joined.rows[places]
        access = accesses[blocks.instruction[rows], side]
        return np.column_stack((access[:, 0], blocks.filled(access[:, 1:], blocks.encoding[rows, None])))

    is_same = (operand(loads, 0) == operand(np.maximum(loads - distances, 0), 1)).all(1)
    return np.where(is_same, 1 + 2 * (distances > 64), 2 + 2 * (distances > 64))
