"""Reading the rows of a stamped instruction trace, as Ozone exports it or as people save it."""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from math import inf, nan
from typing import NamedTuple, TextIO

from cyclecast.errors import CyclecastError

GAP = (1 << 64) - 1  # the address of a row which says that some of the trace was lost
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 100
_LONGEST_LINE = 1 << 16
_NANOSECONDS = {"s": 1e9, "sec": 1e9, "seconds": 1e9, "ms": 1e6, "us": 1e3, "μs": 1e3, "ns": 1, "ps": 1e-3}
_CYCLE_WORDS = {"cycle", "cycles", "cyccnt", "clk", "clock", "clocks"}
_TIME_WORDS = {"time", "timestamp", "timestamps", "stamp"}
_ADDRESS_WORDS = {"address", "addr", "pc", "ip"}
_ADDRESS = re.compile(r"(?:0x)?([0-9a-f]{1,16})", re.IGNORECASE)
_STAMP = re.compile(r"([-+]?[0-9][0-9.,]*(?:e[-+]?[0-9]+)?)([a-zμ]*)")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")
_SPACING = re.compile(r"[\s'_]")
_LOSS = re.compile(r"\b(overflow|gap|lost|discontinuity)\b", re.IGNORECASE)

Row = tuple[int, int, float]  # line, address and stamp, which is NaN where the row has none


class _Layout(NamedTuple):
    separator: str
    address: int
    stamp: int
    unit: str = ""  # "cycles", a unit of time, or nothing where the title does not say


def _cells(line: str, separator: str) -> list[str]:
    """Each line stands alone, because a column of source code may leave a quotation open."""
    if '"' not in line:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _words(title: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", re.sub("([a-z])([A-Z])", r"\1 \2", title).casefold()))


def _titled(line: str, separator: str) -> _Layout | None:
    titles = [_words(cell) for cell in _cells(line, separator)]
    addresses = [column for column, words in enumerate(titles) if words & _ADDRESS_WORDS]
    for wanted in (_CYCLE_WORDS, _TIME_WORDS):
        for column, words in enumerate(titles):
            if words & wanted and addresses and column not in addresses:
                unit = "cycles" if wanted is _CYCLE_WORDS else min(words & _NANOSECONDS.keys(), default="")
                return _Layout(separator, min(addresses, key=lambda at: len(titles[at])), column, unit)
    return None


def _untitled(line: str, separator: str) -> _Layout | None:
    """Ozone's rows start with the stamp, the address, the encoding and the size."""
    cells = [cell.strip() for cell in _cells(line, separator)]
    is_row = len(cells) > 3 and _STAMP.fullmatch(_SPACING.sub("", cells[0]).casefold())
    return (
        _Layout(separator, 1, 0) if is_row and _ADDRESS.fullmatch(cells[1]) and cells[3].isdigit() else None
    )


@lru_cache(maxsize=1 << 16)
def _address(cell: str) -> int | None:
    found = _ADDRESS.fullmatch(_SPACING.sub("", cell))
    return int(found[1], 16) if found else None


class StampedRows:
    """The rows, in order. Stamps are as written, or in nanoseconds where they have a unit of time."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._name = name
        lines = iter(partial(file.readline, _LONGEST_LINE), "")
        opening = list(islice(lines, _HEADER_SEARCH_LINES))
        for recognise in (_titled, _untitled):
            for above, line in enumerate(opening):
                for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
                    if layout := recognise(line, separator):
                        self._layout = layout
                        self._header = line.strip() if recognise is _titled else None
                        self._lines = enumerate(chain(opening[above:], lines), above + 1)
                        self._units = {layout.unit} - {""}
                        self._has_fraction = False
                        return
        raise CyclecastError(
            f"{name} is not an instruction trace: it needs an 'address' column, and one of 'cycles' or 'time'"
        )

    def __iter__(self) -> Iterator[Row]:
        separator, address_column, stamp_column, _ = self._layout
        for number, line in self._lines:
            cells = _cells(line, separator)
            text = cells[address_column].strip() if address_column < len(cells) else ""
            if (address := _address(text)) is not None:
                stamp = cells[stamp_column].strip() if stamp_column < len(cells) else ""
                yield number, address, self._stamp(stamp, number) if stamp else nan
            elif _LOSS.search(line):
                yield number, GAP, nan
            elif text and line.strip().lstrip("\ufeff") != self._header:
                raise self.fault(number, f"{text[:40]!r} is not an address in hex")

    def cycles_per_unit(self, ghz: float | None) -> float:
        """Once all rows are read. With no unit named, whole numbers are cycles and others are seconds."""
        if "cycles" in self._units and len(self._units) > 1:
            raise CyclecastError(f"{self._name} has stamps both in cycles and in time")
        if "cycles" in self._units or not (self._units or self._has_fraction):
            return 1
        if ghz is None:
            raise CyclecastError(
                f"{self._name} has stamps in time, not cycles; give the core's clock with --ghz"
            )
        return ghz if self._units else ghz * _NANOSECONDS["s"]

    def fault(self, line: int, problem: str) -> CyclecastError:
        return CyclecastError(f"{self._name}, row {line}: {problem}")

    def _stamp(self, cell: str, line: int) -> float:
        unit = self._layout.unit
        try:
            value = float(cell)
        except ValueError:
            value, unit = self._spelled(cell, line)
        if not -inf < value < inf:
            raise self.fault(line, f"{cell[:40]!r} is not a stamp in cycles or in time")
        self._has_fraction |= value % 1 != 0
        return value * _NANOSECONDS.get(unit, 1)

    def _spelled(self, cell: str, line: int) -> tuple[float, str]:
        """A stamp in hex, with grouped digits, a decimal comma or a unit; NaN for anything else."""
        text, unit = _SPACING.sub("", cell).casefold(), self._layout.unit
        if text.startswith("0x") and (digits := _ADDRESS.fullmatch(text)):
            return int(digits[1], 16), unit
        found = _STAMP.fullmatch(text)
        if not found or found[2] not in ("", *_NANOSECONDS, *_CYCLE_WORDS):
            return nan, unit
        number = found[1]
        if found[2]:
            unit = "cycles" if found[2] in _CYCLE_WORDS else found[2]
            self._units.add(unit)
        if _THOUSANDS.fullmatch(number):
            if unit in _NANOSECONDS and number.count(",") == 1 and "." not in number:
                raise self.fault(
                    line, f"the comma in {cell!r} may mark thousands or decimals; save it without"
                )
            number = number.replace(",", "")
        try:
            return float(number.replace(",", ".")), unit
        except ValueError:
            return nan, unit
