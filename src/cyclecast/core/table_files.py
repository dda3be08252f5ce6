"""A CPU's table as two CSV files: one of instruction forms, and one of the core's own figures.

Each line ends in a check of its values. That is how a line that was edited by hand can be named.
"""

import csv
import io
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, get_args
from zlib import crc32

from cyclecast.core import memory
from cyclecast.core.table import (
    DOMAINS,
    INPUTS,
    MOST_PORT_SETS,
    NO_WAIT,
    Core,
    CoreTable,
    Row,
    Source,
    parse_port_set,
    parse_ports,
    port_set_text,
    ports_text,
)
from cyclecast.errors import CyclecastError

FORM_COLUMNS = (
    "form",
    "slots",
    "ports",
    "busy",
    "latency",
    *INPUTS,
    "other_result",
    "flags_result",
    "source",
)
CORE_COLUMNS = ("name", "value")
_CHECK, _NO = "check", "no"
_UNIT, _BYPASS = "unit for ", "bypass from "
_MOST = 9_999_999  # cycles or slots in any one figure; flushing the caches takes millions
_LEAST = {"fetch_width": 1, "decode_width": 1, "width": 1, "retire_width": 1, "foreseen_branches": 1}
_QUEUES = ("window", "scheduler", "load_queue", "store_queue")
LONGEST_QUEUE = 1000


def _number_text(value: float) -> str:
    return f"{round(value, 4) + 0.0:.8g}"


def row_cells(name: str, row: Row) -> list[str]:
    inputs = {key: _NO if value == NO_WAIT else _number_text(value) for key, value in row.inputs}
    busy, other, flags = (
        _number_text(n) if n else "" for n in (row.busy, row.other_result, row.flags_result)
    )
    first = name, _number_text(row.slots), ports_text(row.ports), busy, _number_text(row.latency)
    return [*first, *(inputs.get(key, "") for key in INPUTS), other, flags, row.source]


def core_cells(table: CoreTable) -> list[list[str]]:
    own = [
        [name, port_set_text(value) if name.endswith("_ports") else _number_text(value)]
        for name, value in table.core._asdict().items()
    ]
    units = [[_UNIT + name, port_set_text(ports)] for name, ports in table.units.items()]
    bypasses = [
        [f"{_BYPASS}{a} to {b}", _number_text(n)] for (a, b), n in sorted(table.bypasses.items()) if n
    ]
    sizes = [[name, _number_text(table.memory[name])] for name in memory.NAMES if name in table.memory]
    return own + units + bypasses + sizes


def _check(cells: Sequence[str]) -> str:
    return f"x{crc32(','.join(cells).encode()) & 0xFFFFF:05x}"  # the letter keeps it text in a spreadsheet


def _text(columns: Sequence[str], lines: Sequence[Sequence[str]]) -> bytes:
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows([[*columns, _CHECK], *([*c, _check(c)] for c in lines)])
    return file.getvalue().encode()


def table_texts(table: CoreTable) -> tuple[bytes, bytes]:
    """The file of forms, and that of the core."""
    forms = [row_cells(name, row) for name, row in sorted(table.rows.items())]
    return _text(FORM_COLUMNS, forms), _text(CORE_COLUMNS, core_cells(table))


def _number(column: str, text: str, least: float = 0, most: float = _MOST) -> float:
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        raise ValueError(f"{column} is '{text}', not a number from {least:,} to {most:,}")
    return value


def _row(cells: Sequence[str]) -> Row:
    _, slots, ports, busy, latency, *inputs, other, flags, source = cells[: len(FORM_COLUMNS)]
    if len(used := parse_ports(ports)) > MOST_PORT_SETS:
        raise ValueError(f"it has more than {MOST_PORT_SETS} sets of ports")
    return Row(
        _number("slots", slots),
        used,
        _number("busy", busy or "0"),
        _number("latency", latency),
        tuple(
            (name, NO_WAIT if text.lower() == _NO else _number(name, text))
            for name, text in zip(INPUTS, inputs, strict=True)
            if text
        ),
        _number("other_result", other or "0", -_MOST),
        _number("flags_result", flags or "0", -_MOST),
        source if source in get_args(Source) else "edited",  # type: ignore[arg-type]
    )


