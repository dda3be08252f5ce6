"""Whether two disassemblers' mnemonics for Arm code can be those of one instruction."""

import re
from collections import defaultdict
from functools import cache

_CONDITION = "eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le|al|nv"
_CONDITIONS = {"cs": "hs", "cc": "lo", "al": ""}
_ALIASES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}
# Without the stack pointer, link register and program counter, which an alias may hide, and a target's name.
_REGISTER = re.compile(
    r"\w+ <.*|(?<![\w.$|#=])(?:(?:[xw](?!29|30)|r(?!1[3-5]))(\d\d?)|[vqdshz]([12]?\d|3[01]))(?![\w|])",
    re.IGNORECASE,
)


def names_other_registers(stated: str, decoded: str) -> bool:
    """Whether a whole instruction names a register that the decoded operands lack."""
    mnemonic, _, operands = stated.lower().partition(" ")
    if mnemonic.startswith(("bl", "b.")) or "," not in operands:  # a target may be written as d0
        return False
    decoded = re.sub(r"\b(?:sb|sl|fp|ip)\b", lambda name: _ALIASES[name[0]], decoded)
    return not {("", ""), *_REGISTER.findall(decoded)}.issuperset(_REGISTER.findall(operands))


class Spellings:
    def __init__(self, conditional: str, generic: str, *aliases: str) -> None:
        """`conditional` matches the names that may end in a condition, and `generic` those that stand
        for an unknown extension. Each of `aliases` lists names that one encoding may be shown under."""
        self._conditional = re.compile(rf"({conditional})({_CONDITION})")
        self._generic = re.compile(rf"(?:{generic})(?:{_CONDITION})?", re.IGNORECASE)
        self._groups: defaultdict[str, set[str]] = defaultdict(set)
        for names in aliases:
            for name in names.split():
                self._groups[name].add(names)
        self.agree = cache(self._agree)

    def readings(self, mnemonic: str) -> list[tuple[str, str]]:
        """Each way to take it as a name and a condition."""
        name = mnemonic.lower().partition(".")[0]
        match = self._conditional.fullmatch(name)
        return [(name, ""), (match[1], _CONDITIONS.get(match[2], match[2]))] if match else [(name, "")]

    def _agree(self, stated: str, decoded: str) -> bool | None:
        """None where they differ, but one of them does not know the instruction."""
        is_same = any(
            condition == found and (name == other or not self._groups[name].isdisjoint(self._groups[other]))
            for name, condition in self.readings(stated)
            for other, found in self.readings(decoded)
        )
        return is_same or (None if any(map(self._generic.fullmatch, (stated, decoded))) else False)


class _Aarch32(Spellings):
    def readings(self, mnemonic: str) -> list[tuple[str, str]]:
        """Within an IT block, or before unified syntax, an instruction that sets flags has no s."""
        found = super().readings(mnemonic)
        return found + [(name[:-1], condition) for name, condition in found if name.endswith("s")]


AARCH32 = _Aarch32(
    r"\w+",
    "(?:cdp|ldc|stc|mcrr?|mrr?c)2?l?|hint",
    "mov movw cpy lsl lsr asr ror rrx nop",
    "add addw sub subw adr",
    "rsb neg",
    "pop ldm ldmia ldmfd ldr",
    "push stmdb stmfd str",
    "stm stmia stmea",
    "ldmdb ldmea",
    "vpop vldm vldmia",
    "vpush vstmdb",
    "vstm vstmia",
    "vmov vorr",
    "svc swi",
    "bx bxns",
    "blx blxns",
    "udf __brkdiv0",
    "pld pldw",
    "clrm ldm",
    *(f"{name} {name}t" for name in ("ldr", "ldrb", "ldrh", "ldrsb", "ldrsh")),
    *("pld ldrb", "pldw ldrh", "pli ldrsb"),  # a load of the program counter
)
