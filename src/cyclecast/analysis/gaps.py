"""Finding functions in code that neither symbols nor unwind entries mark out."""

from bisect import bisect_left, bisect_right
from itertools import pairwise

from cyclecast.analysis.spans import Span
from cyclecast.analysis.traversal import Trace, Tracer
from cyclecast.isa.control import BRANCH, CALL, CALL_IF, CALL_INDIRECT, JUMP

_CALLS = frozenset({CALL, CALL_IF})


def add_gap_functions(tracer: Tracer, called: list[int] | None = None) -> None:
    """Trace each gap as a whole, then cut it where functions start.

    With `called`, a sorted list of entries, only their gaps are read, and the rest of the file is left alone.
    """
    image = tracer.image
    gaps = [gap for gap in tracer.spans.gaps() if called is None or _within(called, gap)]
    gaps = [gap for gap in gaps if gap.reader.skip_padding(gap.start, gap.end) < gap.end]
    if not gaps:
        return
    starts = {*image.entry_points, *(symbol.address for symbol in image.symbols if symbol.is_function)}
    for gap in gaps if called else ():  # code that runs off its end seems to call the padding there
        starts.update(at for at in _within(called or [], gap) if gap.reader.skip_padding(at, gap.end) == at)
    for span in [] if called else tracer.spans.spans:
        trace = tracer.trace(span)
        starts |= _call_targets(trace)
        starts.update(target for kind, target in trace.exits if kind == JUMP)
    seeds = sorted(starts)
    traces = [tracer.explore(gap, _within(seeds, gap)) for gap in gaps]
    for trace in traces:
        starts |= _call_targets(trace)
        starts.update(target for kind, target in trace.exits if kind == JUMP)
    seeds = sorted(starts)
    spans = []
    for trace in traces:
        gap = trace.span
        if gap.reader.pools and not all(map(trace.is_decoded, _within(seeds, gap))):
            trace = tracer.explore(gap, _within(seeds, gap))  # called from a gap of the other instruction set
        known = [start for start in _within(seeds, gap) if trace.marks[start - gap.start]]
        for start, limit in pairwise([*_function_starts(trace, known), gap.end]):
            end = gap.start + trace.covered.rfind(1, start - gap.start, limit - gap.start) + 1
            spans.append(Span(start, end, gap.reader, is_exact=False))
    tracer.spans.add(spans)


def _within(addresses: list[int], span: Span) -> list[int]:
    return addresses[bisect_left(addresses, span.start) : bisect_left(addresses, span.end)]


def _call_targets(trace: Trace) -> set[int]:
    return {target for end, kind, target in trace.runs.values() if kind in _CALLS and target != end}


def _tail_called(trace: Trace) -> set[int]:
    """Prologues that a jump goes to and nothing runs into. Arm's functions have no padding between them."""
    reader = trace.span.reader
    if not reader.pools:
        return set()
    targets = {target for _, kind, target in trace.runs.values() if kind == JUMP and target in trace.runs}
    targets -= {end for end, kind, _ in trace.runs.values() if kind <= BRANCH}
    return {target for target in targets if reader.next_prologue(target, target + 4) == target}


def _function_starts(trace: Trace, known: list[int]) -> list[int]:
    """The known starts, and each place where the code before neither runs on nor branches across."""
    if not trace.runs:
        return []
    gap, runs = trace.span, sorted(trace.runs.items())
    certain = sorted({runs[0][0], *known, *_tail_called(trace)})
    links = [(end - 1, target) for _, (end, kind, target) in runs if kind in (BRANCH, JUMP)]
    links += [(end - 1, target) for end, targets in trace.tables.items() for target in targets]
    starts = set(certain)
    ties = []
    for source, target in links:
        if not gap.start <= target < gap.end or not trace.marks[target - gap.start]:
            continue
        owner = bisect_right(certain, source)
        if owner == bisect_right(certain, target) and target != certain[owner - 1]:
            ties.append((min(source, target), max(source, target)))
    ties.sort(reverse=True)

    reach = -1
    for (_, (end, kind, _)), (start, (next_end, _, _)) in pairwise(runs):
        candidate = start
        if start == end and kind <= CALL_INDIRECT:
            # Only a call that never returns has padding after it that no branch aims past.
            candidate = gap.reader.skip_padding(start, next_end)
            if kind < CALL or candidate in (start, next_end):
                continue
        while ties and ties[-1][0] < candidate:
            reach = max(reach, ties.pop()[1])
        if reach < candidate and trace.marks[candidate - gap.start]:
            starts.add(candidate)
    return sorted(starts)
