"""How often loops run and which way branches go, where the function's own constants decide that."""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import Any

from cyclecast.analysis.values.clobbers import Clobbers
from cyclecast.analysis.values.code import Code, OutOfWorkError
from cyclecast.analysis.values.flow import Edge, Flow
from cyclecast.analysis.values.scopes import Run, Scope, Values
from cyclecast.analysis.values.screening import Screen
from cyclecast.analysis.values.stack import Exposure, find_exposure
from cyclecast.inputs.image import Image
from cyclecast.isa import backend
from cyclecast.isa.semantics import EVERY_REGISTER

# Steps of analysis allowed for a function, and more for each instruction and each block of each loop.
_WORK, _WORK_PER_INSTRUCTION, _WORK_PER_BLOCK = 100_000, 200, 4
_SAMPLES = (64, 16, 6, 4)  # iterations of each loop, by how many loops around one are sampled
_MOST_SAMPLED_DEPTH = 6
_TOO_MUCH = OutOfWorkError, RecursionError  # either leaves what is known so far sound
_NEAR = 30  # blocks


def add_trip_counts(image: Image, reader: Any, clobbers: Clobbers, flow: Flow) -> set[Edge]:
    """Returns the edges that are taken rarely or never."""
    blocks, loops = flow.graph.blocks, flow.nest.loops
    semantics: Any = backend(reader.isa, "semantics")
    caller_saved = semantics.CALLER_SAVED
    if reader.checks_stack(blocks[flow.graph.entry].address):  # in Go, a callee saves nothing
        caller_saved = EVERY_REGISTER & ~(1 << semantics.STACK_POINTER)
    work = _WORK + _WORK_PER_INSTRUCTION * sum(map(attrgetter("instructions"), blocks))
    work += _WORK_PER_BLOCK * sum([len(loop.blocks) for loop in loops])
    code = Code(semantics, blocks, clobbers, caller_saved, work)
    screen = Screen(image, flow, code)
    with suppress(*_TOO_MUCH):
        if not any(map(screen.may_have_count, range(len(loops)))):
            return set()
    # Only the whole function shows which stack slots are exposed, so first see what has a count without any.
    values = Values(image, flow, code, screen, Exposure)
    counts = _counts(values, range(len(loops)))
    unlikely: set[Edge] = set()
    if any(counts):
        exposure = cache(lambda: find_exposure(code, flow))
        if values.stack.is_used:
            values.release()
            values = Values(image, flow, code, screen, exposure)
            counts = _counts(
                values, [index for index, count in enumerate(counts) if count], is_second_try=True
            )
        values.stack.exposure = exposure
        screen.widen()
        unlikely = _Survey(values, counts).follow_branches()
        for loop, count in zip(loops, counts, strict=True):
            loop.trip_count = count
    values.release()
    return unlikely


def _counts(values: Values, wanted: Iterable[int], is_second_try: bool = False) -> list[int | None]:
    """Fixed counts keep company, so a large function is searched far only next to a loop that has one."""
    code, loops = values.code, values.nest.loops
    counts: list[int | None] = [None] * len(loops)
    screen, around = values.screen, values.flow.around
    is_promising = screen.is_small
    for index in wanted:
        is_promising = is_promising or any(counts[each] for each in around(index))
        screen.is_thorough = is_promising or is_second_try
        try:
            if screen.may_have_count(index):
                code.reach = math.inf if screen.is_thorough else _NEAR + len(loops[index].blocks)
                if (run := values.run(index)).may_be_fixed():
                    code.reach = math.inf
                    counts[index] = run.count()
        except _TOO_MUCH:
            values.depth = 0
        code.reach = math.inf
        is_promising = screen.is_small or any(counts[each] for each in around(index))
    return counts


