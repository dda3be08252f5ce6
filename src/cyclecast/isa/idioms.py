"""What instruction forms do, coarsely enough that two compilations of one loop look alike."""

import re
from functools import cache
from typing import NamedTuple

from cyclecast.isa import A32, AARCH64, THUMB, X86_64

_PACKED = re.compile(
    r"v?p(add|sub|mul|madd|cmp|min|max|avg|sad|s[lr][la]|shuf|blend)\w* .*"  # x86-64, integers
    r"|v?(add|sub|mul|div|sqrt|min|max|cmp|fn?m(add|sub)\d+)p[sd] .*"
    r"|(?!mov|cnt|bi[tf]|bsl)\w+ [vz]\.\w+, .*"  # AArch64, whose scalar code uses these few too
    r"|v\w+\.\w+ q, .*|v\w+\.[isu]\d+ d, .*"  # Neon in 32-bit Arm
)
# Integer arithmetic is left out: it turns into shifts and shuffles, and counters use it too.
_ARITHMETIC = {
    "add": re.compile(
        r"v?(add|sub|fn?m(add|sub)\d+)[ps][sd]|f(add|sub|n?m(add|sub|l[as]))|v(add|sub|fm[as]|ml[as])\.f\d+"
    ),
    "multiply": re.compile(
        r"v?(mul|fn?m(add|sub)\d+)[ps][sd]|fn?m(ul|add|sub|l[as])|v(mul|fm[as]|ml[as])\.f\d+"
    ),
    "divide": re.compile(r"v?(div|r?sqrt|rcp)[ps][sd]|[fv](div|sqrt)(\.f\d+)?"),
}


class LibraryLoop(NamedTuple):
    code: bytes
    size: int  # bytes that one iteration stores


# The plain vector loops that a C library for the instruction set is taken to match or beat. Libraries for
# microcontrollers often go byte by byte, so 32-bit Arm has none.
LIBRARY_LOOPS = {
    (X86_64, "copy"): LibraryLoop(
        bytes.fromhex("c5fc100406c5fc104c0620c5fc110407c5fc114c07204883c0404839d072e1"), 64
    ),
    (X86_64, "fill"): LibraryLoop(bytes.fromhex("c5fc110407c5fc114407204883c0404839d072ec"), 64),
    (AARCH64, "copy"): LibraryLoop(bytes.fromhex("2004c1ac000481ac428000f1a8ffff54"), 32),
    (AARCH64, "fill"): LibraryLoop(bytes.fromhex("000081ac428000f1c8ffff54"), 32),
}
# An instruction that writes only the register in which a function returns a pointer.
SETS_RESULT = {
    X86_64: bytes.fromhex("480fc8"),
    AARCH64: bytes.fromhex("000cc0da"),
    THUMB: bytes.fromhex("00ba"),
    A32: bytes.fromhex("300fbfe6"),
}


@cache
def mnemonic(form: str) -> str:
    return form.partition(" ")[0]


def is_padding(form: str) -> bool:
    return mnemonic(form) == "nop"


def placeless(form: str) -> str:
    """One name for the forms that a linker chooses between by distance."""
    return form.replace("adrp ", "adr ")


@cache
def is_packed(form: str) -> bool:
    """Whether it computes on several elements at once."""
    return bool(_PACKED.fullmatch(form))


@cache
def arithmetic(form: str) -> frozenset[str]:
    """The kinds of floating-point work that it does."""
    return frozenset(kind for kind, names in _ARITHMETIC.items() if names.fullmatch(mnemonic(form)))
