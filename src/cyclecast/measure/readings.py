"""Energy labels from an external meter's readings."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from cyclecast.errors import CyclecastError
from cyclecast.labels.numbers import numbers
from cyclecast.labels.table import Table
from cyclecast.measure.columns import energy_columns, is_energy_column
from cyclecast.measure.host.energy import Energy, energy_of
from cyclecast.progress import note
from cyclecast.text import counted, listed

_SETTING_COLUMNS = ("cpu", "isa", "definition")


def import_energy(table: Table, readings: Table) -> Table:
    """The table with energy labels from `readings`, matched by machine code. Nothing is run."""
    nanojoules, idle_watts = _nanojoules(readings)
    rows_of: dict[bytes, list[int]] = defaultdict(list)
    for row, block in enumerate(readings.blocks()):
        rows_of[block].append(row)
    blocks = table.blocks()
    unmatched = rows_of.keys() - set(blocks)
    if len(unmatched) == len(rows_of):
        raise CyclecastError(f"no block of {readings.name} is in {table.name}")
    if unmatched:
        note(f"left out the readings of {counted(len(unmatched), 'block')} that {table.name} lacks")
    domain, source = _only_value(readings, "domain"), f"meter:{Path(readings.name).name}"

    def energy(rows: list[int]) -> Energy:
        details = Energy(
            source=source,
            domain=domain,
            idle_w=median(idle_watts[row] for row in rows) if idle_watts else None,
            idle_policy="subtracted" if idle_watts else "as read",
        )
        return energy_of([nanojoules[row] for row in rows], details)

    energies, missing = (
        {block: energy(rows) for block, rows in rows_of.items()},
        Energy(reason="has no reading"),
    )
    kept = {title: cells for title, cells in table.columns.items() if not is_energy_column(title)}
    return Table(kept, table.places, table.name).with_columns(
        **_settings_columns(table, readings),
        **energy_columns([energies.get(block, missing) for block in blocks]),
    )


def _nanojoules(readings: Table) -> tuple[list[float], list[float] | None]:
    """Each row's energy per execution, and the idle power that was taken off it."""

    def has(*names: str) -> bool:
        return all(readings.column(name) is not None for name in names)

    if has("energy_nj"):
        if has("idle_watts"):
            raise CyclecastError(
                f"{readings.name}: idle_watts cannot be taken off energy_nj; give joules or watts"
            )
        return _quantities(readings, "energy_nj"), None
    if has("joules", "executions"):
        joules = _quantities(readings, "joules")
    elif has("watts", "seconds", "executions"):
        joules = _products(_quantities(readings, "watts"), _quantities(readings, "seconds"))
    else:
        raise CyclecastError(
            f"{readings.name} needs the column energy_nj; or joules and executions; "
            "or watts, seconds and executions"
        )
    idle_watts = None
    if has("idle_watts"):
        if not has("seconds"):
            raise CyclecastError(f"{readings.name} needs a seconds column to go with idle_watts")
        idle_watts = _quantities(readings, "idle_watts", zero_allowed=True)
        idle_joules = _products(idle_watts, _quantities(readings, "seconds"))
        joules = [total - idle for total, idle in zip(joules, idle_joules, strict=True)]
    return _products(joules, [1e9 / count for count in _quantities(readings, "executions")]), idle_watts


def _products(left: Sequence[float], right: Sequence[float]) -> list[float]:
    return [a * b for a, b in zip(left, right, strict=True)]


def _quantities(readings: Table, name: str, zero_allowed: bool = False) -> list[float]:
    values = numbers(readings.column(name) or [])
    bad = [
        row for row, value in enumerate(values) if not (0 < value < math.inf or (zero_allowed and value == 0))
    ]
    if bad:
        raise readings.fault(bad, f"{name} must be a positive number")
    return values


def _values(table: Table, name: str) -> list[str]:
    return sorted({str(cell).strip() for cell in table.column(name) or () if cell})


def _only_value(readings: Table, name: str) -> str | None:
    values = _values(readings, name)
    if len(values) > 1:
        raise CyclecastError(f"{readings.name} mixes more than one {name}: {listed(values)}")
    return values[0] if values else None


def _settings_columns(table: Table, readings: Table) -> dict[str, list[Any]]:
    """What the readings say of how they were taken. It must fit the labels that the table has."""
    columns = {}
    for name in _SETTING_COLUMNS:
        if value := _only_value(readings, name):
            if others := [other for other in _values(table, name) if other != value]:
                raise CyclecastError(
                    f"{readings.name} is for {name} {value}, but {table.name} is for {listed(others)}"
                )
            columns[name] = [value] * len(table)
    if table.column("source") is None and table.column("cycles") is None:
        columns["source"] = ["measured"] * len(table)
    return columns
