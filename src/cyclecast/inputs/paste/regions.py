"""The regions that markers in comments enclose, as llvm-mca pairs them."""

from bisect import bisect_left
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from cyclecast.inputs.image import Marked
from cyclecast.inputs.paste.statements import CODE_KINDS, Kind, LineError, Statement


class Enclosed(NamedTuple):
    name: str
    line: int
    begin: Statement | None  # None for the start of the text
    end: Statement | None  # None for its end


def paired(statements: list[Statement]) -> list[Enclosed]:
    """Named regions may overlap. One left open runs to the end, and a first marker may be an end."""
    markers = [statement for statement in statements if statement.kind in (Kind.BEGIN, Kind.END)]
    opened: dict[str, Statement | None] = {"": None} if markers and markers[0].kind is Kind.END else {}
    regions = []
    for marker in markers:
        name = marker.text
        if marker.kind is Kind.BEGIN:
            if name in opened:
                raise LineError(marker.line, "a region of this name is already open")
            opened[name] = marker
            continue
        if not name and len(opened) == 1:
            (name,) = opened
        if name not in opened:
            raise LineError(marker.line, "no region of this name is open")
        begin = opened.pop(name)
        regions.append(Enclosed(name, (begin or marker).line, begin, marker))
    return regions + [Enclosed(name, begin.line, begin, None) for name, begin in opened.items() if begin]


def join_sections(statements: list[Statement], regions: list[Enclosed]) -> None:
    """A region is its instructions in the order of the text, so all go in the section of the first."""
    steps = {region.begin: 1 for region in regions if region.begin} | {r.end: -1 for r in regions if r.end}
    at_start = sum(region.begin is None for region in regions)
    depths = accumulate((steps.get(statement, 0) for statement in statements), initial=at_start)
    section = None
    for statement, depth in zip(statements, depths, strict=False):
        if not depth:
            section = None
        elif statement.section >= 0 and (section is not None or statement.kind is Kind.INSTRUCTION):
            section = statement.section = statement.section if section is None else section


def marked(statements: list[Statement], regions: list[Enclosed]) -> list[Marked]:
    """Once the statements are numbered and placed. An empty region is left out, unless all are empty."""
    code, number = [s for s in statements if s.kind in CODE_KINDS], attrgetter("number")
    found = []
    for name, _, begin, end in sorted(
        regions, key=lambda region: region.begin.number if region.begin else -1
    ):
        first = bisect_left(code, begin.number, key=number) if begin else 0
        last = (bisect_left(code, end.number, key=number) if end else len(code)) - 1
        if first <= last:
            start, stop = code[first].address or 0, (code[last].address or 0) + (code[last].size or 0)
            if stop <= start:
                raise LineError(code[last].line, "a region ends here at a lower address than it starts at")
            found.append(Marked(name, start, stop))
    if regions and not found:
        raise LineError(regions[0].line, "this region holds no instructions")
    return found
