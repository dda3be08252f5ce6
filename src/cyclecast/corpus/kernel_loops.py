"""The loops of timed kernels, as a table to measure under the loop definition."""

from collections.abc import Sequence

from cyclecast.analysis.joining import plain_loops
from cyclecast.analysis.program import Function, Program
from cyclecast.analysis.recover import recover_program
from cyclecast.inputs.containers import load_image
from cyclecast.labels.calls import TimedProgram
from cyclecast.labels.table import Table
from cyclecast.memory import collector_paused


def loops_of(programs: Sequence[TimedProgram]) -> Table:
    """Each distinct single-block loop of the timed functions and their callees, but none of the timer's."""
    rows: dict[bytes, tuple[str, str, int, str]] = {}
    for timed in programs:
        with collector_paused():
            program = recover_program(load_image(timed.binary, timed.name))
        reached = _reached(program, [f for f in program.functions if f.name in timed.cycles])
        for function, loop in plain_loops(program):
            if len(loop.blocks) == 1 and function.address in reached:
                block = function.blocks[loop.header]
                rows.setdefault(block.code, (timed.name, function.name, block.instructions, program.isa))
    columns = {
        title: [row[index] for row in rows.values()]
        for index, title in enumerate(("program", "function", "instructions", "isa"))
    }
    return Table({"hex": [code.hex() for code in rows], **columns}, name="the kernels' loops")


def _reached(program: Program, pending: list[Function]) -> set[int]:
    by_address, reached = {function.address: function for function in program.functions}, set()
    while pending:
        if (function := pending.pop()).address not in reached:
            reached.add(function.address)
            pending += [by_address[b.callee_address] for b in function.blocks if b.callee_address is not None]
    return reached
