"""A small core model whose every figure a test can work out by hand."""

from dataclasses import replace

import numpy as np

from cyclecast.core.card import CORE_FORMAT, Card, CoreCard, Interval, Judged, Training
from cyclecast.core.correction import Correction
from cyclecast.core.folder import save_model
from cyclecast.core.memory import (
    BRANCH,
    CACHE_COSTS,
    INDIRECT_BRANCH,
    PAGE_COSTS,
    geometry_figures,
    past_cache,
    past_tlb,
)
from cyclecast.core.pipeline import TOTALS
from cyclecast.core.stored import core_files
from cyclecast.core.table import NO_WAIT, Core, CoreTable, Row, parse_port_set, parse_ports
from cyclecast.tracing.machine import large_core

MACHINE = large_core([(32, 8), (1024, 16)], (32, 8))
MEMORY = (
    geometry_figures(MACHINE)
    | {past_cache(cost, level): 0 for cost in CACHE_COSTS for level in (1, 2)}
    | {past_tlb(cost, level): 0 for cost in PAGE_COSTS for level in (1, 2)}
    | {
        "random latency past cache 1": 10,
        "random latency past cache 2": 200,
        "random transfer past cache 1": 1.25,
        "random transfer past cache 2": 20,
        "random store past cache 2": 30,
        "stream transfer past cache 2": 8,
        "clashing transfer past cache 1": 7,
        "fetch past cache 1": 12,
        "page latency past TLB 2": 50,
        BRANCH: 15,
        INDIRECT_BRANCH: 25,
    }
)
_PORTS = {
    "load_ports": "p45",
    "vector_load_ports": "p45",
    "store_address_ports": "p67",
    "store_data_ports": "p89",
    "vector_store_data_ports": "p89",
    "taken_branch_ports": "p3",
}
TABLE = CoreTable(
    Core(
        window=300, op_cache=2304, load_latency=4, forwarding=6, failed_forwarding=18, split_load=7
    )._replace(
        same_word_forwarding=6,
        same_operand_forwarding=1,
        cycles_per_string_byte=0.125,
        **{name: parse_port_set(ports) for name, ports in _PORTS.items()},
    ),
    {"multiplies": parse_port_set("p1")},
    {("vector", "add"): 1},
    {
        "add r64, r64": Row(1, parse_ports("p0123"), latency=1, source="measured"),
        "cpuid": Row(20, parse_ports("4*p0+12*p13"), busy=104.75, latency=1, source="published"),
        "imul r64, r64": Row(1, parse_ports("p1"), latency=3, source="measured"),
        "jne other": Row(1, parse_ports("p23"), latency=1),
        "mov m64, r64": Row(),
        "mov r64, m64": Row(),
        "mul r64": Row(2, parse_ports("p1+p2"), latency=3, other_result=1.125, flags_result=-0.5),
        "rep stosb other, r8": Row(30, latency=30),
        "wbinvd": Row(663_742, parse_ports("189468*p1"), busy=758_360.5, latency=1),
        "xor r32, r32 [same]": Row(inputs=(("unneeded", NO_WAIT),)),
    },
    MEMORY,
)


def toy_model(folder, **changes):
    """Its correction changes nothing, and its intervals are a tenth either way."""
    table = replace(TABLE, **changes)
    layer = np.zeros((TOTALS + 1, 2), np.float32)
    layer[-1, 1] = 3
    files, names = core_files(table, Correction([layer]))
    core = CoreCard(
        label_source="simulated",
        training=Training([], 0, 0, 0, 0, 0),
        rows=len(table.rows),
        judged=dict.fromkeys(("unrolled", "loop", "call"), Judged(None, [Interval(1, -0.1, 0.1)])),
        **names,
    )
    card = Card(format=CORE_FORMAT, cpu="toy", isa="x86-64", extensions=None, networks=[], core=core)
    return save_model(folder, card, files)
