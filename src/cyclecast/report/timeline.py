"""A timeline as text: a row for each execution, and a column for each cycle or few."""

import math
from collections.abc import Sequence

from cyclecast.explanation.accounts import EACH
from cyclecast.explanation.result import Account, Execution
from cyclecast.report.colour import Painter
from cyclecast.report.terminal import shortened
from cyclecast.text import printable

KEY = ". waits for inputs, = waits for a port, e executes, - waits to retire, R retires"
_TEXT, _TICK = 40, 10  # characters


def timeline_title(account: Account, step: int) -> str:
    count = account.timeline[-1].iteration + 1
    each = EACH[account.kind]
    what = f"the first {each}" if count == 1 else f"the first {count} {each.replace('y', 'ie')}s"
    scale = f"; a column is {step} cycles" * (step > 1)
    what = "the start of the call" if account.kind == "function" else what
    return f"Timeline of {what}, from an empty pipeline{scale}"


def strips(timeline: Sequence[Execution], most: int) -> tuple[list[str], int]:
    """At most `most` characters for each execution, and the cycles that a character stands for."""
    step = max(math.ceil((timeline[-1].retired + 2) / most), 1)
    rows = []
    for each in timeline:
        issued, started, done = int(each.issued / step), int(each.started / step), math.ceil(each.done / step)
        ready = min(int(each.ready / step), started)
        done = max(done, started + (each.done > each.started))
        row = (" " * issued).ljust(ready, ".").ljust(started, "=").ljust(done, "e")
        rows.append(row.ljust(int(each.retired / step), "-") + "R")
    return rows, step


def ruler(columns: int, step: int) -> str:
    return "".join(f"{column * step:<{_TICK}}" for column in range(0, columns, _TICK)).rstrip()


def timeline_lines(account: Account, width: int, painted: Painter) -> list[str]:
    texts = [shortened(printable("  " * (e.instruction is None) + e.text), _TEXT) for e in account.timeline]
    room = max(map(len, texts)) + 7
    rows, step = strips(account.timeline, max(width - room - 1, 30))
    lines = [f"  {timeline_title(account, step)}", f"  {KEY}", " " * room + ruler(max(map(len, rows)), step)]
    lines, previous = [painted(line, "dim") for line in lines], -1
    for each, text, row in zip(account.timeline, texts, rows, strict=True):
        number, previous = each.iteration + 1 if each.iteration != previous else "", each.iteration
        lines.append(f"  {number:>2} {text}".ljust(room) + row)
    return lines
