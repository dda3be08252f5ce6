"""Firmware as Intel HEX or Motorola S-records: text that says which bytes lie where."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cyclecast.errors import CyclecastError
from cyclecast.inputs.image import Region
from cyclecast.inputs.paste.text import code_lines
from cyclecast.inputs.reading import check_paste_size, decoded

_ADDRESS_BYTES = {"1": 2, "2": 3, "3": 4, "9": 2, "8": 3, "7": 4}


class Records(NamedTuple):
    regions: list[Region]
    entry: int | None


class _Record(NamedTuple):
    address: int
    data: bytes | None  # None where the address is the entry point


def read_records(data: bytes, name: str) -> Records:
    check_paste_size(len(data), name)
    lines = [(number, line.strip()) for number, line in enumerate(code_lines(decoded(data)), 1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith((";", "#", "//"))]
    is_intel = any(line.startswith(":") for _, line in lines)
    records = list((_intel if is_intel else _motorola)(lines, name))
    runs: list[tuple[int, bytearray]] = []
    for address, held in sorted((address, held) for address, held in records if held):
        end = runs[-1][0] + len(runs[-1][1]) if runs else -1
        if address < end:
            raise CyclecastError(f"{name} gives the bytes at {address:#x} twice")
        if address > end:
            runs.append((address, bytearray()))
        runs[-1][1].extend(held)
    if not runs:
        raise CyclecastError(f"{name} holds no bytes")
    entry = next((address for address, held in records if held is None and address), None)
    return Records([Region(address, bytes(held)) for address, held in runs], entry)


def _checked(name: str, number: int, digits: str, uncounted: int, total: int) -> bytes:
    """Without the length at its start and the checksum at its end."""
    record = bytes.fromhex(digits) if re.fullmatch("(?:[0-9A-Fa-f]{2})+", digits) else b""
    if len(record) < 4 or len(record) != record[0] + uncounted or sum(record) % 256 != total:
        raise CyclecastError(f"{name}, line {number}: the record is damaged; its length or checksum is wrong")
    return record[1:-1]


def _intel(lines: list[tuple[int, str]], name: str) -> Iterator[_Record]:
    base = kind = 0
    for number, line in lines:
        record = _checked(name, number, line.removeprefix(":"), 5, 0)
        kind, value = record[2], int.from_bytes(record[3:])
        if kind == 0:
            yield _Record(base + int.from_bytes(record[:2]), record[3:])
        elif kind in (2, 4):
            base = value << (4 if kind == 2 else 16)
        elif kind in (3, 5):
            yield _Record(value if kind == 5 else (value >> 16 << 4) + (value & 0xFFFF), None)
        elif kind != 1:
            raise CyclecastError(f"{name}, line {number}: records of type {kind} are not read")
    if kind != 1:
        raise CyclecastError(f"{name} is cut short: it has no end-of-file record")


def _motorola(lines: list[tuple[int, str]], name: str) -> Iterator[_Record]:
    for number, line in lines:
        record = _checked(name, number, line[2:] if line[0] == "S" else "", 1, 0xFF)
        if size := _ADDRESS_BYTES.get(line[1]):
            yield _Record(int.from_bytes(record[:size]), record[size:] if line[1] in "123" else None)
