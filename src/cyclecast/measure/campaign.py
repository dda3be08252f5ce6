"""Labelling a whole table: on several cores, in shards, with progress and a journal."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclecast.errors import CyclecastError
from cyclecast.isa import THUMB
from cyclecast.labels.table import Table
from cyclecast.measure.board.settings import BoardSettings
from cyclecast.measure.columns import check_runs_on, energy_columns, relabelled, with_changed_blocks
from cyclecast.measure.host.cores import choose_cores, cpu_name
from cyclecast.measure.host.energy import Energy
from cyclecast.measure.host.job import LOOP
from cyclecast.measure.host.outcome import Outcome
from cyclecast.measure.host.pool import TimerPool
from cyclecast.measure.host.runner import host_stubs
from cyclecast.measure.journal import Journal
from cyclecast.measure.settings import Settings
from cyclecast.progress import note, progress_bar
from cyclecast.text import counted

if TYPE_CHECKING:
    from cyclecast.measure.board.timer import BoardTimer

__all__ = ["BoardSettings", "Settings", "measure_table"]


def measure_table(
    table: Table, settings: Settings, journal: Path | None = None, deadline: float | None = None
) -> Table:
    """The shard's rows, in order, with labels measured here or on a board in place of any that they had.

    Outcomes already in `journal` are reused, and new ones are added; the caller deletes it once the result
    is safe. At `deadline`, a time.monotonic() value, measuring stops and untried rows are left out.
    """
    isa = THUMB if settings.board else host_stubs().ISA
    cpu = settings.board.cpu if settings.board else cpu_name(choose_cores()[0])
    check_runs_on(table, isa, cpu if settings.board else "this machine")
    blocks = table.blocks()
    rows = range(settings.shard[0] - 1, len(blocks), settings.shard[1])
    if not rows:
        raise CyclecastError(f"{table.name} has {counted(len(blocks), 'row')}, so this shard is empty")
    with ExitStack() as stack:
        pool = _pool(stack, settings, deadline)
        log = stack.enter_context(Journal(journal, _identity(blocks, cpu, settings))) if journal else None
        outcomes = log.outcomes if log else {}

        def is_done(row: int) -> bool:
            return row in outcomes and pool.trusts(outcomes[row])

        if outcomes:
            note(f"resuming from {journal}: {counted(len(outcomes), 'block')} done")
        bar = stack.enter_context(progress_bar("measuring", len(rows), initial=len(outcomes), unit=" blocks"))
        while (pending := [row for row in rows if not is_done(row)]) and not pool.should_stop():
            bar.total = bar.n + len(pending)
            for batch in stack.enter_context(closing(pool.label(blocks, pending))):
                outcomes |= batch
                if log:
                    log.record(batch)
                bar.update(len(batch))
    pool.warn()
    tried = list(filter(is_done, rows))
    fixed = {"cpu": cpu, "isa": isa, "definition": settings.definition} | pool.labels
    labelled = relabelled(table, tried, _label_columns([outcomes[row] for row in tried], fixed, settings))
    if settings.board:
        return with_changed_blocks(labelled, [(outcomes[row].hex, outcomes[row].removed) for row in tried])
    return labelled


def _pool(stack: ExitStack, settings: Settings, deadline: float | None) -> "TimerPool | BoardTimer":
    if settings.board is None:
        return TimerPool(stack, settings, deadline)
    from cyclecast.measure.board.timer import BoardTimer

    return BoardTimer(stack, settings, settings.board, deadline)


def _identity(blocks: Sequence[bytes], cpu: str, settings: Settings) -> str:
    """Changes with anything that would change the labels."""
    digest = hashlib.sha256(repr((cpu, replace(settings, jobs=None))).encode())
    for block in blocks:
        digest.update(len(block).to_bytes(8, "little") + block)
    return digest.hexdigest()


def _label_columns(
    outcomes: Sequence[Outcome], fixed: dict[str, str], settings: Settings
) -> dict[str, list[Any]]:
    varying = ["cycles", "spread", "reason", *(["loop_control"] if settings.definition == LOOP else [])]
    columns = {name: [getattr(outcome, name) for outcome in outcomes] for name in varying}
    columns |= {name: [value] * len(outcomes) for name, value in fixed.items()}
    if settings.energy:
        columns |= energy_columns([outcome.energy or Energy(reason=outcome.reason) for outcome in outcomes])
    return columns
