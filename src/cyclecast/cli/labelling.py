"""What the commands that label a table have in common."""

import argparse
from collections import Counter
from pathlib import Path

from cyclecast.labels.table import Table
from cyclecast.progress import note
from cyclecast.text import counted

_MOST_REASONS = 10


def add_table_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", nargs="+", type=Path, metavar="TABLE", help="Parquet or CSV with a 'hex' column")
    add("-o", "--output", required=True, type=Path, metavar="TABLE", help="CSV if so named, else Parquet")


def note_outcomes(table: Table, labels: str, reason_column: str = "reason") -> None:
    """How many rows got `labels`, and why the others did not."""
    reasons = Counter(filter(None, table.columns[reason_column]))
    note(f"labelled {len(table) - reasons.total():,} of {counted(len(table), 'block')} with {labels}")
    for reason, count in reasons.most_common(_MOST_REASONS):
        note(f"{count:>9,}  {reason}")
    if len(reasons) > _MOST_REASONS:
        note(f"the '{reason_column}' column has the others")
