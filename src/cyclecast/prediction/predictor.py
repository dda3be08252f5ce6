"""Pricing blocks with one network of a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cyclecast.core.card import Network
from cyclecast.core.folder import Model
from cyclecast.errors import CyclecastError
from cyclecast.isa.blocks import Blocks, Integers, decode_blocks, stretches
from cyclecast.isa.instruction import lacking_extensions
from cyclecast.isa.tabulating import record_test
from cyclecast.labels.kinds import IN_CONTEXT, Definition, Quantity
from cyclecast.networks.encoding import ENCODINGS, Batch, Encoding, cut_batches, encoding_named
from cyclecast.networks.graph import GraphEncoding
from cyclecast.networks.runtime import Graph, run_graphs
from cyclecast.networks.vocabulary import Vocabulary
from cyclecast.text import listed

Floats = NDArray[np.float64]

_BATCH_SIZE = 2048  # small enough that a batch's activations stay in the second-level cache
_CHUNK_BYTES = 200_000  # decoded at once, while other cores run the graphs on the chunk before
_UNSEEN_FACTOR = 2.0  # held-out data says little about an instruction that no training block held


@dataclass(frozen=True)
class Costs:
    """One entry for each block. `value`, `low` and `high` are NaN for an unpriced one."""

    value: Floats
    low: Floats  # with `high`, a 90% interval; NaN too for a network that had no held-out data
    high: Floats
    predicted_error: Floats  # the network's own guess at its error, which the interval is scaled by
    instructions: Integers  # the final branch included
    lengths: Integers  # without it
    unpriced: dict[int, str] = field(default_factory=dict)  # block: why
    unseen: dict[int, list[str]] = field(default_factory=dict)  # block: forms that the network never saw
    raised: set[int] = field(default_factory=set)  # blocks whose output was not positive


class _Twins:
    """Within one call, the network runs only on the first of the blocks that look the same to it."""

    def __init__(self) -> None:
        self._firsts: dict[int, int] = {}
        self._copies: list[tuple[Integers, Integers]] = []

    def firsts(self, places: Integers, fingerprints: Integers) -> Integers:
        found = map(self._firsts.setdefault, fingerprints.tolist(), places.tolist())
        firsts = np.fromiter(found, np.int64, len(places))
        self._copies.append((places, firsts))
        return places[firsts == places]

    def fill(self, costs: Costs) -> None:
        for places, firsts in self._copies:
            costs.value[places], costs.predicted_error[places] = (
                costs.value[firsts],
                costs.predicted_error[firsts],
            )


class Predictor:
    """A loaded network. Keep one to price many blocks without loading again."""

    def __init__(
        self, model: Model, quantity: Quantity = "cycles", definition: Definition = "unrolled"
    ) -> None:
        network = model.card.network(quantity, definition)
        if network is None:
            has = listed([f"{n.definition} {n.quantity}" for n in model.card.networks])
            raise CyclecastError(
                f"the {model.card.cpu} model predicts {has}, but not {definition} {quantity}"
            )
        if network.encoding not in ENCODINGS or (network.encoding == "path" and definition != IN_CONTEXT):
            raise model.damaged(f"unknown encoding '{network.encoding}'")
        self.card, self._damaged = model.card, model.damaged
        self.network: Network = network
        self._encoding = encoding_named(network.encoding)
        words = model.words(network)
        if self._encoding.UNKNOWN not in words.words:
            raise model.damaged(f"its vocabulary is not for the encoding '{network.encoding}'")
        self._vocabulary = Vocabulary(words.words, self._encoding.UNKNOWN)
        forms = self._forms = set(words.forms)
        extensions = self.card.extensions
        self._is_unseen = record_test(lambda record: record.form not in forms)
        self._is_lacking = record_test(lambda record: bool(lacking_extensions(record, extensions)))
        self._shortest = np.array([interval.shortest for interval in network.intervals[1:]], np.int64)
        self._spreads = np.array([(interval.low, interval.high) for interval in network.intervals]).T
        weights, graphs = model.weights(network), [model.read(name) for name in network.graphs]
        try:
            self._graphs = [Graph(graph, weights) for graph in graphs]
        except Exception as error:  # ONNX Runtime's exceptions share no other base
            raise model.damaged(f"its graph and weights do not fit: {str(error)[:120]}") from None

    def __call__(self, codes: Sequence[bytes]) -> Costs:
        """Price each byte string as one block."""
        count = len(codes)
        figures, sizes = np.empty((4, count)), np.zeros((2, count), np.int64)
        figures.fill(np.nan)
        costs = Costs(figures[0], figures[1], figures[2], figures[3], sizes[0], sizes[1])
        chunks, twins = _chunks(codes), _Twins()
        jobs = (job for chunk in chunks for job in self._jobs(codes, chunk, costs, twins))
        if len(chunks) == 1:
            for job in jobs:
                job()
        else:
            from cyclecast.prediction.overlap import run_overlapped

            run_overlapped(jobs)
        twins.fill(costs)
        self.finish(costs)
        return costs

    def has_seen(self, code: bytes) -> bool:
        """Whether training held every instruction form of this code."""
        return all(i.form in self._forms for i in decode_blocks([code], self.card.isa).instructions)

    def blank(self, blocks: Blocks, chosen: Integers) -> Costs:
        """An entry for each of these blocks, with its flags but no figures yet."""
        value, low, high, predicted_error = np.full((4, len(chosen)), np.nan)
        costs = Costs(value, low, high, predicted_error, blocks.counts[chosen], blocks.lengths[chosen])
        refusals, unseen = self._refusals(blocks), self._unseen_forms(blocks)
        for entry in np.flatnonzero(np.isin(chosen, [*refusals, *unseen])).tolist():
            if (block := int(chosen[entry])) in refusals:
                costs.unpriced[entry] = refusals[block]
            else:
                costs.unseen[entry] = unseen[block]
        return costs

    def _unseen_forms(self, blocks: Blocks) -> dict[int, list[str]]:
        found = blocks.holding(self._is_unseen(blocks.instructions))
        return {block: list(dict.fromkeys(i.form for i in unseen)) for block, unseen in found.items()}

    def _jobs(
        self, codes: Sequence[bytes], chunk: slice, costs: Costs, twins: _Twins
    ) -> Iterator[Callable[[], None]]:
        """Decode a chunk and note its flags. Each job then prices one batch of it."""
        first = chunk.start
        blocks = decode_blocks(codes[chunk], self.card.isa, with_branch=self.network.definition == "loop")
        lengths, unpriced = blocks.lengths, self._refusals(blocks)
        costs.instructions[chunk], costs.lengths[chunk] = blocks.counts, lengths
        costs.value[chunk] = 0  # which a block that is only a branch keeps
        for block, reason in unpriced.items():
            costs.unpriced[first + block], costs.value[first + block], lengths[block] = reason, np.nan, 0
        for block, forms in self._unseen_forms(blocks).items():
            if block not in unpriced:
                costs.unseen[first + block] = forms
        wanted = lengths.nonzero()[0]
        if len(wanted):
            encoded = self._encoding(blocks, self._vocabulary)
            if len(wanted) > 1:
                wanted = twins.firsts(first + wanted, _fingerprints(encoded, codes[chunk])[wanted]) - first
            for chosen in cut_batches(encoded, wanted, _BATCH_SIZE) if len(wanted) != 1 else [wanted]:
                yield partial(self._run, encoded.batch(chosen), first + chosen, costs)

    def _refusals(self, blocks: Blocks) -> dict[int, str]:
        refusals = dict(blocks.faults)
        if longest := self._encoding.LONGEST:
            for block in np.flatnonzero(blocks.lengths > longest).tolist():
                refusals[block] = f"a {self.network.architecture} model reads at most {longest} instructions"
        if self.card.extensions is not None:
            for block, (first, *_) in blocks.holding(self._is_lacking(blocks.instructions)).items():
                lacking = lacking_extensions(first, self.card.extensions)
                refusals[block] = f"{self.card.cpu} lacks {lacking}, which '{first.form}' needs"
        return refusals

    def _run(self, batch: Batch, places: Integers, costs: Costs) -> None:
        try:
            outputs = run_graphs(self._graphs, batch)
            costs.value[places] = outputs["value"] * self.network.scale
        except KeyError as name:
            raise self._damaged(f"its graphs do not fit together: none gives {name}") from None
        costs.predicted_error[places] = outputs.get("doubt", 1.0)  # its name in saved graphs

    def finish(self, costs: Costs) -> None:
        """Add the intervals."""
        value, predicted_error = (
            costs.value,
            np.fmax(costs.predicted_error, 0),
        )  # it is NaN where the network did not run
        is_raised = (predicted_error == costs.predicted_error) > (value > 0)
        if np.count_nonzero(is_raised):
            value[is_raised] = self.network.least
            costs.raised.update(is_raised.nonzero()[0].tolist())
        if self.network.intervals:
            logs = (
                self._spreads.take(self._shortest.searchsorted(costs.lengths, "right"), axis=1)
                * predicted_error
            )
            if unseen := list(costs.unseen):
                logs[:, unseen] = np.maximum(np.abs(logs[:, unseen]), np.log(_UNSEEN_FACTOR)) * [[-1], [1]]
            np.multiply(value, np.exp(np.maximum(logs[0], -10.0)), out=costs.low)
            np.multiply(value, np.exp(np.minimum(logs[1], 10.0)), out=costs.high)


def _fingerprints(encoded: Encoding, codes: Sequence[bytes]) -> Integers:
    if isinstance(encoded, GraphEncoding):
        return encoded.fingerprints()
    return np.fromiter(map(hash, codes), np.int64, len(codes))


def _chunks(codes: Sequence[bytes]) -> list[slice]:
    if sum(map(len, codes)) <= _CHUNK_BYTES:
        return [slice(0, len(codes))]
    filled = np.cumsum(np.fromiter(map(len, codes), np.int64, len(codes))) // _CHUNK_BYTES
    return stretches(filled)
