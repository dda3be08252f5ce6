"""The code that times one block of a running x86-64 program.

The block's first instruction becomes a jump to a copy of the block between two readings of the time-stamp
counter. No instruction of the probe changes a flag, and it saves its registers below the red zone.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from iced_x86 import BlockEncoder, Code, Decoder, FlowControl, Instruction

from cyclecast.errors import CyclecastError

# Words of user_regs_struct, and numbers of system calls.
REGISTERS, PROGRAM_COUNTER, RESULT_REGISTER, CALL_REGISTERS = 27, 16, 10, (10, 14, 13, 12, 7, 9, 8)
SYSTEM_CALL, CLOSE, MMAP = bytes.fromhex("0f05"), 3, 9
READ_COUNTER = bytes.fromhex("0f31 48c1e220 4809d0 c3")  # a function: rdtsc; shl rdx, 32; or rax, rdx
JUMP_BYTES = 5
LOOKAHEAD = JUMP_BYTES - 1  # bytes after the block that may end up in a jump's displacement
FRAME_BYTES = 1024  # more than a probe adds to its block

_FENCE = bytes.fromhex("0faee8")
_SAVE = bytes.fromhex("488d642480 50 52")  # lea rsp, [rsp - 128]; push rax; push rdx
_RESTORE = bytes.fromhex("5a 58 488da42480000000")
_EXIT = bytes.fromhex("b8e7000000 31ff 0f05")  # exit_group(0)
_MOST_BRANCH_BYTES = 16
_DIRECT = (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH)


class Detour(NamedTuple):
    patch: bytes  # for the start of the block
    target: int


def jump(source: int, target: int) -> bytes:
    return b"\xe9" + struct.pack("<i", target - source - JUMP_BYTES)


def reaches(source: int, target: int) -> bool:
    return -(2**31) <= target - source - JUMP_BYTES < 2**31


def decode(code: bytes, address: int) -> list[Instruction]:
    block = list(Decoder(64, code, ip=address))
    if not block or any(instruction.code == Code.INVALID for instruction in block):
        raise CyclecastError("its bytes are not whole instructions")
    if not all(map(_falls_through, block[:-1])):
        raise CyclecastError("it has a branch before its end")
    if block[-1].flow_control == FlowControl.XBEGIN_XABORT_XEND or block[-1].is_call_far_indirect:
        raise CyclecastError("its last instruction cannot be moved")
    return block


def _falls_through(instruction: Instruction) -> bool:
    return instruction.flow_control == FlowControl.NEXT or instruction.code == Code.SYSCALL


def detours(block: list[Instruction], memory: bytes, entry: int) -> Iterator[Detour]:
    """Jumps that fit at the block's start, those that overwrite fewest instructions first.

    Where there is no room for a whole jump, the bytes that follow stay as they are and serve as the top of
    its displacement. That fixes roughly where it lands; each prefix in front gives another place.
    """
    address = block[0].ip
    for instruction in block:
        room = instruction.next_ip - address
        if room >= JUMP_BYTES:
            yield Detour(jump(address, entry), entry)
            return
        for prefixes in range(room):
            for filler in (b"\x00", b"\xff"):
                patch = (b"\x2e" * prefixes + b"\xe9").ljust(room, filler)
                whole = (patch + memory[room:])[prefixes : prefixes + JUMP_BYTES]
                if len(whole) == JUMP_BYTES:
                    yield Detour(patch, address + prefixes + JUMP_BYTES + struct.unpack("<xi", whole)[0])


def build(block: list[Instruction], entry: int, shared: int, overwritten: int) -> bytes:
    """The probe, to be put at `entry`. See measure.probe for the layout of `shared`."""
    *body, last = block
    if _falls_through(last):
        body = block
    code = _start(shared) + _stop(shared + 4) + _RESTORE + _start(shared + 8)
    code += _moved(body, entry + len(code))
    record = _stop(shared + 12) + _record(shared)
    leave_bytes = len(record) + JUMP_BYTES + len(_EXIT)

    def leave(code: bytes, target: int) -> bytes:
        return code + record + jump(entry + len(code) + len(record), target) + _EXIT

    if _falls_through(last):
        return leave(code, last.next_ip)
    if last.flow_control in _DIRECT:  # timed, so that a misprediction counts
        branch = last.copy()
        branch.near_branch64 = taken = entry + len(code) + _MOST_BRANCH_BYTES + leave_bytes
        code = leave(code + _moved([branch], entry + len(code)), last.next_ip)
        return leave(code.ljust(taken - entry, b"\xcc"), last.near_branch_target)
    if last.ip >= block[0].ip + overwritten:  # in its own place, a call pairs with its return
        return leave(code, last.ip)
    after = entry + len(code) + leave_bytes
    return leave(code, after) + _transfer(last, after)


def _stamp(slot: int) -> bytes:
    return bytes.fromhex("0f31 a3") + struct.pack("<Q", slot)  # rdtsc; mov [slot], eax


def _start(slot: int) -> bytes:
    return _SAVE + _FENCE + _stamp(slot) + _RESTORE + _FENCE


def _stop(slot: int) -> bytes:
    return _FENCE + _SAVE + _stamp(slot)


def _record(shared: int) -> bytes:
    """Copy the four stamps to the next free record. It is followed by a way out, and then by _EXIT."""
    copy = bytes.fromhex(
        "488b02 4889440a10"  # mov rax, [rdx]; mov [rdx + rcx + 16], rax
        "488b4208 4889440a18"  # mov rax, [rdx + 8]; mov [rdx + rcx + 24], rax
        "488d49f0 48894a10 59"  # lea rcx, [rcx - 16]; mov [rdx + 16], rcx; pop rcx
    )
    load = bytes.fromhex("51 48ba") + struct.pack("<Q", shared)  # push rcx; mov rdx, shared
    load += bytes.fromhex("488b4a10")  # mov rcx, [rdx + 16]
    to_exit = len(copy) + len(_RESTORE) + JUMP_BYTES
    return load + bytes([0xE3, to_exit]) + copy + _RESTORE  # jrcxz


def _moved(instructions: list[Instruction], address: int) -> bytes:
    encoder = BlockEncoder(64)
    encoder.add_many(instructions)
    try:
        return encoder.encode(address)
    except ValueError as error:
        raise CyclecastError(f"it cannot be moved: {error}") from None


def _transfer(last: Instruction, address: int) -> bytes:
    """The block's last instruction, away from its place. A call must still return to that place."""
    low, high = struct.unpack("<4s4s", struct.pack("<Q", last.next_ip))
    set_return = bytes.fromhex("c70424") + low + bytes.fromhex("c7442404") + high  # mov [rsp], in halves
    if last.is_call_near:
        code = b"\x50" + set_return
        return code + jump(address + len(code), last.near_branch_target)
    if last.is_call_near_indirect:
        push = last.copy()
        push.code = Code.PUSH_RM64
        keep_target = bytes.fromhex("ff3424 488d642408")  # push [rsp]; lea rsp, [rsp + 8]
        return _moved([push], address) + keep_target + set_return + bytes.fromhex("ff6424f8")  # jmp [rsp - 8]
    code = _moved([last], address)
    return code + jump(address + len(code), last.next_ip)
