"""Asking a bounds network what a block would cost with some instructions or dependencies taken away."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.dependencies import CONSUMER, EDGE_KINDS, PRODUCER
from cyclecast.core.card import Network
from cyclecast.core.folder import Model
from cyclecast.isa.blocks import Blocks, Integers, offsets, stretches
from cyclecast.networks.encoding import Batch
from cyclecast.networks.graph import EDGE_WORDS, GraphEncoding
from cyclecast.networks.runtime import Graph, run_graphs
from cyclecast.networks.vocabulary import Vocabulary

Floats = NDArray[np.floating]

_EDGE_COLUMNS = ("producer", "consumer", "iterations", "edge_kind", "edge_word")
_TO_ITSELF = 4  # the class of distance of an edge from an instruction to its next copy
_BATCH_INSTRUCTIONS = 2048


class Sketch(NamedTuple):
    """A block as the network sees it. Unlike machine code, it can lose a dependency and stay the same."""

    traits: Integers
    context: Integers
    edges: Integers  # rows of _EDGE_COLUMNS

    def with_edges(self, kept: NDArray[np.bool_]) -> "Sketch":
        return self._replace(edges=self.edges[kept])

    def independent(self, chosen: Sequence[int]) -> "Sketch":
        """These instructions alone, with nothing to wait for."""
        return Sketch(self.traits[chosen, :], self.context[chosen, :], self.edges[:0])

    def feeding_itself(self, instruction: int, kind: int) -> "Sketch":
        """One instruction whose result is its next input, which is how a latency is measured."""
        edge = 0, 0, 1, kind, kind * (EDGE_WORDS // EDGE_KINDS) + _TO_ITSELF
        return self.independent([instruction])._replace(edges=np.array([edge]))


class Reading(NamedTuple):
    cycles: float
    chain: float  # the cycles of the slowest chain, were nothing else in its way
    busy: float  # the cycles of the busiest resources, likewise
    latency: Floats  # of each edge, in the network's own unit
    critical: Floats  # each edge's weight in that chain: 1 / the iterations that it spans, or 0
    load: Floats  # each instruction's part in the busiest resources, in no unit


class Prober:
    def __init__(self, model: Model, network: Network) -> None:
        self._scale = network.scale
        self._vocabulary = Vocabulary(model.words(network).words, GraphEncoding.UNKNOWN)
        weights = model.weights(network)
        self._graphs = [Graph(model.read(name), weights) for name in network.graphs]

    def sketches(self, blocks: Blocks) -> list[Sketch]:
        batch = GraphEncoding(blocks, self._vocabulary).batch(np.arange(len(blocks)))
        edges = np.stack([batch[name] for name in _EDGE_COLUMNS], 1)
        edges[:, [PRODUCER, CONSUMER]] -= batch["starts"][batch["owner"][batch["consumer"]], None]
        return [
            Sketch(batch["traits"][rows], batch["context"][rows], edges[links])
            for rows, links in _slices(batch)
        ]

    def __call__(self, sketches: Sequence[Sketch]) -> list[Reading]:
        keys = [(s.traits.tobytes(), s.context.tobytes(), s.edges.tobytes()) for s in sketches]
        distinct = list(dict(zip(keys, sketches, strict=True)).values())
        filled = np.cumsum([len(sketch.traits) for sketch in distinct]) // _BATCH_INSTRUCTIONS
        readings = (each for part in stretches(filled) for each in self._read(distinct[part]))
        by_key = dict(zip(dict.fromkeys(keys), readings, strict=True))
        return [by_key[key] for key in keys]

    def _read(self, sketches: Sequence[Sketch]) -> list[Reading]:
        found = run_graphs(self._graphs, _batch(sketches))
        pressure = found["pressure"]
        idle = self._graphs[1](found | {"pressure": np.zeros_like(pressure)})
        chain = np.where(found["bounds"][:, 0] > 0.01, idle["value"], 0) * self._scale
        unchained = self._graphs[1](
            found | {name: np.zeros_like(found[name]) for name in ("critical", "timing")}
        )
        figures = np.stack(
            (found["value"] * self._scale, chain, unchained["value"] * self._scale), 1
        ).tolist()
        closeness = (pressure / np.maximum(pressure.max(1, keepdims=True), 1e-9)) ** 6
        load = (found["use"] * closeness[found["owner"]]).sum(1)
        return [
            Reading(cycles, chained, busy, found["latency"][links], found["critical"][links], load[rows])
            for (cycles, chained, busy), (rows, links) in zip(figures, _slices(found), strict=True)
        ]


def _slices(batch: Batch) -> list[tuple[slice, slice]]:
    """Each block's instructions and edges."""
    spans = zip(pairwise(batch["starts"].tolist()), pairwise(batch["edge_starts"].tolist()), strict=True)
    return [(slice(*rows), slice(*links)) for rows, links in spans]


def _batch(sketches: Sequence[Sketch]) -> Batch:
    traits, context, edges = (np.concatenate(parts) for parts in zip(*sketches, strict=True))
    lengths, edge_counts = np.array([(len(sketch.traits), len(sketch.edges)) for sketch in sketches]).T
    starts = offsets(lengths)
    edges[:, [PRODUCER, CONSUMER]] += np.repeat(starts[:-1], edge_counts)[:, None]
    previous = np.arange(-1, starts[-1] - 1)
    previous[starts[:-1]] = starts[1:] - 1
    return {
        "traits": traits,
        "context": context,
        "owner": np.repeat(np.arange(len(sketches)), lengths),
        "previous": previous,
        "lengths": lengths.astype(np.float32)[:, None],
        "starts": starts,
        "edge_starts": offsets(edge_counts),
        **dict(zip(_EDGE_COLUMNS, np.ascontiguousarray(edges.T), strict=True)),
    }
