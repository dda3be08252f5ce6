"""What vendors' guides say of their cores. A fit starts from these figures, and changes those that it can."""

import re
from collections.abc import Mapping

from cyclecast.core.table import Core, CoreTable, Row, parse_port_set


def _design(units: dict[str, str], **figures: float | str) -> CoreTable:
    values = {name: parse_port_set(n) if isinstance(n, str) else n for name, n in figures.items()}
    core = Core()._replace(**values)  # type: ignore[arg-type]
    return CoreTable(core, {name: parse_port_set(ports) for name, ports in units.items()}, {}, {})


SUNNY_COVE = _design(
    {
        "integer operations": "p0156", "shifts and branches": "p06", "multiplies": "p1", "divides": "p0",
        "vector operations": "p015", "vector arithmetic": "p01", "simple shuffles": "p15", "shuffles": "p5",
        "512-bit operations": "p05",
    },
    fetch_width=6, line_crossing=1, op_cache=2304, decode_width=4, misprediction=16, width=5,
    splits_indexed=1, retire_width=8, window=352, scheduler=97, memory_scheduler=63, load_queue=128,
    store_queue=72, dispatch_delay=5, port_choice=3, vector_port_choice=3, load_latency=5,
    vector_load_latency=6, wide_load=1, forwarding=5, vector_forwarding=6, store_to_new_line=1,
    result_conflict=1,
    load_ports="p23", vector_load_ports="p23", store_address_ports="p78", store_data_ports="p49",
    vector_store_data_ports="p49", taken_branch_ports="p6", closed_by_512_bits_ports="p1",
)  # fmt: skip

_ON_THE_FMA_UNITS = re.compile(
    r"v(fn?m|add|sub|mul|min|max|cvt|rnd|scale|get|range|reduce|fix|p(mul|madd|dp|lz)).*zmm"
)


def with_second_fma_unit(rows: Mapping[str, Row]) -> dict[str, Row]:
    """Intel's servers have a 512-bit unit on port 5, which the client chips in published tables lack."""
    first, both = parse_port_set("p0"), parse_port_set("p05")
    return {
        name: row._replace(ports=tuple((both if ports == first else ports, n) for ports, n in row.ports))
        if _ON_THE_FMA_UNITS.match(name)
        else row
        for name, row in rows.items()
    }
