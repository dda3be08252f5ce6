"""What the commands that label a table have in common."""

import argparse
from collections import Counter
from pathlib import Path

from cyclecast.errors import CyclecastError
from cyclecast.labels.table import Table
from cyclecast.progress import note
from cyclecast.text import counted

_MOST_REASONS = 10


def add_table_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", nargs="+", type=Path, metavar="TABLE", help="Parquet or CSV with a 'hex' column")
    add("-o", "--output", required=True, type=Path, metavar="TABLE", help="CSV if so named, else Parquet")


def check_writable(output: Path) -> None:
    """Refuse now what would otherwise fail after all the work."""
    if output.is_dir():
        raise CyclecastError(f"{output} is a folder; give -o the name of a table")
    if not output.parent.is_dir():
        raise CyclecastError(f"there is no folder {output.parent} to write {output.name} in")


def note_outcomes(table: Table, labels: str, reason_column: str = "reason") -> None:
    """How many rows got `labels`, and why the others did not."""
    reasons = Counter(filter(None, table.columns[reason_column]))
    note(f"labelled {len(table) - reasons.total():,} of {counted(len(table), 'block')} with {labels}")
    for reason, count in reasons.most_common(_MOST_REASONS):
        note(f"{count:>9,}  {reason}")
    if len(reasons) > _MOST_REASONS:
        note(f"the '{reason_column}' column has the others")
