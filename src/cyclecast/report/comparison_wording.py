"""Words and rows that the views of a comparison share."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, get_args

from cyclecast.comparison.result import Change, Comparison, FunctionChange, Pair, Verdict
from cyclecast.report.wording import figure, gaps, headline
from cyclecast.text import counted, listed

MEANING = (
    "Figures are predicted cycles per unit of work, along the likely path, with loads hitting the "
    "first-level cache and branches predicted. A function without a cost per call is compared by its main "
    "loops alone."
)
_MOST_LOOPS = 4  # shown under one function


class Row(NamedTuple):
    change: Change
    name: str
    is_loop: bool
    remark: str

    @property
    def figures(self) -> list[str]:
        """The change, the old and the new cycles, and their unit."""
        change = self.change
        if change.percent is None:
            return ["", "", "", ""]
        amounts = (change.old_cycles or 0, change.new_cycles or 0)
        cycles = [f"{amount:#.3g}" if 0 < amount < 1 else figure(amount) for amount in amounts]
        return [f"{change.percent:+,.1f}%" if change.percent else "0%", *cycles, change.unit or ""]


def title(pair: Pair) -> str:
    if pair.old.cpu != pair.new.cpu:
        return f"{pair.old.input}: {pair.old.cpu} (old) against {pair.new.cpu} (new)"
    return f"{pair.old.input} (old) against {pair.new.input} (new) on {pair.new.cpu}"


def models(pair: Pair) -> list[str]:
    return list(dict.fromkeys(map(headline, (pair.old, pair.new))))


def tally(pair: Pair) -> str:
    if not pair.functions:
        return f"No change in {counted(pair.unchanged, 'function')}."
    counts = Counter(change.verdict for change in pair.functions)
    parts = [f"{counts[verdict]:,} {verdict}" for verdict in get_args(Verdict) if counts[verdict]]
    return f"Functions: {', '.join(parts + [f'{pair.unchanged:,} unchanged'] * bool(pair.unchanged))}."


def omissions(pair: Pair) -> list[str]:
    return [
        f"{side} build: {line}"
        for side, result in (("Old", pair.old), ("New", pair.new))
        for line in gaps(result)
    ]


def conclusion(comparison: Comparison) -> list[str]:
    """How the gate went, and what it could not see."""
    lines = []
    if comparison.failed:
        lines.append(f"Gate failed: {'; '.join(comparison.failures)}.")
    elif comparison.fail_above is not None:
        lines.append(
            f"Gate passed: nothing that was compared is more than {comparison.fail_above:g}% slower."
        )
    names = list(dict.fromkeys(f.name[:60] for pair in comparison.pairs for f in pair.functions if f.reason))
    if names:
        lines.append(f"{counted(len(names), 'function')} not compared, or only in part: {listed(names, 3)}.")
    return lines


def _remarks(change: Change) -> list[str]:
    return [*filter(None, [change.reason]), *change.notes]


def _function_rows(change: FunctionChange) -> Iterator[Row]:
    loops, remarks = change.loops, _remarks(change)
    if len(loops) == 1 and (loops[0].unit, loops[0].percent) == (change.unit, change.percent):
        loops, remarks = [], remarks + _remarks(loops[0])  # its one loop would only repeat it
    loops = sorted(
        (loop for loop in loops if loop.verdict != "same"),
        key=lambda loop: (not loop.fails, not loop.reason, -abs(loop.percent or 0)),
    )
    if len(loops) > _MOST_LOOPS:
        remarks.append(f"{counted(len(loops) - _MOST_LOOPS, 'more loop')} not shown")
    yield Row(change, change.name, False, "; ".join(dict.fromkeys(remarks)))
    for loop in loops[:_MOST_LOOPS]:
        places = dict.fromkeys(f"{at:#x}" for at in (loop.old_address, loop.new_address) if at is not None)
        yield Row(loop, f"loop at {', now '.join(places)}", True, "; ".join(_remarks(loop)))


def rows(pair: Pair, top: int) -> tuple[list[Row], str]:
    """The first `top` functions of each verdict with their loops, and a line on the rest."""
    counts: Counter[str] = Counter()
    found: list[Row] = []
    for change in pair.functions:
        counts[change.verdict] += 1
        if counts[change.verdict] <= top:
            found += _function_rows(change)
    rest = [f"{count - top:,} {verdict}" for verdict, count in counts.items() if count > top]
    return found, f"Not shown: {', '.join(rest)}; --csv gives every row." if rest else ""


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."
