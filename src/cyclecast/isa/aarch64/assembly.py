"""AArch64 assembly text, as GNU's and Apple's tools write it."""

import re

from cyclecast.isa import AARCH64
from cyclecast.isa.aarch64.relocations import patch
from cyclecast.isa.assembly import AssemblySyntax, Spelled, Transfer, named_transfer

_CONDITION = "(?:eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le|al|nv)"
_TRANSFER = re.compile(
    rf"(?P<call>bl )|(?P<jump>b )|(?P<branch>bc?\.\w+ |b{_CONDITION} |cbn?z [^,]*, ?|tbn?z [^,]*,[^,]*, ?)"
    r"|(?P<address>(?:adrp?|ldr|ldrsw|prfm) [^,]*, ?(?![ \[=]))|(?P<stop>(?:ret\w*|brk|udf)\b)"
    r"|(?P<table>br(?:a\w+)? )"
    r"|(?P<indirect>blr)",
    re.IGNORECASE,
)
_APPLE = re.compile(r"(\w+)@(got|tlvp)?page(off)?\b")
_JUMP26 = 282


class Syntax(AssemblySyntax):
    isa = AARCH64
    comment = r"^#|(?<=\s)[#@] "
    reserved = re.compile(
        rf"(?:[xwbhsdqvzp]\d\d?|pn\d+|za\w*)(?:\.\w+)?|[xw]zr|w?sp|lr|fp|[lar][so][lr]|msl|[su]xt[bhwx]|mul|vl\d*"
        rf"|{_CONDITION}"
    )

    def options(self) -> list[str]:
        return ["-triple", "aarch64-linux-gnu", "-target-feature", "+all"]

    def transfer(self, instruction: str) -> Transfer:
        return named_transfer(_TRANSFER.match(instruction))

    def spell(self, instruction: str, size: int | None) -> Spelled:
        mnemonic, _, operands = instruction.partition(" ")
        operands = _APPLE.sub(_as_elf, operands).replace("@plt", "").replace(":secrel_", ":tprel_")
        if mnemonic.lower() == "ldr":
            operands = operands.replace(":tprel_lo12:", ":lo12:")
        return Spelled(f"{mnemonic.lower()} {operands}")

    def aimed(self, code: bytes, address: int, target: int) -> bytes:
        word = int.from_bytes(code, "little")
        if word >> 26 & 0x1F == 5:
            return patch(_JUMP26, target, address, 0, word)
        field = (1 << (14 if word >> 25 & 0x3F == 0x1B else 19)) - 1 << 5  # tbz and tbnz have the shorter
        return (word & ~field | target - address << 3 & field).to_bytes(4, "little")


def _as_elf(match: re.Match[str]) -> str:
    name, through_slot, is_offset = match.groups()
    if through_slot:
        return f":got_lo12:{name}" if is_offset else f":got:{name}"
    return f":lo12:{name}" if is_offset else name
