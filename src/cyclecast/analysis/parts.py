"""Joining to a function the rarely run parts that the compiler placed elsewhere."""

from cyclecast.analysis.callees import Callees
from cyclecast.analysis.names import cold_parent
from cyclecast.analysis.spans import Span
from cyclecast.analysis.traversal import Tracer
from cyclecast.isa.control import BRANCH, JUMP, JUMP_INDIRECT, JUMP_SLOT, RETURN, RETURN_IF


def cold_parts(tracer: Tracer, callees: Callees, span: Span) -> list[Span]:
    """The spans that `span` jumps to and that are no functions of their own."""
    if span.is_part or not (exits := tracer.trace(span).exits):
        return []
    parts: dict[Span, None] = {}
    for kind, target in dict.fromkeys(exits):
        other = tracer.spans.at(target)
        if (
            other
            and other not in parts
            and (other.is_part or _acts_as_part(tracer, callees, span, other, kind))
        ):
            other.is_part = True
            parts[other] = None
    return list(parts)


def _acts_as_part(tracer: Tracer, callees: Callees, span: Span, other: Span, kind: int) -> bool:
    """Without symbols or a stack frame, only its jumps tell a cold part from the target of a tail call."""
    if other.start in callees.symbols or other.start > span.start:  # linkers put cold code first
        return False
    trace = tracer.trace(other)
    if any(span.start < target < span.end for _, target in trace.exits[:64]):
        return True
    if kind == JUMP or trace.exits or not other.is_exact:
        return False
    leaving = (RETURN, RETURN_IF, JUMP_SLOT, JUMP_INDIRECT)
    return kind in (BRANCH, JUMP_INDIRECT) and not any(run[1] in leaving for run in trace.runs.values())


def owner_of(tracer: Tracer, callees: Callees, span: Span) -> Span:
    """The function that `span` is a cold part of, where that is quick to tell, or else `span` itself."""
    if not span.is_part:
        return span
    parent = cold_parent(callees.symbols.get(span.start, ""))
    candidates = [symbol.address for symbol in tracer.image.symbols if symbol.name == parent]
    for address in candidates + [target for _, target in tracer.trace(span).exits]:
        if (other := tracer.spans.at(address)) and span in cold_parts(tracer, callees, other):
            return other
    return span
