"""Reading pasted text as `predict` does, and looking at the outcome."""

import pytest

from cyclecast.errors import CyclecastError
from cyclecast.prediction.sources import Content, read_source


def pasted(text, isa=None, function=None, markers=True):
    data = text if isinstance(text, bytes) else text.encode()
    return read_source(Content("FILE", data), function, isa, None, markers)


def blocks(program):
    return [block for function in program.functions for block in function.blocks]


def count(program):
    return sum(block.instructions for block in blocks(program))


def code(program):
    return b"".join(block.code for block in blocks(program))


def callees(program):
    return [block.callee for block in blocks(program) if block.callee]


def loop_sizes(function):
    """The instructions in each loop."""
    return sorted(
        sum(function.blocks[index].instructions for index in loop.blocks) for loop in function.loops
    )


def outline(program):
    """By function: its loops' depths and trip counts, and what it calls."""
    return {
        function.name: (
            sorted((loop.depth, loop.trip_count or 0) for loop in function.loops),
            sorted({block.callee for block in function.blocks if block.callee}),
        )
        for function in program.functions
    }


def refused(text, isa=None):
    with pytest.raises(CyclecastError) as caught:
        pasted(text, isa)
    assert "\n" not in str(caught.value)
    return str(caught.value)
