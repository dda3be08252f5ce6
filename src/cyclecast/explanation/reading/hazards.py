"""Costs that a small change would remove. A gain comes from running the pipeline again without one."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cyclecast.analysis.executions import (
    ALIASES,
    AMOUNT,
    CROSSES_LINE,
    FAILS_TO_FORWARD,
    FLAGS,
    FORWARDED,
    ROW,
    SOURCE,
    SPLIT_LOAD,
    SPLIT_STORE,
    STRADDLES,
    Executions,
)
from cyclecast.core.correction import pipeline_cycles
from cyclecast.core.machine import Machine
from cyclecast.core.pipeline import LATENCIES, TIME
from cyclecast.core.table import INPUTS, NO_WAIT
from cyclecast.explanation import summaries
from cyclecast.explanation.links import register_name
from cyclecast.explanation.reading.runs import Run
from cyclecast.explanation.reading.timings import timings
from cyclecast.explanation.result import Hazard, HazardKind
from cyclecast.isa.blocks import is_branch, members, offsets
from cyclecast.isa.instruction import NO_REGISTER, Read
from cyclecast.prediction.core_predictor import CoreModel

_LINE = 64  # bytes
_LEAST_GAIN, _LEAST_LEARNED_GAIN = 0.02, 0.05  # of the figure


class _Found(NamedTuple):
    sites: list[int]
    words: Callable[[], str]
    is_named_anyway: bool = False  # it is certain, so that to know that it is harmless is worth a line


def find_hazards(core: CoreModel, runs: Sequence[Run]) -> list[list[Hazard]]:
    """For runs of one batch. Instructions are sites, and gains are shares of the run's cycles."""
    hazards: list[list[Hazard]] = [[] for _ in runs]
    for kind, (find, remove) in _KINDS.items():
        if not (suspects := [(run, found) for run in runs if (found := find(run)).sites]):
            continue
        changed = _only(runs[0].batch.executions, [run.path for run, _ in suspects])
        totals = remove(core.machine, changed).totals(changed)
        batch_kind = runs[0].batch.kind
        plain = pipeline_cycles(totals, core.machine, batch_kind == "call").tolist()
        corrected = core.figures(changed, batch_kind, totals).cycles.tolist()
        for (run, found), without, figure in zip(suspects, plain, corrected, strict=True):
            # The correction has learned some of these costs, but it also moves a little with any change.
            gain, is_slower = 1 - figure / run.corrected, 1 - without / run.cycles >= _LEAST_GAIN
            gain = gain if gain >= (_LEAST_GAIN if is_slower else _LEAST_LEARNED_GAIN) else 0.0
            if gain or found.is_named_anyway:
                hazard = Hazard(kind=kind, summary=found.words(), instructions=tuple(found.sites), gain=gain)
                hazards[run.path].append(hazard)
    return [sorted(each, key=lambda hazard: -hazard.gain) for each in hazards]


def _only(executions: Executions, paths: list[int]) -> Executions:
    """A copy of some paths, to be changed."""
    lengths = np.diff(executions.starts)[paths]
    kept = members(executions.starts[paths], lengths)
    return executions._replace(
        operands=executions.operands._replace(reads=executions.operands.reads.copy()),
        columns=executions.columns[kept],
        weights=executions.weights[kept],
        starts=offsets(lengths),
        footprints=executions.footprints[paths],
    )


def _clearing(flags: int, instead: int = 0) -> Callable[[Machine, Executions], Machine]:
    def remove(machine: Machine, executions: Executions) -> Machine:
        column = executions.columns[:, FLAGS]
        column[column & flags > 0] |= instead
        column &= ~flags
        return machine

    return remove


def _store_before(run: Run, load: int, flag: int) -> int:
    """The site of the store that a load with this flag meets."""
    columns = run.batch.executions.columns
    execution = next(
        e for e in reversed(run.span) if run.site_of[e] == load and columns.item(e, FLAGS) & flag
    )
    left, site = columns.item(execution, SOURCE), load
    while left and execution > run.span[0]:
        execution -= 1
        site = run.site_of[execution]
        left -= bool(run.works[site].record.store.size)
    return site


def _aliasing(run: Run) -> _Found:
    loads = [index for index, site in enumerate(run.sites) if site.aliases] if run.totals.aliases else []

    def words() -> str:
        store = run.texts[_store_before(run, loads[0], ALIASES)]
        return summaries.aliasing([run.texts[load] for load in loads], store)

    return _Found(loads, words, True)


