"""Loops of known pace for AArch64. Each is a function that takes its number of rounds."""

import struct


def _loop(word: int, copies: int) -> bytes:
    back = 0x54000001 | (-(copies + 1) & 0x7FFFF) << 5  # b.ne
    return struct.pack(f"<{copies + 3}I", *[word] * copies, 0xF1000400, back, 0xD65F03C0)  # subs x0, x0, 1


CHAIN = _loop(0x8B020021, 150)  # add x1, x1, x2
CHAIN_CYCLES = 150
NOPS = _loop(0xD503201F, 400)
