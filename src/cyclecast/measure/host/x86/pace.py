"""Loops of known pace for x86-64. Each is a function that takes its number of rounds."""

import struct


def _loop(body: bytes) -> bytes:
    body += bytes.fromhex("48ffcf 0f85")  # dec rdi; jnz
    return body + struct.pack("<i", -len(body) - 4) + b"\xc3"


CHAIN = _loop(bytes.fromhex("480fafc0") * 50)  # imul rax, rax
CHAIN_CYCLES = 150
NOPS = _loop(bytes.fromhex("0f1f00") * 400)