def _splits(run: Run) -> _Found:
    if not (run.totals.split_loads or run.totals.split_stores):
        return _Found([], str)
    rates = {i: max(s.split_loads, s.split_stores) / s.runs for i, s in enumerate(run.sites) if s.runs}
    split = sorted((index for index, rate in rates.items() if rate), key=lambda index: -rates[index])
    texts = [run.texts[index] for index in split]
    is_assumed = bool(split) and run.sites[split[0]].floating > 0
    return _Found(split, lambda: summaries.splits(texts, rates[split[0]], is_assumed), not is_assumed)


def _failed_forwards(run: Run) -> _Found:
    loads = (
        [i for i, site in enumerate(run.sites) if site.failed_forwards] if run.totals.failed_forwards else []
    )

    def words() -> str:
        store = run.texts[_store_before(run, loads[0], FAILS_TO_FORWARD)]
        return summaries.failed_forwarding([run.texts[load] for load in loads], store)

    return _Found(loads, words, True)


def _false_dependencies(run: Run) -> _Found:
    """Those that are the last input to arrive, in the last executions of the path."""
    has_suspects = any(work.needless_reads for work in run.works)
    waiting: dict[int, int] = {}
    for execution in reversed(run.span[-2 * len(run.sites) :]) if has_suspects else ():
        site, has_producer = run.site_of[execution], run.times[execution, TIME.producer] >= 0
        if has_producer and run.times[execution, TIME.role] in run.works[site].needless_reads:
            waiting[site] = execution
    sites = sorted(waiting)

    def words() -> str:
        execution, texts = waiting[sites[0]], [run.texts[site] for site in sites]
        is_partial = run.times[execution, TIME.role] == Read.MERGED  # then its text names only the part
        number = int(run.times[execution, TIME.register])
        register = register_name(run.table.glossary, number, "" if is_partial else texts[0])
        return summaries.false_dependency(texts, register, is_partial)

    return _Found(sites, words)


def _without_false_dependencies(machine: Machine, executions: Executions) -> Machine:
    blocks, operands, table = executions.blocks, executions.operands, timings(machine)
    for encoding in np.unique(blocks.encoding[executions.columns[:, ROW]]).tolist():
        if roles := table(blocks.instructions[blocks.record.item(encoding)]).needless_reads:
            reads = operands.reads[operands.read_starts[encoding] : operands.read_starts[encoding + 1]]
            reads[[role in roles for role in reads[:, 1].tolist()], 0] = NO_REGISTER
    changed = copy.copy(machine)  # the first run has numbered every row that these paths use
    changed.rows = machine.rows.copy()
    changed.rows[:, LATENCIES + INPUTS.index("destination")] = NO_WAIT
    return changed


def _misalignment(run: Run) -> _Found:
    """A loop that would fit in one line of code, and lies across two."""
    function, loop = run.target.function, run.target.loop
    if not (
        function and loop and run.batch.is_placed and run.totals.fetch_stall and run.totals.line_crossings
    ):
        return _Found([], str)
    blocks = [function.blocks[node] for node in loop.path]
    size = max(block.address + len(block.code) for block in blocks) - min(block.address for block in blocks)
    if size > _LINE or not all(site.is_own for site in run.sites):
        return _Found([], str)
    crossing = [index for index, site in enumerate(run.sites) if site.line_crossings]
    return _Found(crossing, lambda: summaries.misalignment(size))


def _mispredicted_exits(run: Run) -> _Found:
    if not run.totals.mispredictions:
        return _Found([], str)
    exits = [
        index for index, site in enumerate(run.sites) if site.exits and run.works[index].record.is_branch
    ]
    return _Found(exits, lambda: summaries.mispredicted_exits(run.totals.mispredictions))


def _foreseeing_exits(machine: Machine, executions: Executions) -> Machine:
    blocks, columns = executions.blocks, executions.columns
    columns[is_branch(blocks.instructions)[blocks.instruction[columns[:, ROW]]], AMOUNT] = 0
    return machine


_KINDS: dict[HazardKind, tuple[Callable[[Run], _Found], Callable[[Machine, Executions], Machine]]] = {
    "aliasing": (_aliasing, _clearing(ALIASES)),
    "split": (_splits, _clearing(SPLIT_LOAD | SPLIT_STORE)),
    "forwarding": (_failed_forwards, _clearing(FAILS_TO_FORWARD, FORWARDED)),
    "false-dependency": (_false_dependencies, _without_false_dependencies),
    "alignment": (_misalignment, _clearing(CROSSES_LINE | STRADDLES)),
    "exit": (_mispredicted_exits, _foreseeing_exits),
}
