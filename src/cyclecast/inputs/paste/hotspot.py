"""The hex that HotSpot prints for compiled methods when it has no disassembler."""

import re

from cyclecast.inputs.paste.agreement import decoded_rows
from cyclecast.inputs.paste.listing_rows import Stretch
from cyclecast.isa import AARCH64, X86_64, backend

_BYTES = re.compile(r"\s*0x([0-9a-f]{8,16}): ((?:(?:[0-9a-f]{2}){1,2}(?: \| | |$))+)\|?")
_METHOD = re.compile(r"\s*# \{method\} \S+ '(.+?)' '.*' in '(.+)'")


def read_hotspot(lines: list[str], expected: str | None) -> tuple[list[Stretch], str]:
    """The stretches, in our own words, and their instruction set."""
    runs: list[tuple[str | None, int, bytearray]] = []
    numbers: dict[int, int] = {}
    name = None
    for number, line in enumerate(lines, 1):
        if method := _METHOD.fullmatch(line):
            name = f"{method[2].replace('/', '.')}::{method[1]}"
        elif row := _BYTES.fullmatch(line):
            address = int(row[1], 16)
            if name or not runs or runs[-1][1] + len(runs[-1][2]) != address:
                runs.append((name, address, bytearray()))
            runs[-1][2].extend(bytes.fromhex(row[2].replace("|", "")))
            numbers[address], name = number, None
    isa = _isa(bytes(runs[0][2][:1024]), expected) if runs else X86_64
    return [
        Stretch(name, (0, ""), decoded_rows(isa, at, bytes(code), numbers)) for name, at, code in runs
    ], isa


def _isa(code: bytes, expected: str | None) -> str:
    """Nearly any bytes are x86 code, but under half of all words are AArch64 instructions."""
    texts = [text for _, _, text in backend(AARCH64, "listing").listing(code)]
    if len(texts) < 16 and expected:
        return expected
    return AARCH64 if 10 * texts.count("(bad)") < len(texts) else X86_64
