"""What every AArch64 stub shares: its starting registers, its fences and its way back to the runner."""

import struct
from collections.abc import Sequence

from cyclecast.measure.host.job import starting_pointer

LINE = 64
FENCE = bytes.fromhex("9f3703d5df3f03d5")  # dsb nsh; isb
_LAST_REGISTERS = bytes.fromhex("ddfb4ea9")  # ldp x29, x30, [x30, #232]: the runner needs both to get here
_OPENING = _LAST_REGISTERS + FENCE
_LOAD_LITERAL_X0, _BR_X0 = 0x5800_0000, 0xD61F_0000

*INITIAL_REGISTERS, THREAD_POINTER = map(starting_pointer, range(33))  # x0 to x30, sp, and tpidr_el0


def packed(registers: Sequence[int]) -> bytes:
    return struct.pack("<32Q", *registers)


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def relative(word: int, offset: int, target: int) -> int:
    """A conditional branch or literal load at `offset`, aimed at `target`."""
    return word & 0xFF00_001F | ((target - offset) >> 2 & 0x7FFFF) << 5


def opened(code: bytes) -> tuple[bytes, int]:
    """`code` and then a stub's opening, which ends on a cache line; and the offset of that stub."""
    code = code.ljust(len(code) + -len(code) % LINE + LINE - len(_OPENING), b"\0")
    return code + _OPENING, len(code)


def closed(code: bytes) -> bytes:
    """`code` and then a stub's end. The runner keeps the address to return to at the start of the code."""
    code += FENCE
    return code + words(relative(_LOAD_LITERAL_X0, len(code), 0), _BR_X0)
