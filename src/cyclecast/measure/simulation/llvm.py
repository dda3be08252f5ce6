"""Asking LLVM's scheduling models about single instructions."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from cyclecast.errors import CyclecastError
from cyclecast.isa import AARCH64, THUMB

VERSION = 22  # the corrections name this version's opcodes and classes
# The triple, and a hint that parts the instructions in one run, so that a refused one leaves a gap.
_TARGETS = {AARCH64: ("aarch64", bytes.fromhex("9f2003d5")), THUMB: ("thumbv7em", bytes.fromhex("40bf"))}
_MARK = "sev"
_UNIT = re.compile(r"^\[\d+\] +- \w*?Unit(\w+):(\d+)(.*)$", re.MULTILINE)
_ROW = re.compile(r"^ (\d+) +(\d+) +[\d.]+ [ *U]*\d+ +(\w+Unit\S+)? *(\w+) +(\S.*?)\s*$", re.MULTILINE)
_HOLD = re.compile(r"Unit(\w+)(?:\[(?:\d+,)?(\d+)\])?")


class Scheduled(NamedTuple):
    """What LLVM says of one instruction."""

    text: str
    opcode: str
    micro_operations: int
    latency: int
    use: dict[str, float]  # for each kind of unit: the cycles between two of these, were that the only limit


def ask_llvm(encodings: Sequence[bytes], isa: str, cpu: str) -> list[Scheduled | None]:
    """None for an instruction that LLVM has no timing for on this CPU."""
    triple, mark = _TARGETS[isa]
    listed = "".join(
        f"[0x{piece.hex(' ').replace(' ', ' 0x')}]\n" for code in encodings for piece in (code, mark)
    )
    if not listed:
        return []
    text = _run("llvm-mc", listed, "--disassemble", f"-triple={triple}", f"-mcpu={cpu}")
    options = "-instruction-tables=full", "--resource-pressure=false", "--skip-unsupported-instructions=any"
    report = _run("llvm-mca", text, f"-mtriple={triple}", f"-mcpu={cpu}", *options)
    units = {
        name: (int(count), re.findall(r"Unit(\w+)", parts)) for name, count, parts in _UNIT.findall(report)
    }

    rows = iter(_ROW.findall(report))
    answers: list[Scheduled | None] = []
    for code in encodings:
        row = next(rows, None)
        if row is None:
            raise CyclecastError(f"llvm-mca-{VERSION} stopped before instruction {code.hex()}")
        operations, latency, held, opcode, said = row
        if said == _MARK and code != mark:
            answers.append(None)
        else:
            said = " ".join(said.split())
            answers.append(Scheduled(said, opcode, int(operations), int(latency), _use(held, units)))
            next(rows)
    return answers


def _use(held: str, units: dict[str, tuple[int, list[str]]]) -> dict[str, float]:
    """A unit that belongs to a group also takes up its share of the group."""
    cycles = {name: int(count or 1) for name, count in _HOLD.findall(held)}
    use = {
        name: max(cycles.get(name, 0), sum(cycles.get(part, 0) for part in parts)) / count
        for name, (count, parts) in units.items()
    }
    return {name: share for name, share in use.items() if share}


def _run(tool: str, text: str, *options: str) -> str:
    program = shutil.which(f"{tool}-{VERSION}")
    if program is None:
        raise CyclecastError(
            f"simulating this CPU needs {tool}-{VERSION}: run apt-get install llvm-{VERSION}"
        )
    done = subprocess.run([program, *options], input=text, capture_output=True, text=True)
    if not done.stdout.strip():  # a refused instruction alone sets the exit status
        raise CyclecastError(f"{tool}-{VERSION} failed: {done.stderr.strip()[-200:]}")
    return done.stdout
