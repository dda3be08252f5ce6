"""Finding loops in one linear sweep, which is many times quicker than recovering functions."""

from bisect import bisect_right
from collections.abc import Iterator

from cyclecast.analysis.spans import Span, SpanMap
from cyclecast.inputs.image import Image
from cyclecast.isa.control import BRANCH, JUMP, LAST_TO_CONTINUE

_LONGEST_BYTES = 4096


def swept_loops(image: Image) -> list[list[bytes]]:
    """The blocks of each loop that makes no call, on the path where its conditional branches fall through."""
    spans = SpanMap(image)
    return [
        loop
        for span in sorted(spans.spans + spans.gaps(), key=lambda span: span.start)
        if span.reader.isa == image.isa
        for loop in _loops(image, span)
    ]


def _loops(image: Image, span: Span) -> Iterator[list[bytes]]:
    reader, base, limit = span.reader, span.start, span.end
    read_run, pools, marks = reader.run, reader.pools, bytearray(limit - base)
    runs: list[tuple[int, int, int]] = []  # end, kind of transfer, target
    start = base
    while start < limit:
        end, kind, target = run = read_run(start, marks, base)
        runs.append(run)
        if base <= target < end and kind in (BRANCH, JUMP) and marks[target - base]:
            path = _path(runs, target) if end - target <= _LONGEST_BYTES else []
            if path and (span.is_exact or not any(reader.looks_like_data(*block) for block in path)):
                yield [_code(image, *block) for block in path]
        if pools:
            pools.claim(reader.literals(start, end, marks, base))
        start = end if end > start else start + reader.alignment
        if pools and kind > LAST_TO_CONTINUE:
            start = reader.skip_padding(start, limit)


def _path(runs: list[tuple[int, int, int]], start: int) -> list[tuple[int, int]]:
    """The start and end of each block from `start` to the last run, or none if control goes elsewhere."""
    path, first, last = [], start, runs[-1][0]
    while start < last:
        end, kind, target = runs[bisect_right(runs, start, key=lambda run: run[0])]
        path.append((start, end))
        if end == last:
            return path
        if kind == JUMP and target >= end:
            start = target
        elif kind == BRANCH and not first <= target < end:  # which would be an inner loop
            start = end
        else:
            break
    return []


def _code(image: Image, start: int, end: int) -> bytes:
    region = image.code_at(start)
    assert region
    return region.data[start - region.address : end - region.address]
