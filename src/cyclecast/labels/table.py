"""Reading and writing tables of blocks: Parquet, or CSV as people save it."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from cyclecast.errors import CyclecastError
from cyclecast.files import replacing
from cyclecast.inputs.hex import parse_hex
from cyclecast.isa import canonical_isa
from cyclecast.text import listed, printable

FORMAT_VERSION = 1
MAX_TEXT_CHARACTERS = 1 << 30
_VERSION_KEY = b"cyclecast.format"
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 100
_LONGEST_WORD = 200
_BHIVE_ROW = re.compile(r'"?[0-9a-fA-F]*"?([,;\t])"?-?[0-9][0-9.,]*"?\s*')
_BHIVE_ITERATIONS = 100
_BHIVE_LEAST_MEDIAN = 20  # no CPU runs the typical block 100 times in fewer cycles
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_QUOTED = re.compile(r'[",\r\n]')
_PLAIN = bytes(set(range(32, 127)).difference(b'",=@+-'))  # characters that never need care
_ROWS_AT_ONCE = 1 << 14
_FORMULA = re.compile(r"[=@\t\r]|[-+](?![0-9.,]*(?:[eE][-+]?[0-9]+)?$)")


@dataclass(frozen=True)
class Table:
    """Columns under the names that the file gave them. Cells from CSV are text."""

    columns: dict[str, list[Any]]
    places: Sequence[int | str] = ()  # each row's line in its file, for messages
    name: str = "the table"

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def column(self, name: str) -> list[Any] | None:
        """The column of this lower-case name, in whatever case the file has it."""
        return next((cells for title, cells in self.columns.items() if _key(title) == name), None)

    def with_columns(self, **added: list[Any]) -> "Table":
        """A copy with these columns at the end, in place of any of the same name."""
        kept = {title: cells for title, cells in self.columns.items() if _key(title) not in added}
        return Table(kept | added, self.places, self.name)

    def fault(self, rows: Sequence[int], problem: str) -> CyclecastError:
        places = [self.places[row] if self.places else row + 1 for row in rows]
        return CyclecastError(f"{self.name}, row{'s' if len(rows) > 1 else ''} {listed(places)}: {problem}")

    def isa(self, given: str | None = None) -> str | None:
        """The instruction set of all the rows, if the table or the caller says."""
        cells = self.column("isa") or ()
        stated = {canonical_isa(str(cell)) for cell in {*cells, given} if cell and str(cell).strip()}
        if len(stated) > 1:
            raise CyclecastError(f"{self.name} cannot be read as both {' and '.join(sorted(stated))} code")
        return next(iter(stated), None)

    def words(self, name: str, fold: bool = True) -> NDArray[np.str_]:
        """The column as trimmed text, in lower case if `fold`, and blank where the table lacks it."""
        cells = self.column(name)
        if cells is None:
            return np.full(len(self), "")
        places = {cell: place for place, cell in enumerate(set(cells))}
        cleaned = ["" if cell is None else str(cell).strip()[:_LONGEST_WORD] for cell in places]
        distinct = np.array([word.lower() for word in cleaned] if fold else cleaned)
        return distinct[np.fromiter(map(places.__getitem__, cells), np.int64, len(cells))]

    def only(self, name: str, given: str | None = None) -> str | None:
        """The one word that this column holds, if the table or the caller says."""
        stated = {str(cell).strip().lower() for cell in {*(self.column(name) or ()), given} if cell} - {""}
        if len(stated) > 1:
            raise CyclecastError(
                f"{self.name} mixes the {name}s {listed(sorted(stated))}; they are never pooled"
            )
        return next(iter(stated), None)

    def blocks(self, rows: Iterable[int] | None = None) -> list[bytes]:
        """The machine code of these rows, or of all."""
        blocks, cells = [], self.column("hex") or []
        if rows is None and all(cells):
            with suppress(TypeError, ValueError):  # plain digits are the usual case
                if all(plain := list(map(bytes.fromhex, cells))):
                    return plain
        for row in range(len(cells)) if rows is None else rows:
            try:
                blocks.append(parse_hex("" if cells[row] is None else str(cells[row])))
            except CyclecastError as error:
                raise self.fault([row], str(error)) from None
        return blocks


def _key(title: str) -> str:
    return title.strip().casefold()


def read_table(path: Path) -> Table:
    with path.open("rb") as file:
        return parse_table(file, str(path))


def parse_table(file: io.BufferedReader, name: str) -> Table:
    """A table that has a `hex` column, or one of BHive's headerless files."""
    magic = file.peek(4)[:4]
    if magic == b"PAR1":
        table = _read_parquet(file, name)
    else:
        stream = gzip.open(file) if magic[:2] == b"\x1f\x8b" else file  # noqa: SIM115
        table = _read_csv(io.TextIOWrapper(stream, encoding="utf-8-sig", newline=""), name)
    if table.column("hex") is None:
        raise CyclecastError(f"{name} has no 'hex' column")
    if not len(table):
        raise CyclecastError(f"{name} has no rows")
    return table


