"""Reading the entries of jump tables, and deciding where each table ends."""

import struct
from collections.abc import Iterable
from typing import TYPE_CHECKING

from cyclecast.isa.control import JumpTable

if TYPE_CHECKING:
    from cyclecast.analysis.traversal import Trace, Tracer

_ENTRIES_PER_BYTE = 64  # of a span, which keeps the time linear whatever the bytes are


class TableReader:
    """For the tables of one trace."""

    def __init__(self, tracer: "Tracer", trace: "Trace") -> None:
        self._tracer, self._trace = tracer, trace
        self._entries_left = _ENTRIES_PER_BYTE * len(trace.marks)

    def read(self, table: JumpTable) -> tuple[list[int], range]:
        """The distinct targets of a table, as far as they lie in this function, and its bytes."""
        trace, span, tracer = self._trace, self._trace.span, self._tracer
        width = struct.calcsize(table.entry_format)
        is_inline = bool(span.reader.pools and width and span.start <= table.address < span.end)
        targets: dict[int, None] = {}
        end, limit = table.address, span.end  # an inline table ends at the first case, at the latest
        for entry in self._entries(table, width, is_inline):
            self._entries_left -= 1
            target = table.base + entry * table.scale
            target -= target % span.reader.alignment
            if is_inline and (
                end + width > limit or trace.is_decoded(end) or table.address <= target < end + width
            ):
                break
            if span.start <= target < span.end:
                if trace.is_decoded(target) and not trace.marks[target - span.start]:
                    break
                limit = min(limit, target) if target > table.address else limit
            elif target == span.end:  # where compilers point the cases that cannot happen
                end += width
                continue
            else:
                other = tracer.spans.at(target)
                is_checked_switch = table.length and table.base
                if not other or not (other.is_part or span.is_part or is_checked_switch):
                    break
            targets[target] = None
            end += width
        return list(targets), range(table.address, end)

    def _entries(self, table: JumpTable, width: int, is_inline: bool) -> Iterable[int]:
        count = table.length or table.most
        if not width:
            return range(min(count, self._entries_left))
        if not table.length and not is_inline:
            count = min(count, (self._tracer.room_for(table.address) or 1 << 32) // width)
        data = self._tracer.image.read(table.address, max(min(count, self._entries_left), 0) * width)
        return (
            entry
            for (entry,) in struct.iter_unpack("<" + table.entry_format, data[: len(data) // width * width])
        )
