"""Recovering only the functions that hold some addresses."""

from cyclecast.flow.callees import Callees
from cyclecast.flow.gaps import add_gap_functions
from cyclecast.flow.parts import owner_of
from cyclecast.flow.program import Function
from cyclecast.flow.recover import _recover
from cyclecast.flow.trace import Tracer
from cyclecast.inputs.image import Image


def recover_around(image: Image, addresses: list[int]) -> list[Function]:
    tracer = Tracer(image)
    callees = Callees(tracer)
    if any(image.code_at(address) and not tracer.spans.at(address) for address in addresses):
        add_gap_functions(tracer)
    spans = {owner_of(tracer, callees, span) for span in set(map(tracer.spans.at, addresses)) if span}
    return _recover(tracer, callees, sorted(spans, key=lambda span: span.start))[0]
