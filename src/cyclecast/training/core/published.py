"""Rows of a CPU's table from a published one, in the layout of uops.info."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cyclecast.core.table import MOST_PORT_SETS, NO_WAIT, Core, Ports, Row, parse_ports
from cyclecast.errors import CyclecastError
from cyclecast.isa.x86.forms import built_from
from cyclecast.labels.csv_reading import read_csv

_COLUMNS = "instruction", "latency", "throughput", "uops", "ports"
_OPERANDS = {
    r"R8L|AL|CL": "r8",
    r"R8H": "r8h",
    r"[AD]X": "r16",
    r"EAX": "r32",
    r"RAX": "r64",
    r"I\d+|0|1": "imm",
    r"REL\d+": "other",
}
_CONDITIONS = {
    **{"z": "e", "nz": "ne", "nb": "ae", "nbe": "a", "nl": "ge", "nle": "g"},
}
_ADDRESSES = {"I": "index", "IS": "scaled", "R": "rip"}
_SLACK = 1.35  # a throughput within this factor of what its ports and slots allow is explained by them
_MOST = 20_000
# Encodings for one register or one constant, which may be slower than the rest of their form.
_SPECIAL = re.compile(r"\b(1|AL|[ER]?AX|R8h)\b")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def published_rows(path: Path, core: Core) -> dict[str, Row]:
    """`core` says which ports load and store, since those operations are implied."""
    with path.open("rb") as file:
        columns = read_csv(file, str(path), _COLUMNS[0]).columns
    if missing := [name for name in _COLUMNS if name not in columns]:
        raise CyclecastError(f"{path} has no column '{missing[0]}'")
    rows: dict[str, Row] = {}
    lines = zip(*(columns[name] for name in _COLUMNS), strict=True)
    for cells in sorted(lines, key=lambda cells: bool(_SPECIAL.search(cells[0] or ""))):
        line = dict(zip(_COLUMNS, (cell or "" for cell in cells), strict=True))
        if line["throughput"] and not re.search(
            r"_(ER|SAE)\b|_ER_|\b(0|SEG|[CD]R|Moffs\d+)\b", line["instruction"]
        ):
            for name in _names(line["instruction"]):
                if name not in rows:
                    rows |= _rows(name, line, core)
    rows = {name: _with_register_latency(name, row, rows) for name, row in rows.items()}
    return {name: row for name, row in rows.items() if not _is_built_from_another(name, row, rows)}


def _names(instruction: str) -> Iterator[str]:
    title, _, listed = instruction.partition(" (")
    mnemonic, *marks = title.lower().split("_")
    operands = [_operand(each) for each in listed.rstrip(")").upper().split(", ") if each]
    if condition := re.fullmatch("(j|set|cmov)(.+)", mnemonic):
        mnemonic = condition[1] + _CONDITIONS.get(condition[2], condition[2])
    suffix = ""
    if mnemonic == "lea":
        parts = [_ADDRESSES[mark.upper()] for mark in marks if mark.upper() in _ADDRESSES]
        parts += ["offset"] * bool(parts and parts != ["rip"] and marks[-1].startswith("d"))
        operands, suffix = [*operands, "m"], "".join(f" [{part}]" for part in parts)
    elif operands[1:2] == ["k"] and mnemonic[0] == "v" and not re.match("vp(movm2|broadcastm)", mnemonic):
        del operands[1]
        suffix = " [zeroing]" if "z" in marks else " [merging]"
    if re.search("gather|scatter", mnemonic):  # a form names the size of an element
        size = "m32" if re.search("[dq](d|ps)$", mnemonic) else "m64"
        operands = [size if each.startswith("vsib") else each for each in operands]
    elif re.fullmatch("(movs|cmps|stos|lods|scas)[bwdq]", mnemonic) and not operands:
        register = {"b": "r8", "w": "r16", "d": "r32", "q": "r64"}[mnemonic[-1]]
        operands = {
            "stos": ["other", register],
            "lods": [register, "other"],
            "scas": [register, "other"],
        }.get(mnemonic[:4], ["other", "other"])
    prefix = "lock " if "lock" in marks else "rep " if {"repe", "repne"} & set(marks) else ""
    for each in (mnemonic, "sal") if mnemonic == "shl" else (mnemonic,):
        yield f"{prefix}{each} {', '.join(operands)}".strip() + suffix


def _operand(text: str) -> str:
    return next(
        (name for words, name in _OPERANDS.items() if re.fullmatch(words, text)),
        text.split("_1TO")[0].lower(),
    )


def _own_ports(name: str, text: str, core: Core) -> Ports:
    """Without the one load and the one store that the pipeline adds."""
    used = dict(parse_ports(text))
    for implied in {core.load_ports, core.store_address_ports, core.store_data_ports} & used.keys():
        used[implied] -= 1
    kept = sorted(((ports, count) for ports, count in used.items() if count), key=lambda use: -use[1])
    return tuple(sorted(kept[:MOST_PORT_SETS], key=lambda use: use[0].bit_count()))


def _rows(name: str, line: Mapping[str, str], core: Core) -> dict[str, Row]:
    latencies = [float(each) for each in _NUMBER.findall(line["latency"])] or [1.0]
    ports, slots = _own_ports(name, line["ports"], core), float((_NUMBER.findall(line["uops"]) or [1])[0])
    throughput, latency = float(_NUMBER.findall(line["throughput"])[-1]), latencies[-1]
    if max(slots, throughput, latency) > _MOST:  # such as a flush of every cache
        return {}
    if re.match("ret|call|j", name):  # what was timed there is the front end, or a misprediction
        return {
            name: Row(
                1 + name.startswith("call"),
                ((core.taken_branch_ports, 1),) if name[0] != "j" else ports,
                latency=1,
                source="published",
            )
        }
    if re.search(r"\bm\d", name) and not re.search("gather|scatter", name):
        latency = (
            max(latency - core.vector_load_latency, 1)
            if "mm" in name
            else max(latency - core.load_latency, 1)
        )
    row = Row(slots, ports, latency=latency if ports else 0, source="published")
    if throughput > 1.1 and throughput > _SLACK * max(row.throughput, slots / core.width):
        row = row._replace(busy=throughput)
    if latencies[0] == 0 and latencies[-1] == 1 and ports and re.match(r"v?p?(xor|sub|andn|cmpgt)", name):
        return {name: row, f"{name} [same]": Row(inputs=(("unneeded", NO_WAIT),), source="published")}
    return {name: row}


def _is_built_from_another(name: str, row: Row, rows: Mapping[str, Row]) -> bool:
    """Such a form needs no row, and then shares what the fit learns of the other."""
    other = next((rows[each] for each in built_from(name) if each in rows), None)
    return bool(row.ports) and other == row


def _with_register_latency(name: str, row: Row, rows: Mapping[str, Row]) -> Row:
    """A published range does not say which end is the load's, but the form with a register does."""
    if row.ports and re.search(r"\bm\d", name) and not name.startswith("lock "):
        for other in built_from(name):
            if other in rows and not re.search(r"\bm\d", other) and rows[other].ports == row.ports:
                return row._replace(latency=rows[other].latency)
    return row
