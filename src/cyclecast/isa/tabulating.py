"""Facts about instruction records as arrays, each worked out once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cyclecast.isa.instruction import Instruction

_MOST_KEPT = 1 << 18


class RecordTable:
    """`row` packs a record's facts into bytes. A call lays the rows of some records end to end.

    The same list gets the same array again, so neither may be changed.
    """

    def __init__(self, row: Callable[[Instruction], bytes], dtype: DTypeLike) -> None:
        self._row, self._dtype = row, np.dtype(dtype)
        # By identity, as hashing whole records is slow. A record that is held keeps its identity.
        self._known: tuple[dict[int, bytes], list[Instruction]] = {}, []
        self._last: tuple[Sequence[Instruction], NDArray[Any]] = (), np.zeros(0, dtype)

    def __call__(self, records: Sequence[Instruction]) -> NDArray[Any]:
        if (last := self._last)[0] is records:  # as for each job of a large program
            return last[1]
        if len(self._known[1]) > _MOST_KEPT:
            self._known = {}, []
        rows, held = self._known

        def learn(record: Instruction) -> bytes:
            held.append(record)
            return rows.setdefault(id(record), self._row(record))

        found = [rows[key] if (key := id(record)) in rows else learn(record) for record in records]
        self._last = last = records, np.frombuffer(bytearray().join(found), self._dtype)
        return last[1]


def record_test(test: Callable[[Instruction], bool]) -> RecordTable:
    return RecordTable(lambda record: b"\1" if test(record) else b"\0", bool)
