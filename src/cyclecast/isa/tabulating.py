"""Facts about instruction records as arrays, each worked out once."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cyclecast.isa.instruction import Instruction

_MOST_KEPT = 1 << 18


class _Numbering:
    """Numbers records by identity, as hashing them is slow. A record that is held keeps its identity."""

    def __init__(self) -> None:
        self.records: list[Instruction] = []
        self._numbers: dict[int, int] = {}
        self._last: tuple[Sequence[Instruction], list[int]] = (), []  # several tables ask in turn
        self._lock = Lock()

    def __call__(self, records: Sequence[Instruction]) -> list[int]:
        with self._lock:
            if self._last[0] is not records:
                numbers = self._numbers
                self._last = records, [numbers.get(id(record)) or self._add(record) for record in records]
            return self._last[1]

    def _add(self, record: Instruction) -> int:
        """Numbers start from 1."""
        self.records.append(record)
        return self._numbers.setdefault(id(record), len(self.records))


class _Rows(dict[int, bytes]):
    def __init__(self, row: Callable[[Instruction], bytes], numbering: _Numbering) -> None:
        self.row, self.numbering = row, numbering

    def __missing__(self, number: int) -> bytes:
        return self.setdefault(number, self.row(self.numbering.records[number - 1]))


class RecordTable:
    """`row` packs a record's facts into bytes. A call lays the rows of some records end to end.

    The same list gets the same array again, so neither may be changed.
    """

    _numbering = _Numbering()

    def __init__(self, row: Callable[[Instruction], bytes], dtype: DTypeLike) -> None:
        self._rows, self._dtype = _Rows(row, self._numbering), np.dtype(dtype)
        self._last: tuple[Sequence[Instruction], NDArray[Any]] = (), np.zeros(0, dtype)

    def __call__(self, records: Sequence[Instruction]) -> NDArray[Any]:
        if (last := self._last)[0] is records:  # as for each job of a large program
            return last[1]
        if len(self._numbering.records) > _MOST_KEPT:
            RecordTable._numbering = _Numbering()
        if (rows := self._rows).numbering is not self._numbering:
            rows = self._rows = _Rows(rows.row, self._numbering)
        found = bytearray().join(map(rows.__getitem__, rows.numbering(records)))
        self._last = last = records, np.frombuffer(found, self._dtype)
        return last[1]


def record_test(test: Callable[[Instruction], bool]) -> RecordTable:
    return RecordTable(lambda record: b"\1" if test(record) else b"\0", bool)
