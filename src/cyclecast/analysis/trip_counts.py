"""How often loops run and which way branches go, where the function's own constants decide that."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cyclecast.analysis.values.clobbers import Clobbers
from cyclecast.analysis.values.code import Code, OutOfWorkError
from cyclecast.analysis.values.definitions import Definitions
from cyclecast.analysis.values.flow import Edge, Flow
from cyclecast.analysis.values.scopes import Run, Scope, Values
from cyclecast.analysis.values.stack import Exposure, Stack
from cyclecast.inputs.image import Image
from cyclecast.isa import backend
from cyclecast.isa.semantics import EVERY_REGISTER

# Steps of analysis allowed for a function, and more for each byte of it and each block of each loop.
_WORK, _WORK_PER_BYTE, _WORK_PER_BLOCK = 200_000, 20, 4
_SAMPLES = (64, 16, 6, 4)  # iterations of each loop, by how many loops around one are sampled
_MOST_SAMPLED_DEPTH = 6
_RARELY = 0.4


def add_trip_counts(image: Image, reader: Any, clobbers: Clobbers, flow: Flow) -> set[Edge]:
    """Returns the edges that are taken rarely or never."""
    blocks, loops = flow.graph.blocks, flow.nest.loops
    semantics: Any = backend(reader.isa, "semantics")
    work = _WORK + _WORK_PER_BYTE * sum(len(block.code) for block in blocks)
    code = Code(semantics, blocks, work + _WORK_PER_BLOCK * sum(len(loop.blocks) for loop in loops))
    caller_saved = semantics.CALLER_SAVED
    if reader.checks_stack(blocks[flow.graph.entry].address):  # in Go, a callee saves nothing
        caller_saved = EVERY_REGISTER & ~(1 << semantics.STACK_POINTER)

    def changes(block: int, register: int) -> bool:
        return clobbers.changes(blocks[block].callee_address, register)

    # Only the whole function shows which slots are exposed, so first see if there are counts without any.
    exposure, is_checked = Exposure(), False
    while True:
        stack = Stack(code, flow.search.parent, exposure)
        definitions = Definitions(image, code, flow.nest, stack, exposure, changes, caller_saved)
        values = Values(image, flow, code, stack, definitions)
        survey = _Survey(flow, values.call)
        values.release()
        if is_checked or not definitions.slots or not any(survey.counts):
            break
        exposure, is_checked = stack.exposure(), True
        if exposure.unsteady:
            exposure = (
                Stack(code, flow.search.parent, exposure).exposure()._replace(unsteady=exposure.unsteady)
            )
        elif not any(map(exposure.to_callees, definitions.slots)):
            break
    for loop, count in zip(loops, survey.counts, strict=True):
        loop.trip_count = count
    return survey.unlikely


class _Survey:
    """First what holds in all iterations. What does not may still be fixed in each, and is then sampled."""

    def __init__(self, flow: Flow, call: Scope) -> None:
        self._flow, self._loops = flow, flow.nest.loops
        self.counts: list[int | None] = [None] * len(self._loops)
        self.unlikely: set[Edge] = set()
        self._open: set[int] = set()  # branches that may be fixed in each iteration
        self._uncounted: set[int] = set()  # likewise, loops
        self._inside: Counter[int | None] = Counter()  # how many of both each loop holds
        self._taken: dict[Edge, float] = {}
        self._totals: dict[int, tuple[float, float]] = {}  # of a loop's entries and iterations
        with suppress(OutOfWorkError):
            self._survey(call)

    def _survey(self, call: Scope) -> None:
        runs: list[Run] = []
        for index, loop in enumerate(self._loops):
            runs.append((call if loop.parent is None else runs[loop.parent].every()).run(index))
            self.counts[index] = runs[index].count()
        if not any(self.counts):
            return
        self._decide(call)
        for index, run in enumerate(runs):
            if self._is_in_counted_loop(index):
                self._decide(run.every())
                if self.counts[index] is None and self._is_sampled(index):
                    self._uncounted.add(index)
                    self._mark(self._loops[index].parent, 1)
            if self.counts[index] and len(exits := self._flow.exits(index)) > 1:
                self.unlikely.update(set(exits).difference(run.last().edges(run.last().ways)))
        for index, run in enumerate(runs):
            if self._loops[index].parent is None and self._inside[index]:
                self._sample(run, 1.0, _SAMPLES[min(self._sampled_depth(index), len(_SAMPLES)) - 1])
        for index in self._uncounted & self._totals.keys():
            entries, iterations = self._totals[index]
            self.counts[index] = int(iterations / entries + 0.5)
        for block in self._open:
            shares = {(block, way): self._taken.get((block, way), 0.0) for way in self._flow.ways(block)}
            self.unlikely.update(edge for edge in shares if shares[edge] < _RARELY * sum(shares.values()))

    def _around(self, loop: int | None) -> Iterator[int]:
        while loop is not None:
            yield loop
            loop = self._loops[loop].parent

    def _is_in_counted_loop(self, loop: int) -> bool:
        return any(self.counts[each] for each in self._around(loop))

    def _is_sampled(self, loop: int | None) -> bool:
        return loop is not None and self._loops[loop].depth <= _MOST_SAMPLED_DEPTH

    def _mark(self, loop: int | None, change: int) -> None:
        for each in self._around(loop):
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
                before = self._totals.get(loop, (0.0, 0.0))
                self._totals[loop] = before[0] + entries, before[1] + entries * count
        for iteration, weight in _spread(count, samples) if count else [(None, 1.0)]:
            if not self._inside[loop]:
                break
            self._visit(run.every() if iteration is None else run.at(iteration), entries * weight, samples)

    def _visit(self, scope: Scope, weight: float, samples: int) -> None:
        flow = self._flow

        def ways(block: int) -> list[int]:
            if block not in self._open:
                return [way for way in flow.ways(block) if (block, way) not in self.unlikely]
            possible = scope.ways(block)
            if len(possible) == 1:
                self._taken[block, possible[0]] = self._taken.get((block, possible[0]), 0.0) + weight
            else:
                self._open.remove(block)
                self._mark(scope.loop, -1)
            return possible

        for block in dict.fromkeys(way for _, way in scope.edges(ways) if flow.is_inside(scope.loop, way)):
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
