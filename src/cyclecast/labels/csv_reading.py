"""The columns of CSV files, as spreadsheets and people save them."""

import csv
import gzip
import io
import re
import zlib
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from cyclecast.errors import CyclecastError
from cyclecast.inputs.reading import encoding_of
from cyclecast.inputs.tables import fenced_rows, opens_with_fence
from cyclecast.labels.shapes import check_size, check_titles, column_key

MAX_LINE_CHARACTERS = 16 << 20
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 100
_BHIVE_ROW = re.compile(r'"?[0-9a-fA-F]*"?([,;\t])"?-?[0-9][0-9.,]*"?\s*')
_CHUNK = 1 << 20
_INFLATED_ONCE = 64 << 20  # a larger file is inflated twice: first only to learn its size
_CELLS_AT_ONCE = 1 << 18
_WORKBOOKS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")


class Sheet(NamedTuple):
    columns: dict[str, list[Any]]
    lines: list[int]  # of each row
    has_header: bool


class _Layout(NamedTuple):
    above: int  # the lines before the first row
    titles: list[str]
    separator: str


def read_csv(file: Any, name: str, key: str = "hex") -> Sheet:
    """`file` is binary and can seek. The header is the first line that names the column `key`.

    With no header, hex and a number are `hex` and `cycles`.
    """
    try:
        text = _unfenced(_text(file, name), name, key)
        layout = _layout(text, name, key)
        _check_size(text, len(layout.titles), name)
        return _read_rows(text, layout, name)
    except UnicodeError:
        raise _not_text(name) from None
    except (EOFError, zlib.error, gzip.BadGzipFile, csv.Error) as error:
        raise CyclecastError(f"{name} is truncated or damaged: {error}") from None


def _not_text(name: str) -> CyclecastError:
    return CyclecastError(
        f"{name} is not an ELF file, a Parquet table or UTF-8 text; "
        "save a table as 'CSV UTF-8', or give a raw image's --base"
    )


def _head(file: Any) -> bytes:
    head = file.read(4)
    file.seek(0)
    return head


def _text(file: Any, name: str) -> TextIO:
    if _head(file).startswith(b"\x1f\x8b"):
        file = gzip.open(file)  # noqa: SIM115
        if len(inflated := file.read(_INFLATED_ONCE)) < _INFLATED_ONCE:
            file = io.BytesIO(inflated)
        file.seek(0)
    if (head := _head(file)) in _WORKBOOKS:
        raise CyclecastError(f"{name} is a workbook or a zip file; unpack it, or save it as 'CSV UTF-8'")
    return io.TextIOWrapper(file, encoding_of(head), newline="")


def _unfenced(text: TextIO, name: str, key: str) -> TextIO:
    """Where Markdown's fence opens before any row, only what fences enclose. Every line keeps its number."""
    opening = text.read(_CHUNK)
    text.seek(0)
    if not opens_with_fence(opening):
        return text
    _check_size(text, 1, name)
    return io.StringIO("".join(fenced_rows(text, key)), newline="")


def _layout(text: TextIO, name: str, key: str) -> _Layout:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    first = ""
    for above, line in enumerate(islice(iter(partial(text.readline, _CHUNK), ""), _HEADER_SEARCH_LINES), 1):
        first = first if first.strip() else line
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True) if key in line.casefold() else ():
            titles = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if key in map(column_key, titles):
                check_titles(name, titles)
                return _Layout(above, titles, separator)
    if key != "hex":
        raise CyclecastError(f"{name} has no '{key}' column")
    if bhive := _BHIVE_ROW.fullmatch(first):
        return _Layout(0, ["hex", "cycles"], bhive[1])
    if "\0" in first:
        raise _not_text(name)
    raise CyclecastError(f"{name} is neither an ELF file nor a table with a 'hex' column")


def _check_size(text: TextIO, width: int, name: str) -> None:
    """In a pass that keeps nothing."""
    text.seek(0)
    size = feeds = returns = unended = 0
    while chunk := text.read(_CHUNK):
        size, feeds = size + len(chunk), feeds + chunk.count("\n")
        returns += chunk.count("\r") if "\r" in chunk else 0
        rows = max(feeds, returns) - 1
        check_size(name, rows, rows * width, size)
        first = min((at for at in map(chunk.find, "\r\n") if at >= 0), default=len(chunk))
        if unended + first > MAX_LINE_CHARACTERS:
            raise CyclecastError(f"{name} has a line over the limit of {MAX_LINE_CHARACTERS >> 20} MiB")
        unended = unended + first if first == len(chunk) else len(chunk) - 1 - max(map(chunk.rfind, "\r\n"))
    text.seek(0)


def _read_rows(text: TextIO, layout: _Layout, name: str) -> Sheet:
    above, titles, separator = layout
    # The added line comes out as an empty row, unless an open quote has swallowed it.
    reader = csv.reader(chain(islice(text, above, None), "\n"), delimiter=separator, skipinitialspace=True)
    columns: list[list[str]] = [[] for _ in titles]
    cells: list[str] = []  # the latest rows, end to end
    lines, width, row = [], len(titles), []
    for row in reader:
        if len(row) != width or not row[0].strip() or row[-1] == titles[-1]:
            if not any(map(str.strip, row)) or _is_header(row, titles) or _is_rule(row, separator):
                continue
            if any(map(str.strip, row[width:])):
                line = above + reader.line_num
                raise CyclecastError(f"{name}, row {line}: {len(row)} cells under {width} column names")
            row = row[:width] + [""] * (width - len(row))
        lines.append(above + reader.line_num)
        cells += row
        if len(cells) >= _CELLS_AT_ONCE:
            _move(cells, columns)
    if row:
        line = lines[-2] if len(lines) > 1 else above
        raise CyclecastError(f"{name}, after row {line}: a quote is opened and never closed")
    _move(cells, columns)
    named = {
        title.strip() or f"column {number}": column
        for number, (title, column) in enumerate(zip(titles, columns, strict=True), 1)
        if title.strip() or any(column)
    }
    return Sheet(named, lines, above > 0)


def _is_header(row: list[str], titles: list[str]) -> bool:
    """Joined files repeat it, each with its own byte-order mark."""
    return row[1:] == titles[1:] and row[0].lstrip("\ufeff").strip('"') == titles[0]


def _is_rule(row: list[str], separator: str) -> bool:
    """A Markdown table has one under its header."""
    return separator == "|" and all(re.fullmatch(r"(?::?-+:?)? *", cell) for cell in row)


def _move(cells: list[str], columns: list[list[str]]) -> None:
    """Equal texts become one object: a trace repeats most of each row."""
    for index, column in enumerate(columns):
        latest, distinct = cells[index :: len(columns)], dict[str, str]()
        column += map(distinct.setdefault, latest, latest)
    cells.clear()
