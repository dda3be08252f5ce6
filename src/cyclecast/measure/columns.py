"""Putting new labels into a table."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from cyclecast.errors import CyclecastError
from cyclecast.labels.table import Table
from cyclecast.measure.host.energy import Energy

_LABEL_COLUMNS = {"cycles", "spread", "reason", "cpu", "isa", "definition", "source"}
_LABEL_COLUMNS |= {"loop_control", "code_memory"}


def check_runs_on(table: Table, isa: str, machine: str) -> None:
    if (stated := table.isa()) not in (None, isa):
        raise CyclecastError(f"{table.name} holds {stated} code, but {machine} runs only {isa}")


def is_energy_column(title: str) -> bool:
    return title.strip().casefold().startswith("energy_")


def energy_columns(energies: Sequence[Energy]) -> dict[str, list[Any]]:
    return {
        f"energy_{field.name}": [getattr(each, field.name) for each in energies] for field in fields(Energy)
    }


def with_changed_blocks(table: Table, changes: Sequence[tuple[str | None, str | None]]) -> Table:
    """A label belongs to the code that ran. Each change is that code and what was removed, or two Nones."""
    blank = [None] * len(table)
    codes, originals, removed = (
        list(table.column(name) or blank) for name in ("hex", "original_hex", "removed")
    )
    for row, (code, names) in enumerate(changes):
        if code:
            codes[row], originals[row], removed[row] = code, str(codes[row]), names
    columns = {
        title: codes if cells is table.column("hex") else cells for title, cells in table.columns.items()
    }
    return Table(columns, table.places, table.name).with_columns(original_hex=originals, removed=removed)


def relabelled(table: Table, rows: Sequence[int], labels: dict[str, list[Any]]) -> Table:
    """These rows with the new label columns, and with none of the labels that they had."""
    kept = {
        title: [cells[row] for row in rows]
        for title, cells in table.columns.items()
        if title.strip().casefold() not in _LABEL_COLUMNS and not is_energy_column(title)
    }
    return Table(kept | labels, [table.places[row] for row in rows] if table.places else (), table.name)
