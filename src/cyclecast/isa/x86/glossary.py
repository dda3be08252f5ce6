"""What an explanation calls x86-64's registers and kinds of work, and the code that it probes with."""

import re
from contextlib import suppress
from functools import cache

import iced_x86 as iced

from cyclecast.isa.instruction import Instruction
from cyclecast.isa.x86.names import names
from cyclecast.isa.x86.registers import REGISTERS

ADDITIONS = bytes.fromhex("4801d8"), bytes.fromhex("4801d9")  # each to a register of its own
EMPTY_LOOP = bytes.fromhex("4839d8 75fb")  # cmp, jne
FILLERS = (bytes.fromhex("90") * 16,)  # nop

_SCALAR_LOAD = bytes.fromhex("488b4708")  # mov rax, [rdi+8]
_VECTOR_LOADS = {"xmm": "c5f8104710", "ymm": "c5fc104720", "zmm": "62f17c48104701"}  # vmovups
_EXAMPLES = {"r8": "cl", "r8h": "ch", "r16": "r1{1}w", "r32": "r1{1}d", "r64": "r1{1}", "imm": "2"}
_EXAMPLES |= dict.fromkeys(("xmm", "ymm", "zmm", "mm", "k", "st"), "{0}{1}")
_APART = {
    "atomic operations": r"lock .*|xchg m.*",
    "string instructions": r"rep .*",
    "serialising instructions": r"[lms]fence|cpuid|rdtscp?|pause|serialize",
    "gathers and scatters": r"vp?(gather|scatter).*",
    "divides": r"i?div .*",
    "divides and square roots": r"(v|f|fi)?(div|sqrt).*",
}
_VECTOR = {
    "vector shuffles": r"shuf|perm|unpck|pack|align|ins(ert|r)|extr|broadcast|dup|pmov[sz]x|mov[hl][hl]",
    "vector or FP multiplies": r"mul|m(add|sub)|^v?p?dp",
    "FP adds": r"^v?h?(add|sub)",
    "conversions": r"cvt|round",
    "vector shifts": r"^v?p(s[lr][la]|ro[lr])",
}
_SCALAR = {
    "multiplies": r"^i?mul",
    "shifts": r"^(sh[lr]|sar|r[oc][lr])",
    "conditional moves": r"^(cmov|set)",
    "bit counts and checksums": r"cnt |^(bs[fr]|crc32|pdep|pext)",
}


def kinds_of_work(instruction: Instruction) -> tuple[str, ...]:
    """Apart from loading, storing and branching; the narrowest first."""
    form = instruction.form
    for kind, pattern in _APART.items():
        if re.fullmatch(pattern, form):
            return (kind,)
    if _only_moves(instruction) or instruction.is_branch or form.startswith(("nop", "endbr", "prefetch")):
        return ()
    is_vector = re.search(r"\b([xyz]?mm|st)\b", form)
    kinds = [
        kind for kind, pattern in (_VECTOR if is_vector else _SCALAR).items() if re.search(pattern, form)
    ]
    return *kinds[:1], "vector or FP operations" if is_vector else "integer operations"


def writes_in_part(instruction: Instruction) -> bool:
    """Whether it keeps the rest of a general register, which is seldom what the code wants it for."""
    return bool(re.match(r"(?!cmov)\w+ r(8|16)", instruction.form))


def example(name: str) -> bytes:
    """An instruction of the form that a row is named for; empty where none is easily made."""
    from cyclecast.isa.x86.encode import assemble

    words = re.sub(r"^lock | \[.*", "", name).replace(",", "").split()
    operands = [
        f"{word}[rdi]".replace("m[", "[")
        if re.fullmatch(r"m\d*", word)
        else _EXAMPLES.get(word, "{}").format(word, position + 1)
        for position, word in enumerate(words[1:])
    ]
    text = f"{words[0]} {', '.join(operands)}"
    for each in (text, re.sub(r"m\d+\[", "[", text)):  # a broadcast has another size than its opcode
        with suppress(KeyError, ValueError, OverflowError):
            return assemble(each)[0]
    return b""


def plain_load(instruction: Instruction) -> bytes | None:
    """A load like the one that this instruction makes in passing."""
    if _only_moves(instruction):
        return None
    vector = re.search("[xyz]mm", instruction.form)
    return bytes.fromhex(_VECTOR_LOADS[vector[0]]) if vector else _SCALAR_LOAD


def _only_moves(instruction: Instruction) -> bool:
    accesses = instruction.load.size or instruction.store.size
    return bool(accesses and re.match(r"v?(mov|p?broadcast)|push |pop ", instruction.form))


@cache
def register_names(number: int) -> list[str]:
    """Every spelling, the usual one last."""
    spellings = [
        name for register, name in names(iced.Register).items() if REGISTERS[register].number == number
    ]
    usual_last = sorted(
        spellings, key=lambda name: name.startswith("XMM") or bool(re.fullmatch(r"R(\d+|\D\D)", name))
    )
    return [re.sub(r"(?<=\d)l$", "b", name.lower()) for name in usual_last]
