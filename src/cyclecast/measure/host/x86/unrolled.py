"""The unrolled definition: cycles per copy of a block, without its final branch."""

import struct
from functools import cache

from cyclecast.measure.host.job import COUNTERS, ROUNDS, Job, Plan, Stub
from cyclecast.measure.host.x86 import frame
from cyclecast.measure.host.x86.body import Body, read_body, relative
from cyclecast.measure.lengths import unrolled_copies

_PAGE = 4096
_CALL, _RETURN, _NOP = b"\xe8", b"\xc3", b"\x90"
_ONES, _SWEEP = 16, 64  # offsets in the code: four floats 1.0, and a routine that is all nops
_HEADER = (bytes(_ONES) + struct.pack("<4f", 1, 1, 1, 1)).ljust(_SWEEP, frame.TRAP) + _NOP * 6000 + _RETURN
_VZEROUPPER = bytes.fromhex("c5f877")
_REGISTERS = frame.packed([frame.CODE_ADDRESS] * 16)  # for rsp: the call uses the counters' page


def plan_unrolled(block: bytes) -> Plan:
    body = read_body(block)
    return Plan([unrolled_job(body, unrolled_copies(len(body.instructions)))])


def unrolled_job(body: Body, copies: int) -> Job:
    code, stubs = bytearray(_HEADER), []
    for count in (copies, 2 * copies):
        code += frame.TRAP * (-len(code) % _PAGE)
        stubs.append(Stub(len(code), _REGISTERS))
        opening, start_of_round = _opening(len(code))
        code += opening
        code += body.copies(count, len(code)) + frame.LFENCE
        code += relative(frame.DEC_THROUGH_RIP, len(code), COUNTERS)
        code += relative(frame.JNZ, len(code), start_of_round)
        code += frame.jump_back(len(code))
    return Job(bytes(code), stubs[0], stubs[1], extra_executions=copies, entries=1)


@cache
def _opening(offset: int) -> tuple[bytes, int]:
    """The code from a stub's entry to its first copy, and the offset at which each round starts.

    The sweep of nops empties the op cache, so the first round comes through the decoders. That adds a
    quarter to the widest code, and is part of the convention that every unrolled label shares.
    """
    code = relative(_CALL, offset, _SWEEP) + frame.set_register(0, ROUNDS)
    code += relative(frame.STORE_EAX_THROUGH_RIP, offset + len(code), COUNTERS)
    start_of_round = offset + len(code)
    code += _VZEROUPPER * frame.HAS_AVX
    for number in range(16):
        movaps = b"\x44" * (number // 8) + bytes([0x0F, 0x28, 5 + 8 * (number % 8)])
        code += relative(movaps, offset + len(code), _ONES)
    for number, value in enumerate(frame.INITIAL_REGISTERS):
        code += frame.set_register(number, value)
    return code + frame.LFENCE, start_of_round
