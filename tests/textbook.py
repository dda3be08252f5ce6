"""A small core model whose every figure is written here, so that tests can work out what it must say."""

import numpy as np

from cyclecast.core.card import Card, CoreCard, Interval, Judged, Training
from cyclecast.core.correction import Correction
from cyclecast.core.folder import save_model
from cyclecast.core.pipeline import TOTALS
from cyclecast.core.stored import core_files
from cyclecast.core.table import NO_WAIT, Core, CoreTable, Row, parse_port_set, parse_ports

UNITS = {"integer operations": "p0156", "multiplies": "p1", "shuffles": "p5", "vector arithmetic": "p01"}
PORTS = {"load": "p23", "vector_load": "p23", "store_address": "p78", "store_data": "p49"}
PORTS |= {"vector_store_data": "p49", "taken_branch": "p6"}
CORE = Core(width=4, dispatch_delay=2, empty_call=5, load_latency=5, forwarding=4, failed_forwarding=15)
CORE = CORE._replace(same_operand_forwarding=4, same_base_forwarding=4, same_word_forwarding=4)
CORE = CORE._replace(aliasing_replays=3, split_store=2, line_crossing=1, misprediction=20)


def row(ports, latency=1, **others):
    return Row(ports=parse_ports(ports), latency=latency, **{"source": "measured", **others})


ROWS = {
    **{f"{name} r64, r64": row("p0156") for name in ("add", "sub", "cmp", "xor", "and", "dec", "inc")},
    **{f"{name} r64, imm": row("p0156") for name in ("add", "sub", "cmp", "mov")},
    **{name: row("p0156") for name in ("dec r64", "mov r32, imm", "lea r64, m", "sete r8")},
    **{name: row("", 0) for name in ("mov r64, r64", "mov r64, m64", "mov m64, r64", "nop")},
    **{name: row("p06") for name in ("jne other", "jmp other", "call other", "ret")},
    "xor r32, r32 [same]": row("", 0, inputs=(("unneeded", NO_WAIT),)),
    "imul r64, r64": row("p1", 3),
    "imul r64, r64, imm": row("p1", 3, source="published"),
    "popcnt r64, r64": row("p1", 3),
    "vpmulld ymm, ymm, ymm": row("2*p01", 10, slots=2),
    "vpshufb ymm, ymm, ymm": row("p5"),
    "vaddps ymm, ymm, ymm": row("p01", 4),
    "vdivps ymm, ymm, ymm": row("p0", 11, busy=5),
    "vpabsd ymm, ymm": row("p01", 1, inputs=(("destination", 6),), source="fitted"),
}


def textbook_model(folder, change=0.0, rows=ROWS):
    """`change` is the correction's output, before its limit."""
    core = CORE._replace(**{f"{name}_ports": parse_port_set(ports) for name, ports in PORTS.items()})
    table = CoreTable(core, {name: parse_port_set(ports) for name, ports in UNITS.items()}, {}, rows)
    layer = np.zeros((TOTALS + 1, 2), np.float32)
    layer[-1, 0] = change
    files, names = core_files(table, Correction([layer]))
    judged = dict.fromkeys(("unrolled", "loop", "call"), Judged(None, [Interval(1, -1, 1)]))
    training = Training([], 0, 0, 0, 0, 0)
    made = CoreCard(label_source="measured", training=training, rows=len(rows), judged=judged, **names)
    card = Card(format=2, cpu="textbook", isa="x86-64", extensions=None, networks=[], core=made)
    return save_model(folder, card, files).folder
