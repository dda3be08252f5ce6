"""Turning --loop-bound into counts that stand for the same work in both builds.

A bound counts runs of a loop's header, and one run of a vector loop does the work of many scalar ones.
"""

from collections.abc import Iterator
from math import ceil

from cyclecast.analysis.program import Function, Loop
from cyclecast.comparison.builds import Build
from cyclecast.comparison.pairing import Pairing
from cyclecast.comparison.work import Work, common_scale
from cyclecast.errors import CyclecastError
from cyclecast.prediction.totals import LoopBounds

Counts = dict[int, int | None]  # by header; None keeps a loop unbounded


def _header(function: Function, loop: Loop) -> int:
    return function.blocks[loop.header].address


def _loops(build: Build) -> dict[int, Loop]:
    return {_header(function, loop): loop for function in build.program.functions for loop in function.loops}


def _enclosing(work: Work) -> Iterator[int]:
    loop = work.loop
    while loop.parent is not None:
        loop = work.function.loops[loop.parent]
        yield _header(work.function, loop)


def equal_bounds(pairing: Pairing, given: LoopBounds) -> tuple[dict[int, int], dict[int, int]]:
    """Iterations by header, for each build. An address is the old build's if that has a loop there."""
    if given == LoopBounds():
        return {}, {}
    old_loops, new_loops = _loops(pairing.old), _loops(pairing.new)
    if strange := sorted(given.by_header.keys() - old_loops.keys() - new_loops.keys()):
        raise CyclecastError(f"no loop of either build has its header at {strange[0]:#x}")
    old: Counts = {header: count for header, count in given.by_header.items() if header in old_loops}
    new: Counts = {header: count for header, count in given.by_header.items() if header not in old_loops}
    twins = [
        (_header(first, a), _header(second, b))
        for first, second in pairing.unchanged
        for a, b in zip(first.loops, second.loops, strict=True)
    ]
    _share(twins, old, new)
    for changed in pairing.changed:
        for before, after in changed.loops:
            if before and after:
                _scale(before, after, old, new, given.default)
                _share(list(zip(_enclosing(before), _enclosing(after), strict=False)), old, new)
    _share(twins, old, new)
    return _completed(old, old_loops, given.default), _completed(new, new_loops, given.default)


def _share(twins: list[tuple[int, int]], old: Counts, new: Counts) -> None:
    for first, second in twins:
        if count := old.get(first) or new.get(second):
            old.setdefault(first, count)
            new.setdefault(second, count)


def _has_unknown_copies(before: Work, after: Work) -> bool:
    """Whether one build unrolled an outer loop whose count the other does not show."""
    for unrolled, nested in ((before, after), (after, before)):
        parent = nested.loop.parent
        if unrolled.copies and (parent is None or not nested.function.loops[parent].trip_count):
            return True
    return False


def _scale(before: Work, after: Work, old: Counts, new: Counts, default: int | None) -> None:
    scale = common_scale(before, after)
    if isinstance(scale, str) or _has_unknown_copies(before, after):
        old[before.header] = new[after.header] = None
        return
    sides = (before, old, scale.old), (after, new, scale.new)
    known = [units * runs for work, counts, units in sides if (runs := counts.get(work.header))]
    known += [units * work.loop.trip_count for work, _, units in sides if work.loop.trip_count]
    if not (known or default):
        return
    widest = max(scale.old, scale.new)
    total = ceil((known[0] if known else (default or 0) * min(scale.old, scale.new)) / widest) * widest
    is_given = before.header in old or after.header in new
    for work, counts, units in sides:
        for copy in (work, *work.copies):
            if is_given or not copy.loop.trip_count:
                counts[copy.header] = round(total / units)
            for helper in copy.helpers:
                counts.setdefault(helper.header, helper.loop.trip_count or 1)


def _completed(counts: Counts, loops: dict[int, Loop], default: int | None) -> dict[int, int]:
    rest: Counts = {header: default for header, loop in loops.items() if not loop.trip_count}
    return {header: count for header, count in (rest | counts).items() if count}
