"""A function's levels of nesting, and the ways out of each."""

from collections.abc import Iterator
from functools import cached_property

from cyclecast.analysis.blocks import Graph
from cyclecast.analysis.dominators import Search
from cyclecast.analysis.loops import Nest

RETURN = -1  # as where an edge goes
Edge = tuple[int, int]


class Flow:
    def __init__(self, graph: Graph, search: Search, nest: Nest, vectorized: list[int]) -> None:
        """`vectorized` holds the headers of the loops that work on vectors."""
        self.graph, self.search, self.nest, self.vectorized = graph, search, nest, vectorized
        self._exits: dict[int, list[Edge]] = {}

    def ways(self, block: int) -> list[int]:
        """Where it can go. Of the two ways of a branch, the one that falls through is first."""
        successors = self.graph.blocks[block].successors
        return [*successors, RETURN] if block in self.graph.exits else successors

    def previous(self, block: int) -> int:
        """The block before it on one short path from the entry, or -1."""
        above = self.nest.dominators.immediate[block]
        return above if above in self.nest.predecessors[block] else self.search.parent[block]

    def exits(self, loop: int) -> list[Edge]:
        """The edges that leave a loop, other than into an error."""
        if loop not in self._exits:
            blocks, own = self.graph.blocks, self.nest.loops[loop].blocks
            members = set(own)
            edges = [(block, way) for block in own for way in blocks[block].successors if way not in members]
            edges += [(block, RETURN) for block in sorted(members & self.graph.exits)]
            if len(edges) > 1:
                edges = [edge for edge in edges if edge[1] in self._returning] or [
                    edge for edge in edges if self._goes_on(edge[1])
                ]
            self._exits[loop] = edges
        return self._exits[loop]

    def around(self, loop: int | None) -> Iterator[int]:
        """The loop and those that hold it."""
        while loop is not None:
            yield loop
            loop = self.nest.loops[loop].parent

    def child(self, loop: int | None, block: int) -> int | None:
        """The loop directly inside `loop` that `block` heads."""
        inner = self.nest.innermost[block]
        return (
            inner if inner is not None and inner != loop and self.nest.loops[inner].parent == loop else None
        )

    def is_inside(self, loop: int | None, block: int) -> bool:
        """For a block that an edge from the loop's own level leads to."""
        if block == RETURN:
            return False
        inner = self.nest.innermost[block]
        return inner == loop or (inner is not None and self.nest.loops[inner].parent == loop)

    def after_vectors(self, block: int, sources: list[int]) -> list[int]:
        """The sources that a vector loop leads to, where others skip it, as when arrays overlap."""
        dominates = self.nest.dominators.dominates
        skipped = [header for header in self.vectorized if not dominates(header, block)]
        return [source for source in sources if any(dominates(header, source) for header in skipped)]

    def may_precede(self, block: int, other: int) -> bool:
        """Whether a path without back edges could lead from one to the other, below its dominator."""
        dominators = self.nest.dominators
        above = dominators.immediate[other]
        return self._postorder[block] > self._postorder[other] and dominators.dominates(above, block)

    @cached_property
    def _postorder(self) -> dict[int, int]:
        return {block: number for number, block in enumerate(self.search.postorder)}

    @cached_property
    def _returning(self) -> set[int]:
        """The blocks from which the function can return."""
        found = {RETURN, *self.graph.exits}
        pending = list(self.graph.exits)
        while pending:
            for source in self.nest.predecessors[pending.pop()]:
                if source not in found:
                    found.add(source)
                    pending.append(source)
        return found

    def _goes_on(self, block: int) -> bool:
        """In code that never returns, an error is what stops at once."""
        return self.graph.blocks[block].successors not in ([], [block])
