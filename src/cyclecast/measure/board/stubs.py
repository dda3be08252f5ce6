"""The code that goes on the board for one block: its rehearsal, and the copies that are timed."""

import struct

from cyclecast.isa.arm.aarch32 import REGISTERS
from cyclecast.isa.instruction import NO_REGISTER
from cyclecast.measure.board.body import Body, Step
from cyclecast.measure.board.firmware import Firmware
from cyclecast.measure.host.job import Rejected
from cyclecast.measure.pointers import offset_registers

_INSTRUCTIONS = 48  # in the shorter run. These cores repeat to the cycle, so a few copies are enough
_LITERAL_REACH = 1020
_JOB = struct.Struct("<2I3H2x")
_ACCESS = struct.Struct("<4Bh?x")
_PUSH_LR, _IT = bytes.fromhex("00b5"), 0xBF08


def _numbers(names: str) -> list[int]:
    return [REGISTERS[name][1][0] if name in REGISTERS else NO_REGISTER for name in names.split()]


_STARTED = _numbers("r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 lr")
_SAVED = _numbers("r8 r9 r10 r11 r12 sp zero flags r0 r1 r2 r3 r4 r5 r6 r7 lr")


def assemble_job(body: Body, address: int, firmware: Firmware) -> bytes:
    """A `struct job` and its code, for an address that is a multiple of 8."""
    rehearsal = address + _JOB.size
    code = _with_literals(_rehearsal(body, rehearsal, firmware), rehearsal, firmware)
    copies = 4 * -(-_INSTRUCTIONS // (2 * len(body.steps)))
    if any(step.loads_literal for step in body.steps):
        copies = max(4, min(copies, (_LITERAL_REACH - 8) // body.size // 4 * 4))
    first = rehearsal + len(code)
    end = first + copies * body.size
    code += _with_literals([*body.steps * copies, _call(end, firmware.leave)], first, firmware)
    small = offset_registers([step.instruction for step in body.steps])
    mask = sum(1 << bit for bit, register in enumerate(_STARTED) if register in small)
    return _JOB.pack(rehearsal, end, body.size, copies, mask) + code


def _rehearsal(body: Body, address: int, firmware: Firmware) -> list[Step | bytes]:
    """An IT block is split into one for each instruction, which leaves room for the guards."""
    parts: list[Step | bytes] = []

    def add(part: Step | bytes) -> None:
        nonlocal address
        parts.append(part)
        address += len(_bytes(part))

    def guard(access: bytes) -> None:
        add(_PUSH_LR + _call(address + len(_PUSH_LR), firmware.guard) + access)

    for step in body.steps:
        if step.name == "it":
            continue
        if (step.instruction.load.size or step.instruction.store.size) and not step.loads_literal:
            guard(_access(step))
        if step.condition is not None:
            add(struct.pack("<H", _IT | step.condition << 4))
        add(step)
    guard(bytes(_ACCESS.size))
    return parts


def _access(step: Step) -> bytes:
    is_store = bool(step.instruction.store.size)
    size, base, index, scale, offset, displaced = (
        step.instruction.store if is_store else step.instruction.load
    )
    if size > 255 or not {base, index} <= set(_SAVED):
        raise Rejected(f"holds '{step.name}', which could not be contained")
    shift = scale.bit_length() - 1 if index else 0
    offset += step.displacement * displaced
    return _ACCESS.pack(_SAVED.index(base), _SAVED.index(index), shift, size, offset, is_store)


def _with_literals(parts: list[Step | bytes], address: int, firmware: Firmware) -> bytes:
    """The parts, and then a pool at which all their literal loads are aimed."""
    size = sum(len(_bytes(part)) for part in parts)
    size += -(address + size) % 8
    code = bytearray()
    for part in parts:
        if isinstance(part, Step) and part.loads_literal:
            code += _aimed(part, address + size - (address + len(code) + 4 & ~3))
        else:
            code += _bytes(part)
    return bytes(code.ljust(size, b"\0")) + struct.pack("<2I", firmware.literal, firmware.literal)


def _aimed(step: Step, distance: int) -> bytes:
    counts_words = len(step.code) == 2 or step.name.startswith(("ldrd", "vldr"))
    field, value = (0xFF, distance // 4) if counts_words else (0xFFF, distance)
    if value > field:
        raise Rejected("is too long for its literal loads to reach past four copies")
    if len(step.code) == 2:
        return bytes([value, step.code[1]])
    first, second = struct.unpack("<2H", step.code)
    return struct.pack("<2H", first | 0x80, second & ~field | value)  # bit 7 says forwards


def _bytes(part: Step | bytes) -> bytes:
    return part.code if isinstance(part, Step) else part


def _call(address: int, target: int) -> bytes:
    """A `bl` backwards, by less than 4 MiB."""
    distance = target - address - 4
    return struct.pack("<2H", 0xF400 | distance >> 12 & 0x3FF, 0xF800 | distance >> 1 & 0x7FF)
