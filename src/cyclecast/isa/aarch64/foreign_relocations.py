"""The relocations of Mach-O and COFF for AArch64, as ELF's kinds and addends. `old` is the field's word."""

import re
from collections.abc import Iterator

from cyclecast.isa.aarch64.control import page_of
from cyclecast.isa.control import signed

ABSOLUTE = {4: 258, 8: 257}  # by width
MACH_O_SUBTRACTOR, MACH_O_ADDEND = 1, 10
_PREL32, _ADR, _PAGE, _TEST, _CONDITIONAL, _JUMP, _GOT_PAGE, _GOT_LOW = 261, 274, 275, 279, 280, 282, 311, 312
_LOW_BY_SCALE = (277, 284, 285, 286, 299)
_MACH_O = {2: _JUMP, 3: _PAGE, 5: _GOT_PAGE, 6: _GOT_LOW, 8: _GOT_PAGE, 9: _GOT_LOW}
_COFF_BRANCHES = {3: _JUMP, 15: _CONDITIONAL, 16: _TEST}
_THUNK = re.compile(
    rb"[\x10\x30\x50\x70\x90\xb0\xd0\xf0]..[\x90\xb0\xd0\xf0]\x10..\xf9\x00\x02\x1f\xd6", re.DOTALL
)


def _scale(word: int) -> int:
    """Of the 12-bit field of an add, a load or a store."""
    if word & 0x3B000000 != 0x39000000:
        return 0
    return 4 if word & 0x04800000 == 0x04800000 else word >> 30


def from_mach_o(kind: int, old: int) -> tuple[int, int] | None:
    if kind == 4:  # PAGEOFF12
        return _LOW_BY_SCALE[_scale(old)], 0
    return (_MACH_O[kind], 0) if kind in _MACH_O else None


def from_coff(kind: int, old: int) -> tuple[int, int] | None:
    if kind in _COFF_BRANCHES:
        return _COFF_BRANCHES[kind], 0
    if kind in (4, 5):  # PAGEBASE_REL21, REL21
        return _PAGE if kind == 4 else _ADR, signed(old >> 3 & ~3 | old >> 29 & 3, 21)
    if kind in (6, 7):  # PAGEOFFSET_12A, PAGEOFFSET_12L
        return _LOW_BY_SCALE[_scale(old)], (old >> 10 & 0xFFF) << _scale(old)
    if kind == 17:  # REL32
        return _PREL32, signed(old, 32) - 4
    return (ABSOLUTE[8 if kind == 14 else 4], signed(old, 32)) if kind in (1, 2, 14) else None


def import_thunks(code: bytes, address: int) -> Iterator[tuple[int, int]]:
    """The address of each of Windows's `adrp x16; ldr x16; br x16`, and of the slot that it jumps through."""
    for match in _THUNK.finditer(code):
        page, load = (int.from_bytes(match[0][at : at + 4], "little") for at in (0, 4))
        yield address + match.start(), page_of(page, address + match.start()) + (load >> 10 & 0xFFF) * 8