def read_tables(paths: Sequence[Path]) -> Table:
    """Several tables, such as the shards of a campaign, as one."""
    tables = [read_table(path) for path in paths]
    if len(tables) == 1:
        return tables[0]
    names = dict.fromkeys(_key(title) for table in tables for title in table.columns)
    return Table(
        {name: [cell for t in tables for cell in t.column(name) or [None] * len(t)] for name in names},
        [f"{place} of {table.name}" for table in tables for place in table.places],
        ", ".join(table.name for table in tables),
    )


def _read_parquet(file: io.BufferedReader, name: str) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        stored = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(file.read())).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise CyclecastError(f"{name} is a damaged Parquet file: {error}") from None
    version = (stored.schema.metadata or {}).get(_VERSION_KEY, b"1").decode(errors="replace")
    if version != str(FORMAT_VERSION):
        raise CyclecastError(f"{name} has table format {version}; upgrade cyclecast to read it")
    columns = dict(zip(stored.column_names, map(_cells, stored.columns), strict=True))
    return Table(columns, range(1, stored.num_rows + 1), name)


def _cells(column: Any) -> list[Any]:
    """An Arrow column as a list, in which equal texts are one object."""
    import pyarrow.types

    if column.null_count == 0 and (
        pyarrow.types.is_integer(column.type) or pyarrow.types.is_floating(column.type)
    ):
        return column.to_numpy().tolist()
    if pyarrow.types.is_string(column.type):
        coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        return np.array(coded.dictionary.to_pylist(), object)[coded.indices.to_numpy()].tolist()
    return column.to_pylist()


def _read_csv(file: TextIO, name: str) -> Table:
    try:
        text = file.read(MAX_TEXT_CHARACTERS)
        if file.read(1):
            raise CyclecastError(f"{name} holds more than 1 GiB of text, the limit for a table; split it")
        return _parse_csv(text, name)
    except UnicodeDecodeError:
        raise CyclecastError(
            f"{name} is not an ELF file, a Parquet table or UTF-8 text; "
            "save a table as 'CSV UTF-8', or give a raw image's --base"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile, csv.Error) as error:
        raise CyclecastError(f"{name} is truncated or damaged: {error}") from None


def _parse_csv(text: str, name: str) -> Table:
    csv.field_size_limit(MAX_TEXT_CHARACTERS)
    lines = io.StringIO(text, newline="")
    opening = list(islice(lines, _HEADER_SEARCH_LINES))
    lines.seek(0)
    for above, line in enumerate(opening):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            titles = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if "hex" in map(_key, titles):
                return _read_rows(lines, above + 1, titles, separator, name)
    first = next((line for line in opening if line.strip()), "")
    if bhive := _BHIVE_ROW.fullmatch(first):
        return _from_bhive(_read_rows(lines, 0, ["hex", "cycles"], bhive[1], name))
    raise CyclecastError(f"{name} is neither an ELF file nor a table with a 'hex' column")


