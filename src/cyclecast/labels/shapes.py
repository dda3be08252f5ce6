"""What a table may hold, in any format. A small packed file can stand for far more than fits in memory."""

from collections import Counter
from collections.abc import Sequence

from cyclecast.errors import CyclecastError
from cyclecast.text import listed

MAX_ROWS = 20_000_000
MAX_COLUMNS = 16_384  # as many as a spreadsheet has
MAX_CELLS = 400_000_000
MAX_UNPACKED_BYTES = 2 << 30


def column_key(title: str) -> str:
    return title.strip().casefold()


def check_size(name: str, rows: int = 0, cells: int = 0, size: int = 0) -> None:
    for amount, most, limit in (
        (rows, MAX_ROWS, f"{MAX_ROWS:,} rows"),
        (cells, MAX_CELLS, f"{MAX_CELLS:,} cells"),
        (size, MAX_UNPACKED_BYTES, f"{MAX_UNPACKED_BYTES >> 30} GiB unpacked"),
    ):
        if amount > most:
            raise CyclecastError(f"{name} is over the limit of {limit} for a table; split it")


def check_titles(name: str, titles: Sequence[str]) -> None:
    if len(titles) > MAX_COLUMNS:
        raise CyclecastError(f"{name} is over the limit of {MAX_COLUMNS:,} columns for a table")
    counts = Counter(filter(None, map(column_key, titles)))
    if repeated := sorted(title for title, count in counts.items() if count > 1):
        raise CyclecastError(f"{name} has more than one column called {listed(repeated)}")
