"""What every x86-64 stub shares: its starting registers, its fences and its way back to the runner."""

import struct
from collections.abc import Sequence
from pathlib import Path

from cyclecast.measure.host.job import starting_pointer
from cyclecast.measure.host.x86.body import LINE, relative

CODE_ADDRESS = 0x2000_0000_0000  # far from every pointer that a block starts with
HAS_AVX = "avx" in Path("/proc/cpuinfo").read_text().split()
LFENCE = bytes.fromhex("0faee8")
JNZ = bytes.fromhex("0f85")
TRAP = b"\xcc"
DEC_THROUGH_RIP = bytes.fromhex("ff0d")
STORE_EAX_THROUGH_RIP = bytes.fromhex("8905")
_JUMP_THROUGH_RIP = bytes.fromhex("ff25")

# The general registers in encoding order, then the fs and gs bases.
*INITIAL_REGISTERS, FS_BASE, GS_BASE = map(starting_pointer, range(18))


def packed(registers: Sequence[int]) -> bytes:
    return struct.pack("<16Q", *registers)


def set_register(number: int, value: int) -> bytes:
    """mov r32, imm32"""
    return b"\x41" * (number // 8) + struct.pack("<BI", 0xB8 + number % 8, value)


def jump_back(offset: int) -> bytes:
    """The end of a stub. The runner keeps the address at the start of the code."""
    return relative(_JUMP_THROUGH_RIP, offset, 0) + TRAP * LINE
