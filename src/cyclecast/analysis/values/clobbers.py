"""Which registers a call changes: those that the callee writes, or else all that the ABI lets it."""

from cyclecast.analysis.callees import Callees
from cyclecast.analysis.traversal import Tracer
from cyclecast.isa import backend
from cyclecast.isa.control import BRANCH, CALL, CALL_IF, FALL, JUMP, RETURN, RETURN_IF, TRAP
from cyclecast.isa.semantics import EVERY_REGISTER

_MOST_RUNS = 200  # looked at for one callee, with those that it calls


class Clobbers:
    def __init__(self, tracer: Tracer, callees: Callees) -> None:
        self._tracer, self._callees = tracer, callees
        self._changes: dict[tuple[int, int], bool] = {}

    def changes(self, callee: int | None, register: int) -> bool:
        """For a register that the caller has to save."""
        if callee is None:
            return True
        if (callee, register) not in self._changes:
            self._changes[callee, register] = self._search(callee, register)
        return self._changes[callee, register]

    def _search(self, entry: int, register: int) -> bool:
        tracer, seen, pending = self._tracer, {entry}, [entry]
        while pending:
            start = pending.pop()
            span = tracer.spans.at(start)
            if len(seen) > _MOST_RUNS or span is None or not (trace := tracer.trace(span)).is_decoded(start):
                return True
            end, kind, target = trace.runs[trace.run_holding(start)]
            semantics = backend(span.reader.isa, "semantics")
            _, masks = semantics.decode(start, tracer.image.read(start, end - start))
            if any((mask & EVERY_REGISTER) >> register & 1 for mask in masks):
                return True
            if kind in (CALL, CALL_IF):
                following = (
                    [target, end] if self._callees.describe(kind, target).returns else [end][: kind - CALL]
                )
            else:
                ways = {
                    FALL: [end],
                    RETURN_IF: [end],
                    BRANCH: [end, target],
                    JUMP: [target],
                    RETURN: [],
                    TRAP: [],
                }
                if kind not in ways and end not in trace.tables:
                    return True
                following = ways[kind] if kind in ways else trace.tables[end]
            pending += set(following) - seen
            seen.update(following)
        return False
