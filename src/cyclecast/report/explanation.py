"""An explanation for the terminal: each loop's bottleneck in words, over its assembly."""

import posixpath
import shutil
import textwrap
from collections.abc import Callable
from functools import partial
from typing import TextIO

from cyclecast.explanation.result import Account, Explanation, Link, Share
from cyclecast.explanation.summaries import headroom
from cyclecast.labels.kinds import MEANINGS
from cyclecast.prediction.sources import RAW_CODE
from cyclecast.report.colour import Style, paint
from cyclecast.report.terminal import DERIVED, cost_cells, heat, page
from cyclecast.report.wording import figure, remarks
from cyclecast.text import printable

_BAR = 10  # characters for the whole figure
_WIDEST_TEXT = 48  # longer instructions push their own remark to the right

Painter = Callable[[str, Style], str]


def explanation_text(result: Explanation, stream: TextIO) -> str:
    lines: list[str] = []
    for account in result.explained:
        lines += ["", *_account(account, partial(paint, stream=stream))]
    if result.omitted:
        lines += [
            "",
            f"{result.omitted:,} more not shown; --function NAME picks a function, and --top 0 shows all.",
        ]
    kinds = {account.kind for account in result.explained}
    closing = [
        *[f"A loop's figure is the {MEANINGS['loop']}."] * ("loop" in kinds),
        *[f"A block's figure is the {MEANINGS['unrolled']}, as if the block repeated."] * ("block" in kinds),
        "Causes and shares are read from the model, not measured.",
        *[heat(result)] * (len(result.functions) > 1),
        *[DERIVED] * any(getattr(account.cost, "derived", False) for account in result.explained),
    ]
    headline, _, rest = page(result, [], closing).partition("\n")  # `page` would spell out the colours
    return "\n".join([headline, *lines, rest])


def _wrapped(text: str) -> list[str]:
    width = min(max(60, shutil.get_terminal_size((120, 0)).columns), 110)
    return textwrap.wrap(
        printable(text), width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )


def _title(account: Account) -> str:
    name = account.function
    if name.startswith("row ") and not account.address:
        place = name.capitalize()
    else:
        place = f"{account.kind.capitalize()} at {account.address:#x}{f' in {name}' * (name != RAW_CODE)}"
    if account.cost.cycles is None:
        return place
    cycles, interval, *_ = cost_cells(account.cost)
    per = " per iteration" * (account.kind == "loop")
    return f"{place}: {cycles} cycles{f' ({interval})' * bool(interval)}{per}"


def _account(account: Account, painted: Painter) -> list[str]:
    lines = [painted(printable(_title(account)), "bold")]
    lines += [painted(line, "yellow") for line in _wrapped(account.summary)]
    for remark in (headroom(account), *account.notes, *(f"Note: {each}." for each in remarks(account.cost))):
        lines += _wrapped(remark)
    if not account.instructions:
        return lines

    marks = instruction_marks(account)
    total = sum(share.cycles for share in account.instructions) or 1.0
    digits = max(len(f"{share.address:x}") for share in account.instructions)
    width = max((len(s.text) for s in account.instructions if len(s.text) <= _WIDEST_TEXT), default=0)
    lines += ["", painted("  cycles", "dim")]
    place = None
    for index, share in enumerate(account.instructions):
        if share.file and place != (share.file, share.line):
            place = share.file, share.line
            lines.append(" " * (_BAR + 10) + painted(printable(_source(share)), "cyan"))
        bar = "#" * round(_BAR * share.cycles / total)
        cycles = f"{share.cycles:.2f}" if share.cycles >= 0.005 else ""
        row = f"  {cycles:>6} {bar:{_BAR}} {share.address:{digits}x}  {printable(share.text):{width}}"
        lines.append(f"{row}  {painted(marks[index], 'yellow')}" if index in marks else row.rstrip())
    if account.elsewhere:
        lines.append(f"  {figure(account.elsewhere):>6} in callees and inner loops")
    return lines


def _source(share: Share) -> str:
    return f"{posixpath.basename(share.file or '')}:{share.line}  {(share.source or '').strip()}".rstrip()


def instruction_marks(account: Account) -> dict[int, str]:
    """What to say beside each instruction that has a part in the bottleneck."""
    bound = account.bottleneck
    if bound is None:
        return {}
    if bound.cause in ("units", "branch"):
        return dict.fromkeys(bound.instructions, bound.name)
    marks: dict[int, list[str]] = {}
    for link in account.links:
        marks.setdefault(link.consumer, []).append(_step(account, link, bound.cause == "stalls"))
    if account.links and bound.cause != "stalls":
        marks.setdefault(account.links[0].producer, ["chain starts"])
    return {index: "; ".join(said) for index, said in marks.items()}


def _step(account: Account, link: Link, is_stall: bool) -> str:
    origin = (
        "itself" if link.producer == link.consumer else f"{account.instructions[link.producer].address:x}"
    )
    earlier = ("", ", carried", ", carried twice")[link.iterations]
    said = f"{link.carrier} from {origin}{earlier}{f' ({link.note})' * bool(link.note)}"
    return f"stalls {link.cycles:.1f} for {said}" if is_stall else f"chain +{link.cycles:.1f}: {said}"