def _read_rows(lines: TextIO, skipped: int, titles: list[str], separator: str, name: str) -> Table:
    named = [_key(title) for title in titles if title.strip()]
    if repeated := sorted({title for title in named if named.count(title) > 1}):
        raise CyclecastError(f"{name} has more than one column called {listed(repeated)}")
    reader = csv.reader(islice(lines, skipped, None), delimiter=separator, skipinitialspace=True)
    cells: list[str] = []  # the rows, end to end
    places, width = [], len(titles)
    for row in reader:
        if len(row) != width or not row[0].strip() or row == titles:
            if row == titles or not any(map(str.strip, row)):  # joined files repeat their header
                continue
            if any(map(str.strip, row[width:])):
                place = skipped + reader.line_num
                raise CyclecastError(f"{name}, row {place}: {len(row)} cells under {width} column names")
            row = row[:width] + [""] * (width - len(row))
        places.append(skipped + reader.line_num)
        cells += row
    columns = {}
    for index, title in enumerate(titles):
        column = cells[index::width]
        if title.strip() or any(column):
            columns[title.strip() or f"column {index + 1}"] = column
    return Table(columns, places, name)


def numbers(cells: Sequence[Any]) -> list[float]:
    """Cells as numbers, NaN where one is not. A decimal comma counts where it cannot mark thousands."""
    with_comma = [cell.strip() for cell in cells if isinstance(cell, str) and "," in cell]
    if any(
        re.fullmatch(r"-?\d+,\d+", c) and not re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", c) for c in with_comma
    ):
        cells = [cell.replace(",", ".") if isinstance(cell, str) else cell for cell in cells]
    return [_number(cell) for cell in cells]


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return float("nan")


def _from_bhive(table: Table) -> Table:
    rows = [row for row, text in enumerate(table.columns["hex"]) if text]  # BHive lists an empty block
    totals = numbers([table.columns["cycles"][row] for row in rows])
    if 2 * sum(total < _BHIVE_LEAST_MEDIAN for total in totals) > len(totals):
        raise CyclecastError(
            f"{table.name} has no header, and its numbers are too small for BHive's cycles per 100 "
            "iterations; add the header 'hex,cycles' if they are per iteration"
        )
    columns: dict[str, list[Any]] = {
        "hex": [table.columns["hex"][row] for row in rows],
        "cycles": [total / _BHIVE_ITERATIONS for total in totals],
        "source": ["measured"] * len(rows),
    }
    return Table(columns, [table.places[row] for row in rows], table.name)


def _as_text(cell: str) -> str:
    """A formula goes behind an apostrophe, and what would drive a terminal is spelled out."""
    text = "'" * bool(_FORMULA.match(cell)) + _CONTROL.sub(lambda found: printable(found[0]), cell)
    return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text


def _written(cells: Sequence[Any]) -> Sequence[str]:
    """Cells as they stand in the file. The csv module takes several times as long, a character at a time."""
    kinds = set(map(type, cells))
    if kinds == {str}:
        joined = "".join(cells)
        if joined.isascii() and not joined.encode().translate(None, _PLAIN):
            return cells
        texts = {cell: _as_text(cell) for cell in set(cells)}
        return list(map(texts.__getitem__, cells))
    if kinds <= {int, float, bool}:
        return list(map(str, cells))
    return [
        "" if cell is None else str(cell) if isinstance(cell, int | float) else _as_text(str(cell))
        for cell in cells
    ]


def write_csv(table: Table, file: TextIO) -> None:
    blank = '""' * (len(table.columns) == 1)  # an empty line would be no row
    file.write(",".join(_written(list(table.columns))) + "\n")
    for start in range(0, len(table), _ROWS_AT_ONCE):
        columns = (_written(cells[start : start + _ROWS_AT_ONCE]) for cells in table.columns.values())
        file.write("\n".join([line or blank for line in map(",".join, zip(*columns, strict=True))]) + "\n")


def write_table(table: Table, path: Path) -> None:
    """Write CSV to a path that ends in .csv or .csv.gz, and Parquet to any other."""
    name = path.name.lower()
    with replacing(path) as scratch:
        if name.endswith((".csv", ".csv.gz")):
            opener: Any = partial(gzip.open, compresslevel=6) if name.endswith(".gz") else open
            with opener(scratch, "wt", encoding="utf-8", newline="") as file:
                write_csv(table, file)
        else:
            import pyarrow
            import pyarrow.parquet

            stored = pyarrow.table(table.columns, metadata={_VERSION_KEY: str(FORMAT_VERSION)})
            pyarrow.parquet.write_table(stored, scratch, compression="zstd")
