"""One quantity along a function's paths: the likely one, the shortest and the longest.

A cost lies on an edge: the block that it leaves, with that block's callee. An edge that leaves a loop also
bears the loop's earlier iterations, so every total is a sum along a path without cycles.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import count, pairwise
from typing import NamedTuple

from cyclecast.analysis.dominators import depth_first
from cyclecast.analysis.joining import is_taken, taken_last
from cyclecast.analysis.program import RETURN, Block, Function, Loop, calls_on
from cyclecast.prediction.steps import Steps

_ARRIVED = -2


class Total(NamedTuple):
    """NaN stands for no figure, and an infinite `longest` for no limit."""

    likely: float
    own: float  # the same path without its callees and inner loops
    shortest: float
    longest: float


UNCOSTED = Total(0.0, 0.0, 0.0, 0.0)
UNKNOWN = Total(math.nan, 0.0, 0.0, math.inf)


def _edges(
    blocks: list[Block], steps: Steps, first: int, callee: Callable[[Block], Total]
) -> list[dict[int, tuple[float, float, float, float]]]:
    """Each block's ways out, with the fields of a Total for each."""
    found = []
    last = first + len(blocks)
    for block, falling, taken in zip(blocks, steps.falling[first:last], steps.taken[first:last], strict=True):
        edges = {}
        for target in [*block.successors, RETURN] if block.returns or len(blocks) == 1 else block.successors:
            if block.callee and calls_on(block, target):
                likely, _, shortest, longest = callee(block)
                if taken == taken:  # not NaN
                    edges[target] = taken + likely, taken, taken + shortest, taken + longest
                else:
                    edges[target] = taken, taken, shortest, math.inf
            else:
                step = taken if target == RETURN or is_taken(block, blocks[target]) else falling
                edges[target] = (step, step, step, step) if step == step else (step, step, 0.0, math.inf)
        found.append(edges)
    return found


class Paths:
    def __init__(
        self,
        function: Function,
        steps: Steps,
        first: int,
        callee: Callable[[Block], Total],
        counts: Sequence[int | None],
    ) -> None:
        """The function's blocks start at `first` in `steps`, and `counts` gives each loop's iterations."""
        self._function, self._steps, self._first = function, steps, first
        self._edges = _edges(function.blocks, steps, first, callee)
        # By header: a loop's likely total, given where it goes next.
        self._leaving: dict[int, Callable[[int], float]] = {}
        successors = [block.successors for block in function.blocks]
        order = depth_first(successors, function.path[0]).postorder[::-1] if len(successors) > 1 else [0]
        self._rank = dict(zip(order, count(), strict=False))
        self._headers = {loop.header for loop in function.loops}
        inner_first = reversed(list(zip(function.loops, counts, strict=True)))
        self.iterations = [self._loop(loop, iterations) for loop, iterations in inner_first][::-1]
        self.call = self._total(function.path, RETURN, order, function.irreducible)[0]

    def _total(
        self, path: list[int], end: int, order: Iterable[int], is_irreducible: bool
    ) -> tuple[Total, list[float]]:
        """Also returns the likely cost up to each block of the path."""
        likely, own, before = 0.0, 0.0, []
        for node, target in pairwise([*path, end]):
            before.append(likely)
            if node in self._leaving:
                likely += self._leaving[node](target)
            elif edge := self._edges[node].get(target):
                likely, own = likely + edge[0], own + edge[1]
            else:  # the path stops here without returning
                step = self._steps.taken[self._first + node]
                likely, own = likely + step, own + step
        likely = math.nan if is_irreducible else likely
        shortest, longest = self._range(path[0], end, order)
        shortest, longest = min(shortest, likely), max(longest, likely)
        whole = self._steps.wholes.get((self._function.address, end))
        if whole is None or not math.isfinite(likely):
            return Total(likely, own, shortest, longest), before
        # Shorter paths are taken to overlap as well as the likely one, and a detour not to overlap at all.
        scale = whole.cycles / likely if likely else 1
        total = Total(whole.cycles, whole.own, shortest * scale, longest - likely + whole.cycles)
        return total, [cost * scale for cost in before]

    def _range(self, start: int, end: int, order: Iterable[int]) -> tuple[float, float]:
        """From `start` to `end`, through the blocks of `order`, which is reverse postorder."""
        shortest, longest, rank, edges = {start: 0.0}, {start: 0.0}, self._rank, self._edges
        has_stray_cycle = False
        for node in order:
            if node not in shortest:
                continue
            low, high = shortest[node], longest[node]
            for target, (_, _, least, most) in edges[node].items():
                if target == end:
                    target = _ARRIVED
                elif target == RETURN:
                    continue
                elif rank[target] <= rank[node]:
                    has_stray_cycle |= target not in self._headers
                    continue
                if target not in shortest:
                    shortest[target], longest[target] = low + least, high + most
                    continue
                if low + least < shortest[target]:
                    shortest[target] = low + least
                if high + most > longest[target]:
                    longest[target] = high + most
        # A function that does not return never arrives.
        return shortest.get(_ARRIVED, 0.0), math.inf if has_stray_cycle else longest.get(_ARRIVED, math.inf)

    def _loop(self, loop: Loop, iterations: int | None) -> Total:
        order = sorted(loop.blocks, key=self._rank.__getitem__)
        iteration, before = self._total(loop.path, loop.header, order, loop.irreducible)
        overlapped = self._overlapped(loop)
        if overlapped is not None and not math.isnan(iteration.likely):
            # A core overlaps the blocks of an iteration. Longer paths are taken to gain as much by that.
            longest = max(overlapped, iteration.longest - iteration.likely + overlapped)
            is_shortest = iteration.shortest >= iteration.likely - 1e-9
            shortest = overlapped if is_shortest else min(iteration.shortest, overlapped)
            iteration = Total(overlapped, overlapped, shortest, longest)

        inside = set(loop.blocks)
        exits = [
            (node, target) for node in loop.blocks for target in self._edges[node] if target not in inside
        ]
        earlier = (iterations or 1) - 1
        least = earlier * iteration.shortest if len(exits) == 1 else 0.0  # a second exit may come at once
        most = math.inf if iterations is None else earlier and earlier * iteration.longest
        for node, target in exits:
            likely, own, shortest, longest = self._edges[node][target]
            self._edges[node][target] = likely, own, shortest + least, longest + most
        own_blocks = [
            (self._edges[node], cost)
            for node, cost in zip(loop.path, before, strict=True)
            if node not in self._leaving
        ]

        def leaving(target: int) -> float:
            # Naming `self` here would make a cycle, which the paused collector would never free.
            last = iteration.likely
            for edges, cost in own_blocks:
                if edge := edges.get(target):
                    last = cost + edge[0]
            return math.nan if iterations is None else earlier * iteration.likely + last

        self._leaving[loop.header] = leaving
        return iteration

    def _overlapped(self, loop: Loop) -> float | None:
        """An iteration priced as one block, plus what its inner branches cost by being taken."""
        whole = self._steps.iterations.get(self._function.blocks[loop.header].address)
        if whole is None:
            return None
        inner = pairwise(taken_last(self._function, loop))
        return whole + sum(
            max(0.0, self._edges[a][b][1] - self._steps.falling[self._first + a]) for a, b in inner
        )
