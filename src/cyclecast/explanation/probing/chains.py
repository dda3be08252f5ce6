"""Dependency chains: their links in order, what carries each, and latencies that add up."""

from collections.abc import Mapping

import numpy as np

from cyclecast.analysis.addresses import PARTIAL
from cyclecast.analysis.dependencies import (
    CONSUMER,
    FIRST_MEMORY_KIND,
    ITERATIONS,
    KIND,
    PRODUCER,
    RETIREMENT_KIND,
)
from cyclecast.explanation.links import Dependency, named_link
from cyclecast.explanation.probing.bodies import Body
from cyclecast.explanation.probing.core import Core
from cyclecast.explanation.probing.prober import Reading, Sketch
from cyclecast.explanation.result import Link
from cyclecast.isa.instruction import NO_REGISTER, Read, Write

UNFORWARDED = FIRST_MEMORY_KIND + PARTIAL
_AGREEMENT = 0.1  # between a chain's length and the sum of latencies that were probed one by one


def slowest_cycle(sketch: Sketch, reading: Reading) -> list[int]:
    """Its edges in order, from the one that enters its first instruction."""
    leaving = {int(sketch.edges[edge, PRODUCER]): int(edge) for edge in np.flatnonzero(reading.critical)}
    edges = sorted(leaving.values(), key=lambda edge: sketch.edges[edge, CONSUMER])[:1]
    while 0 < len(edges) < len(leaving):
        edges.append(leaving[int(sketch.edges[edges[-1], CONSUMER])])
    return edges


def longest_path(body: Body) -> list[int]:
    """The edges of the longest chain within one iteration."""
    ready, cause = [0.0] * len(body.records), {}
    rows = body.sketch.edges.tolist()
    for edge, (row, latency) in enumerate(zip(rows, body.reading.latency.tolist(), strict=True)):
        if not row[ITERATIONS] and ready[row[PRODUCER]] + latency > ready[row[CONSUMER]]:
            ready[row[CONSUMER]], cause[row[CONSUMER]] = ready[row[PRODUCER]] + latency, edge
    node, path = int(np.argmax(ready)), []
    while node in cause:
        path.append(cause[node])
        node = rows[path[-1]][PRODUCER]
    return path[::-1]


def latency_probes(body: Body, edges: list[int]) -> dict[int, Sketch]:
    """By edge, for the instructions that a chain enters and leaves by register."""
    kinds = body.sketch.edges[edges, KIND].tolist()
    return {
        edge: body.plain.feeding_itself(body.sketch.edges[edge, CONSUMER], kind)
        for edge, kind, leaving in zip(edges, kinds, kinds[1:] + kinds[:1], strict=True)
        if max(kind, leaving) < FIRST_MEMORY_KIND
        and not body.records[body.sketch.edges[edge, CONSUMER]].is_branch
    }


def latencies(body: Body, edges: list[int], length: float, probed: Mapping[int, float]) -> list[float]:
    """They add up to `length`.

    Training fixes only the sum around a cycle, so a network may put part of an instruction's latency on the
    next edge. Feeding an instruction its own result undoes that.
    """
    rows, learned = body.sketch.edges[edges].tolist(), body.reading.latency[edges].clip(1e-6).astype(float)
    learned *= length / learned.sum()
    is_probed = np.array([edge in probed for edge in edges])
    own = np.array([probed.get(edge, 0.0) for edge in edges])
    rest = length - own.sum()
    if rest > -_AGREEMENT * length and (rest < _AGREEMENT * length or not is_probed.all()):
        unprobed = learned * ~is_probed
        own += max(rest, 1e-6) * unprobed / max(unprobed.sum(), 1e-12)
        learned = own * length / own.sum()
    for step, row in enumerate(rows):  # no measurement can part a store from the load that follows it
        following = (step + 1) % len(rows)
        is_followed = (
            rows[following][PRODUCER] == row[CONSUMER] and rows[following][KIND] >= FIRST_MEMORY_KIND
        )
        if is_followed and not body.records[row[CONSUMER]].load.size:
            learned[following], learned[step] = learned[following] + learned[step], 0
    return learned.tolist()


def link(core: Core, body: Body, edge: int, cycles: float, is_latency: bool = True) -> Link:
    producer, consumer, iterations, kind, _ = body.sketch.edges[edge].tolist()
    role, record = Read.BASE, body.records[consumer]
    register = NO_REGISTER
    if kind < FIRST_MEMORY_KIND:
        role = kind // Write.COUNT
        written = {number for number, _ in body.writes(producer)}
        register = next((r for r, why in body.reads(consumer) if why == role and r in written), register)
    is_stall = kind in (UNFORWARDED, RETIREMENT_KIND)
    dependency = Dependency(producer, consumer, iterations, cycles, register, role, is_stall)
    return named_link(core.glossary, dependency, record, body.texts, is_latency)
