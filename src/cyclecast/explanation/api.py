"""`cyclecast.explain`: from a file or some bytes to the accounts of its costliest loops or blocks."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from cyclecast.analysis.joining import plain_loops
from cyclecast.analysis.program import Program
from cyclecast.core.folder import Model
from cyclecast.errors import CyclecastError
from cyclecast.explanation.accounts import explain_blocks, explain_other_loops, explain_plain_loops
from cyclecast.explanation.core import Core, why_unexplainable
from cyclecast.explanation.result import Account, Explanation, Share
from cyclecast.inputs.dwarf import source_lines
from cyclecast.inputs.quoting import Roots, source_texts
from cyclecast.memory import collector_paused
from cyclecast.prediction.api import Folder, Request, file_of, load, predict_loaded
from cyclecast.prediction.result import BlockCost, LoopCost, Prediction
from cyclecast.prediction.sources import Source

if TYPE_CHECKING:
    from cyclecast.labels.table import Table

DEFAULT_TOP = 5

Subject = LoopCost | tuple[str, BlockCost]  # a block comes with its function's name, or its row's


def explain(
    source: Source,
    cpu: str | None = None,
    *,
    model: Folder | None = None,
    function: str | None = None,
    isa: str | None = None,
    base: int | None = None,
    markers: bool = True,
    top: int | None = DEFAULT_TOP,
    source_roots: Roots = (),
) -> Explanation:
    """What `predict` gives, with an account of the `top` costliest loops, or blocks where there is no loop.

    `top=None` explains them all. Source is quoted from under the working folder and `source_roots`.
    The other arguments are those of `predict`.
    """
    return explanation(source, Request(cpu, model, function, isa, base, markers=markers), top, source_roots)[
        0
    ]


@collector_paused()
def explanation(
    source: Source, request: Request, top: int | None, roots: Roots = ()
) -> "tuple[Explanation, Program | Table, Model]":
    code, model = load(source, request)
    if reason := why_unexplainable(model):
        raise CyclecastError(reason)
    result = predict_loaded(code, model, request)
    ranked = subjects(result)
    accounts = explain_subjects(ranked[:top], result, code, model)
    if path := file_of(source, request):
        _add_sources(path, [share for account in accounts for share in account.instructions], roots)
    fields = msgspec.structs.asdict(result)
    return Explanation(**fields, explained=accounts, omitted=len(ranked) - len(accounts)), code, model


def does_own_work(loop: LoopCost) -> bool:
    return bool(loop.cycles) and not loop.works_elsewhere


def subjects(result: Prediction) -> list[Subject]:
    """The loops, those that do their own work first; then the blocks of functions that have no loop."""

    def rank(loop: LoopCost) -> tuple[float, bool, float]:
        return -(loop.weight or 0), not does_own_work(loop), -(loop.own_cycles or 0)

    if result.functions:
        headers, at = (
            {loop.header for loop in result.loops},
            {block.address: block for block in result.blocks},
        )
        straight = [function for function in result.functions if headers.isdisjoint(function.blocks)]
        blocks = [(function.name, at[address]) for function in straight for address in function.blocks]
    else:
        blocks = [(f"row {number}", block) for number, block in enumerate(result.blocks, 1)]
    costly = [named for named in blocks if named[1].cycles != 0] or ([] if result.loops else blocks)
    costly.sort(key=lambda named: (-(named[1].weight or 0), -(named[1].cycles or 0)))
    return [*sorted(result.loops, key=rank), *costly]


def explain_subjects(
    chosen: Sequence[Subject], result: Prediction, code: "Program | Table", model: Model
) -> list[Account]:
    """One account for each, in order. The model must be one that `why_unexplainable` accepts."""
    if not chosen:
        return []
    core = Core(model)
    accounts = explain_blocks(core, [subject for subject in chosen if isinstance(subject, tuple)])
    if isinstance(code, Program):
        costs = {subject.header: subject for subject in chosen if isinstance(subject, LoopCost)}
        plain = {id(loop) for _, loop in plain_loops(code)}
        loops = [
            (function, loop, costs[header])
            for function in code.functions
            for loop in function.loops
            if (header := function.blocks[loop.header].address) in costs
        ]
        accounts += explain_plain_loops(core, [each for each in loops if id(each[1]) in plain])
        blocks = {block.address: block for block in result.blocks}
        accounts += explain_other_loops(core, [each for each in loops if id(each[1]) not in plain], blocks)
    by_cost = {id(account.cost): account for account in accounts}
    return [by_cost[id(subject[1] if isinstance(subject, tuple) else subject)] for subject in chosen]


def _add_sources(path: Path, shares: list[Share], roots: Roots) -> None:
    lines = source_lines(path, [share.address for share in shares])
    texts = source_texts(lines, path, roots)
    for share, line in zip(shares, lines, strict=True):
        if line:
            share.file, share.line, share.source = line.file, line.line, texts.get(line)
