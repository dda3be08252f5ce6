"""Choosing the code that decides how often a loop runs. The instruction set's module does the arithmetic."""

from collections.abc import Iterator
from itertools import islice

from cyclecast.analysis.blocks import Graph
from cyclecast.analysis.loops import Nest
from cyclecast.analysis.program import Loop
from cyclecast.inputs.image import Image
from cyclecast.isa import backend
from cyclecast.isa.control import Step

_MOST_BLOCKS = 300  # looked at in one loop, and again ahead of it


def add_trip_counts(isa: str, image: Image, graph: Graph, nest: Nest) -> None:
    codes = [(block.address, block.code) for block in graph.blocks]
    counter = backend(isa, "trip_counts").TripCounter(codes, graph.entry, image.read)
    for index, loop in enumerate(nest.loops):
        if len(loop.blocks) > _MOST_BLOCKS:
            continue
        members = set(loop.blocks)
        test = _only_exit(graph, loop, members)
        latches = nest.latches[loop.header]
        if test is None or nest.innermost[test] != index:
            continue
        if all(nest.dominators.dominates(test, latch) for latch in latches):
            stays_if_taken = graph.blocks[test].successors[0] not in members
            iteration, approach = _iteration(nest, loop), _approach(nest, loop, members)
            loop.trip_count = counter.count(test, stays_if_taken, iteration, approach)


def _only_exit(graph: Graph, loop: Loop, members: set[int]) -> int | None:
    """The two-way block that ends the loop, if the only other ways out are straight into an error."""
    found = None
    for node in loop.blocks:
        successors = graph.blocks[node].successors
        if node in graph.exits:  # a conditional return, or a conditional tail call
            if found is not None:
                return None
            found = node
        for successor in successors:
            if successor not in members and (graph.blocks[successor].successors or successor in graph.exits):
                if found is not None or len(successors) != 2:
                    return None
                found = node
    return found


def _iteration(nest: Nest, loop: Loop) -> Iterator[Step]:
    """One iteration, backwards."""
    latches = nest.latches[loop.header]
    last = latches[0]
    while not all(nest.dominators.dominates(last, latch) for latch in latches):
        last = nest.dominators.immediate[last]
    yield from _between(nest, last, latches)
    while last != loop.header:
        yield last, True
        above = nest.dominators.immediate[last]
        yield from _between(nest, above, nest.predecessors[last])
        last = above
    yield last, True


def _approach(nest: Nest, loop: Loop, members: set[int]) -> Iterator[Step]:
    """The code ahead of the loop, backwards. It may stop anywhere: what comes earlier is then unknown."""

    def steps() -> Iterator[Step]:
        node = loop.header
        sources = [source for source in nest.predecessors[node] if source not in members]
        while (node := nest.dominators.immediate[node]) >= 0:
            yield from _between(nest, node, sources)
            yield node, True
            sources = nest.predecessors[node]

    return islice(steps(), _MOST_BLOCKS)


def _between(nest: Nest, dominator: int, sources: list[int]) -> Iterator[Step]:
    """The blocks that may run after `dominator` last did, up to and including `sources`."""
    seen = {dominator}
    pending = [sources]
    while pending:
        for node in pending.pop():
            if node not in seen:
                seen.add(node)
                pending.append(nest.predecessors[node])
                yield node, False