class _Survey:
    """First what holds in all iterations. What does not may still be fixed in each, and is then sampled."""

    def __init__(self, values: Values, counts: list[int | None]) -> None:
        self._values, self._flow, self._loops, self.counts = values, values.flow, values.nest.loops, counts
        self.unlikely: set[Edge] = set()
        self._open: set[int] = set()  # branches that may be fixed in each iteration
        self._uncounted: set[int] = set()  # likewise, loops
        self._inside: Counter[int | None] = Counter()  # how many of both each loop holds
        self._seen: dict[int, dict[frozenset[Edge], float]] = {}  # how many iterations take just these edges
        self._runs: dict[int, float] = {}  # of a loop's header, in all

    def follow_branches(self) -> set[Edge]:
        """Adds the mean counts of inner loops, and returns the edges that are taken rarely or never."""
        with suppress(*_TOO_MUCH):
            self._follow()
        return self.unlikely

    def _follow(self) -> None:
        # Compilers leave constant branches only around loops, so most code is not worth the search.
        if 2 * self.counts.count(None) <= len(self.counts):
            self._decide(self._values.call)
            for index, loop in enumerate(self._loops) if self._flow.vectorized else ():
                # A scalar loop that would miss its end after the vector loop runs only in place of that.
                if not (run := self._values.run(index)).count() and run.misses_end:
                    self._flow.graph.cold.add(loop.header)
        runs = {
            index: self._values.run(index)
            for index in range(len(self._loops))
            if self._is_in_counted_loop(index)
        }
        for index, run in runs.items():
            self._decide(run.every())
            if (
                self.counts[index] is None
                and self._is_sampled(index)
                and self._values.screen.may_have_count(index)
            ):
                self._uncounted.add(index)
                self._mark(self._loops[index].parent, 1)
            self.unlikely.update(set(self._flow.exits(index)).difference(run.exits()))
        for index, loop in enumerate(self._loops):
            if loop.parent is None and self._inside[index]:
                self._sample(
                    self._values.run(index), 1.0, _SAMPLES[min(self._sampled_depth(index), len(_SAMPLES)) - 1]
                )
        for index in self._uncounted & self._runs.keys():
            self.counts[index] = max(int(self._runs[index] / self._chances(index) + 0.5), 1)
        for index, seen in self._seen.items():
            self._choose_typical(index, seen)

    def _chances(self, loop: int) -> float:
        """The iterations of the loop around it, with those that skip it, so that the total is right."""
        header, parent = self._loops[loop].header, self._loops[loop].parent
        assert parent is not None
        dominates = self._flow.nest.dominators.dominates
        ahead = {edge for edge in self._flow.exits(parent) if dominates(edge[0], header)}
        return sum(
            weight
            for edges, weight in self._seen[parent].items()
            if ahead.isdisjoint(edges) or any(way == header for _, way in edges)
        )

    def _choose_typical(self, loop: int, seen: dict[frozenset[Edge], float]) -> None:
        """One path must stand for all iterations, so take the one whose length is nearest their mean."""
        flow, header = self._flow, self._loops[loop].header
        whole = {edges: seen[edges] for edges in seen if any(way == header for _, way in edges)} or seen
        averaged = {
            inner: self._length(inner, self._runs[inner] / self._chances(inner))
            for inner in sorted(self._uncounted & self._runs.keys())
            if self._loops[inner].parent == loop
        }
        lengths, nested, mean, total = {}, {}, sum(averaged.values()), sum(whole.values())
        for edges, weight in whole.items():
            blocks = {header, *(way for _, way in edges if flow.is_inside(loop, way))}
            inside = nested[edges] = {inner for at in blocks if (inner := flow.child(loop, at)) is not None}
            own = sum(flow.graph.blocks[at].instructions for at in blocks if flow.nest.innermost[at] == loop)
            lengths[edges] = own + sum(map(self._length, inside))
            mean += (own + sum(map(self._length, inside - averaged.keys()))) * weight / total
        busiest = max(averaged, key=averaged.__getitem__, default=None)
        typical = min(
            whole, key=lambda edges: (busiest not in nested[edges], abs(lengths[edges] - mean), -whole[edges])
        )
        for block, _ in typical:
            if block in self._open and flow.nest.innermost[block] == loop:
                self.unlikely.update({(block, way) for way in flow.ways(block)} - typical)
        for inner in nested[typical]:
            self.unlikely.update(set(flow.exits(inner)) - typical)

    def _length(self, loop: int, count: float | None = None) -> float:
        """Roughly, in instructions."""
        blocks = self._flow.graph.blocks
        return (count or self.counts[loop] or 1) * sum(
            blocks[at].instructions for at in self._loops[loop].blocks
        )

    def _is_in_counted_loop(self, loop: int) -> bool:
        return any(self.counts[each] for each in self._flow.around(loop))

    def _is_sampled(self, loop: int | None) -> bool:
        return loop is not None and self._loops[loop].depth <= _MOST_SAMPLED_DEPTH

    def _mark(self, loop: int | None, change: int) -> None:
        for each in self._flow.around(loop):
            self._inside[each] += change

    def _sampled_depth(self, outermost: int) -> int:
        innermost = self._flow.nest.innermost
        held = {innermost[block] for block in self._loops[outermost].blocks}
        return max(self._loops[loop].depth for loop in held if loop is not None and self._inside[loop])

    def _decide(self, scope: Scope) -> None:
        """The branches that stay within the scope's level. Those that end a loop are the count's business."""
        flow, loop = self._flow, scope.loop

        def ways(block: int) -> list[int]:
            every = flow.ways(block)
            if len(every) != 2 or not (loop is None or all(flow.is_inside(loop, way) for way in every)):
                return every
            possible = scope.ways(block)
            self.unlikely.update((block, way) for way in every if way not in possible)
            if len(possible) == 2 and self._is_sampled(loop) and scope.branch(block, True):
                self._open.add(block)
                self._mark(loop, 1)
            return possible

        scope.edges(ways)

    def _sample(self, run: Run, entries: float, samples: int) -> None:
        count, loop = run.count(), run.loop
        if loop in self._uncounted:
            if count is None:
                self._uncounted.remove(loop)
                self._mark(self._loops[loop].parent, -1)
            else:
                self._runs[loop] = self._runs.get(loop, 0.0) + entries * count
        for iteration, weight in _spread(count, samples) if count else [(None, 1.0)]:
            if not self._inside[loop]:
                break
            self._visit(run.every() if iteration is None else run.at(iteration), entries * weight, samples)

    def _visit(self, scope: Scope, weight: float, samples: int) -> None:
        flow, edges = self._flow, scope.possible_edges()
        assert scope.loop is not None
        seen, taken = self._seen.setdefault(scope.loop, {}), frozenset(edges)
        seen[taken] = seen.get(taken, 0.0) + weight
        for block, _ in edges:
            if (
                block in self._open
                and flow.nest.innermost[block] == scope.loop
                and len(scope.ways(block)) > 1
            ):
                self._open.remove(block)
                self._mark(scope.loop, -1)
        for block in dict.fromkeys(way for _, way in edges if flow.is_inside(scope.loop, way)):
            inner = flow.child(scope.loop, block)
            if inner is not None and (inner in self._uncounted or self._inside[inner]):
                self._sample(scope.run(inner), weight, samples)


def _spread(count: int, samples: int) -> list[tuple[int, float]]:
    """Iterations, and how many each stands for.

    They lie in pairs around the middle, which gives the exact mean of what grows evenly, and an odd number
    apart, which meets every remainder of an unrolled loop.
    """
    if count <= 2 * samples:
        return [(iteration, 1.0) for iteration in range(count)]
    stride = count // samples - 1 | 1
    half = range(stride // 2, count // 2, stride)
    return [(iteration, count / len(half) / 2) for low in half for iteration in (low, count - 1 - low)]
