"""Cells as CSV text that is harmless in a spreadsheet or a terminal."""

import re
from collections.abc import Sequence
from types import NoneType
from typing import Any

import msgspec

from cyclecast.text import printable

_CONTROL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"
)
_QUOTED = re.compile(r'[",\r\n]')
_PLAIN = bytes(set(range(32, 127)).difference(b'",=@+-'))  # characters that never need care
_FORMULA = re.compile(r"[=@\t\r]|[-+](?![0-9.,]*(?:[eE][-+]?[0-9]+)?$)")


def _as_text(cell: str) -> str:
    """A formula goes behind an apostrophe, and what would drive a terminal or reverse text is spelled out."""
    text = "'" * bool(_FORMULA.match(cell)) + _CONTROL.sub(lambda found: printable(found[0]), cell)
    return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text


def csv_cells(cells: Sequence[Any]) -> Sequence[str]:
    """Cells as they stand in the file. The csv module takes several times as long, a character at a time."""
    kinds = set(map(type, cells))
    if kinds == {str}:
        joined = "".join(cells)
        if joined.isascii() and not joined.encode().translate(None, _PLAIN):
            return cells
        texts = {cell: _as_text(cell) for cell in set(cells)}
        return list(map(texts.__getitem__, cells))
    if kinds <= {int, float, NoneType}:
        digits = msgspec.json.encode(cells)[1:-1].decode()  # several times faster than str()
        # It spells exponents and tiny numbers in its own way, and gives null for NaN and infinity too.
        is_alike = digits and "e" not in digits and "0.0000" not in digits
        if is_alike and digits.count("null") == cells.count(None):
            return digits.replace("null", "").split(",")
    return [
        "" if cell is None else str(cell) if isinstance(cell, int | float) else _as_text(str(cell))
        for cell in cells
    ]
