"""The relocations of Mach-O and COFF for x86-64, as ELF's kinds and addends. `old` is the field's word."""

from collections.abc import Iterator

from cyclecast.isa.control import signed

ABSOLUTE = {4: 10, 8: 1}  # by width
MACH_O_SUBTRACTOR, MACH_O_ADDEND = 5, None
_PC32, _GOTPCREL = 2, 9


def from_mach_o(kind: int, old: int) -> tuple[int, int] | None:
    if kind in (1, 2, 6, 7, 8):  # SIGNED, BRANCH, SIGNED_1 to SIGNED_4
        return _PC32, signed(old, 32) - 4
    return (_GOTPCREL, signed(old, 32) - 4) if kind in (3, 4, 9) else None  # GOT_LOAD, GOT, TLV


def from_coff(kind: int, old: int) -> tuple[int, int] | None:
    if 4 <= kind <= 9:  # REL32 to REL32_5, counted from that many bytes further on
        return _PC32, signed(old, 32) - kind
    return (ABSOLUTE[8 if kind == 1 else 4], signed(old, 32)) if kind in (1, 2, 3) else None


def import_thunks(code: bytes, address: int) -> Iterator[tuple[int, int]]:
    """Windows's are a jump through the slot, which recovery knows from ELF."""
    return iter(())