def _figure(cells: Sequence[str]) -> Any:
    name, text = cells[:2]
    if name.startswith(_UNIT) or (name in Core._fields and name.endswith("_ports")):
        if not (ports := parse_port_set(text)) and name != "closed_by_512_bits_ports":
            raise ValueError("it names no port")
        return ports
    if name in memory.NAMES:
        return memory.checked(name, _number("value", text, *memory.limits(name)))
    ends = name.removeprefix(_BYPASS).split(" to ")
    if name not in Core._fields and not (len(ends) == 2 and set(ends) <= set(DOMAINS)):
        raise ValueError("no figure of a core has that name")
    if name in _QUEUES:
        return _number("value", text, 4, LONGEST_QUEUE)
    return _number("value", text, _LEAST.get(name, 0))


class _Rows(Mapping[str, Row]):
    """Most runs need few of a table's rows, so each is read when it is first wanted."""

    def __init__(self, content: bytes) -> None:
        self._cells = {cells[0]: cells for cells in _intact(content)}

    def __getitem__(self, name: str) -> Row:
        return _row(self._cells[name])

    def __contains__(self, name: object) -> bool:
        return name in self._cells

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)


def _intact(content: bytes) -> list[list[str]]:
    return list(csv.reader(content.decode().splitlines()[1:]))


def _edited(
    content: bytes, file: str, columns: Sequence[str], parse: Callable[[Sequence[str]], Any]
) -> dict[str, tuple[Any, str]]:
    """Each line's value and its check, from a file that may have been through an editor or a spreadsheet."""
    from cyclecast.labels.csv_reading import read_csv

    sheet, found = read_csv(io.BytesIO(content), file, columns[0]), {}
    if missing := [column for column in columns if column not in sheet.columns]:
        raise CyclecastError(f"{file} has no column '{missing[0]}'")
    checks = sheet.columns.get(_CHECK) or [""] * len(sheet.lines)
    for line, *raw in zip(sheet.lines, *(sheet.columns[column] for column in columns), checks, strict=True):
        cells = [(cell or "").strip() for cell in raw]
        try:
            if not cells[0] or cells[0] in found:
                raise ValueError("it is there twice" if cells[0] else f"it has no {columns[0]}")
            found[cells[0]] = parse(cells), cells[-1]
        except ValueError as error:
            raise CyclecastError(f"{file}, line {line}, '{cells[0][:60]}': {error}") from None
    return found


def read_forms(content: bytes, file: str, is_intact: bool) -> Mapping[str, Row]:
    """A row that no longer matches its check has the source `edited`."""
    if is_intact:
        return _Rows(content)
    return {
        name: row if _check(row_cells(name, row)) == check else row._replace(source="edited")
        for name, (row, check) in _edited(content, file, FORM_COLUMNS, _row).items()
    }


def read_core(
    content: bytes, file: str, is_intact: bool, rows: Mapping[str, Row]
) -> tuple[CoreTable, list[str]]:
    """The whole table, and the names of the core's figures that were edited."""
    if is_intact:
        lines = {cells[0]: (_figure(cells), cells[-1]) for cells in _intact(content)}
    else:
        lines = _edited(content, file, CORE_COLUMNS, _figure)
    values = {name: value for name, (value, _) in lines.items()}
    misses = {name: value for name, value in values.items() if name in memory.NAMES}
    if missing := [name for name in Core._fields if name not in values] + memory.missing(misses):
        raise CyclecastError(f"{file} has no row '{missing[0]}'")
    units = {name.removeprefix(_UNIT): value for name, value in values.items() if name.startswith(_UNIT)}
    bypasses = {
        name.removeprefix(_BYPASS).partition(" to ")[::2]: value
        for name, value in values.items()
        if name.startswith(_BYPASS)
    }
    table = CoreTable(Core(*map(values.get, Core._fields)), units, bypasses, rows, misses)  # type: ignore[arg-type]
    return table, [cells[0] for cells in core_cells(table) if _check(cells) != lines[cells[0]][1]]
