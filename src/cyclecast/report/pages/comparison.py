"""A comparison as a page: what changed, with the old and the new code side by side."""

import posixpath
from pathlib import Path

from cyclecast.analysis.program import Block, Function
from cyclecast.comparison.result import Change, Comparison, Pair
from cyclecast.explanation.accounts import explain_plain_loops
from cyclecast.explanation.core import Core
from cyclecast.inputs.quoting import Roots
from cyclecast.memory import collector_paused
from cyclecast.prediction.pricing import Pricer
from cyclecast.prediction.result import Prediction
from cyclecast.report.pages.code import Sources, add_accounts, check_size, priced_function
from cyclecast.report.pages.data import Cell, Code, Column, List, Page, Pane, Row, Tone, amount, place
from cyclecast.report.pages.prediction import assumptions
from cyclecast.report.pages.rebuilding import NO_TABLES, Outline, explaining_model, rebuilt_function
from cyclecast.report.pages.render import render
from cyclecast.report.terminal import DERIVED
from cyclecast.report.wording import figure, gaps, headline
from cyclecast.text import counted

_TONES: dict[str, Tone] = {"slower": "bad", "faster": "good"}
_COLUMNS = [
    Column("Function"),
    Column("CPU"),
    Column("Verdict"),
    Column("Change", "above zero is slower"),
    Column("Old cycles"),
    Column("New cycles"),
    Column("Per", "the unit of work"),
    Column("Old address"),
    Column("New address"),
    Column("Notes"),
]


class _Side:
    """One prediction's functions, added to the page's."""

    def __init__(self, result: Prediction, caption: str, codes: list[Code], sources: Sources) -> None:
        self._caption, first = caption, len(codes)
        self._panes: dict[int, tuple[int, int]] = {}  # by a block's address
        blocks, loops = {b.address: b for b in result.blocks}, {loop.header: loop for loop in result.loops}
        functions = []
        for cost in result.functions:
            own = [blocks[address] for address in cost.blocks]
            flow = [Block(b.address, bytes.fromhex(b.hex), b.instructions, callee=b.callee) for b in own]
            outlines = [Outline(at, loops[at].depth, loops[at].blocks) for at in cost.blocks if at in loops]
            functions.append(rebuilt_function(cost.name, cost.address, cost.isa, flow, outlines))
            self._panes |= {address: (len(codes), index) for index, address in enumerate(cost.blocks)}
            codes.append(priced_function(functions[-1], cost, blocks, loops))
        sources.add(Path(result.input), codes[first:])
        self._explain(result, functions, codes)

    def _explain(self, result: Prediction, functions: list[Function], codes: list[Code]) -> None:
        costs = {loop.header: loop for loop in result.loops}
        plain = [
            (function, loop, costs[function.blocks[loop.header].address])
            for function in functions
            for loop in function.loops
            if loop.path and function.isa == result.isa
        ]
        if not plain or not (model := explaining_model(result.cpu, result.isa)):
            return
        sample = [block for block in result.blocks if block.cycles][:20]
        again = Pricer.of(model, "unrolled")(
            [bytes.fromhex(block.hex) for block in sample], [0] * len(sample)
        )
        if any(abs((b.cycles or 0) - (a.cycles or 0)) > 0.01 for a, b in zip(sample, again, strict=True)):
            return  # the result came from another model of the same name
        for account in explain_plain_loops(Core(model), plain):
            add_accounts(codes[self._panes[account.address][0]], [account])

    def pane(self, address: int | None, is_loop: bool) -> Pane:
        if address not in self._panes:
            return Pane(None, caption=f"{self._caption}: not there")
        code, block = self._panes[address]
        return Pane(code, block if is_loop else None, self._caption)


@collector_paused()
def comparison_page(comparison: Comparison, roots: Roots = ()) -> str:
    pairs = comparison.pairs
    results = list({id(result): result for pair in pairs for result in (pair.old, pair.new)}.values())
    check_size(sum(block.instructions for result in results for block in result.blocks))
    codes: list[Code] = []
    sources, functions, loops = Sources(roots), [], []
    for pair in pairs:
        old, new = (
            _Side(*side, codes, sources) for side in zip((pair.old, pair.new), _captions(pair), strict=True)
        )
        cpu = pair.new.cpu * (len(pairs) > 1)
        for function in pair.functions:
            functions.append(_row(function.name, cpu, function, old, new, is_loop=False))
            loops += [_row(function.name, cpu, loop, old, new, is_loop=True) for loop in function.loops]
            hottest = next((loop for loop in function.loops if loop.percent is not None), None)
            if hottest:  # open at the loop, unless that lies in a callee
                opened = zip(
                    functions[-1].panes, _row("", "", hottest, old, new, is_loop=True).panes, strict=True
                )
                functions[-1].panes = [
                    inner if inner.code == whole.code else whole for whole, inner in opened
                ]
    first = pairs[0]
    is_one_build = first.old.cpu != first.new.cpu
    names = [first.old.cpu, ", ".join(p.new.cpu for p in pairs)] if is_one_build else _names(first)
    return render(
        Page(
            kind="Comparison",
            title=f"{posixpath.basename(first.old.input)}: " * is_one_build + " → ".join(names),
            facts=[*dict.fromkeys(map(headline, results)), *map(_tally, pairs)],
            verdict=_verdict(comparison),
            warnings=list(dict.fromkeys(f"{r.input} on {r.cpu}: {gap}" for r in results for gap in gaps(r))),
            footnotes=[
                "Each change compares cycles per unit of work, so that an unrolled or vectorised loop "
                "is compared fairly.",
                NO_TABLES,
                DERIVED,
                *dict.fromkeys(f"{result.cpu}: {assumptions(result)}" for result in results),
            ],
            heat="cycles",
            lists=[List("Functions", _COLUMNS, functions), *[List("Loops", _COLUMNS, loops)] * bool(loops)],
            codes=codes,
            lines=sources.lines,
        )
    )


def _names(pair: Pair) -> list[str]:
    """Without the folders that the two share."""
    shared = posixpath.commonprefix([pair.old.input, pair.new.input]).rfind("/") + 1
    return [pair.old.input[shared:], pair.new.input[shared:]]


def _captions(pair: Pair) -> tuple[str, str]:
    return (pair.old.cpu, pair.new.cpu) if pair.old.cpu != pair.new.cpu else ("Old", "New")


def _tally(pair: Pair) -> str:
    verdicts = [function.verdict for function in pair.functions]
    counts = [f"{verdicts.count(verdict):,} {verdict}" for verdict in dict.fromkeys(verdicts)]
    return f"On {pair.new.cpu}: {', '.join([*counts, counted(pair.unchanged, 'function') + ' unchanged'])}"


def _verdict(comparison: Comparison) -> tuple[Tone, str] | None:
    if comparison.fail_above is None:
        return None
    if comparison.failed:
        return "bad", f"Failed: {'; '.join(comparison.failures)}"
    return "good", f"Passed: nothing is more than {comparison.fail_above:g}% slower"


def _row(name: str, cpu: str, change: Change, old: _Side, new: _Side, is_loop: bool) -> Row:
    said = [*filter(None, [change.reason]), *change.notes]
    cells: list[Cell] = [
        name,
        cpu,
        change.verdict + ", fails" * change.fails,
        "" if change.percent is None else amount(change.percent, f"{change.percent:+,.1f}%"),
        *(
            "" if each is None else amount(each, figure(each))
            for each in (change.old_cycles, change.new_cycles)
        ),
        change.unit or "",
        place(change.old_address),
        place(change.new_address),
        "; ".join(said),
    ]
    panes = [old.pane(change.old_address, is_loop), new.pane(change.new_address, is_loop)]
    return Row(cells, panes, "bad" if change.fails else _TONES.get(change.verdict, ""), said)
