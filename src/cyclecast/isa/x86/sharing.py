"""One record for all the x86-64 encodings that differ only in which registers they name.

A large program has a hundred thousand encodings, constants aside, but only about ten thousand such shapes.
"""

from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

import iced_x86 as iced
from iced_x86 import Register

from cyclecast.isa.instruction import FIRST_SLOT, PROGRAM_COUNTER, Instruction, with_registers
from cyclecast.isa.x86.describe import describe
from cyclecast.isa.x86.names import Constant
from cyclecast.isa.x86.registers import REGISTERS, STACK_POINTER

_RENAMED_KINDS = {"r8", "r8h", "r16", "r32", "r64", "xmm", "ymm", "zmm"}


def _stand_ins() -> bytes:
    """For each register, one of its kind, or itself where a description depends on which one it is."""
    firsts: dict[str, int] = {}
    table = list(range(256))
    for register, (number, kind, _) in sorted(REGISTERS.items()):
        if kind in _RENAMED_KINDS and number != STACK_POINTER and register not in (Register.RBP, Register.CL):
            table[register] = firsts.setdefault(kind, register)
    return bytes(table)


_STAND_INS = _stand_ins()
_NUMBERS = bytes(REGISTERS[register].number if register in REGISTERS else 0 for register in range(256))
_NAMED = attrgetter(*(f"op{position}_register" for position in range(4)), "memory_base", "memory_index")
_FORM = attrgetter(
    *("code", "len", "memory_index_scale", "memory_displ_size", "segment_prefix", "op0_kind", "op1_kind"),
    *("has_lock_prefix", "has_rep_prefix", "has_repne_prefix", "op_mask", "zeroing_masking", "is_broadcast"),
)
_RECORDS: dict[tuple[Any, ...], Instruction] = {}


def shared_record(d: iced.Instruction, code: bytes, at: iced.ConstantOffsets) -> tuple[Instruction, bytes]:
    """The record, and the registers that fill its slots. `at` says where the constants lie in `code`."""
    named = bytes(_NAMED(d))
    numbers, form = named.translate(_NUMBERS), _FORM(d)
    shape = form, named if _implies_registers(form[0]) else named.translate(_STAND_INS), _pattern(numbers)
    record = _RECORDS.get(shape)
    if record is None:
        record = _RECORDS.setdefault(shape, _with_slots(describe(with_filler(code, at)), numbers))
    return record, numbers


def with_filler(code: bytes, at: iced.ConstantOffsets) -> iced.Instruction:
    """The instruction with 1 for each constant."""
    plain = bytearray(code)
    for start, size in (
        (at.displacement_offset, at.displacement_size),
        (at.immediate_offset, at.immediate_size + at.immediate_size2),
    ):
        plain[start : start + size] = b"\1".ljust(size, b"\0")[:size]
    return iced.Decoder(64, plain).decode()


@lru_cache(maxsize=1 << 14)
def _pattern(numbers: bytes) -> bytes:
    """Which of the registers are the same."""
    return bytes(map(numbers.index, numbers))


@cache
def _implies_registers(code: Constant) -> bool:
    """As `mul` does rax. It then matters whether an operand is that register too. rsp always matters."""
    blank = iced.Instruction()
    blank.code = code
    used = iced.InstructionInfoFactory().info(blank).used_registers()
    return blank.is_string_instruction or any(
        REGISTERS[each.register].number not in (0, STACK_POINTER) for each in used
    )


def _with_slots(record: Instruction, numbers: bytes) -> Instruction:
    slots = {number: FIRST_SLOT + numbers.index(number) for number in numbers if number > PROGRAM_COUNTER}
    return with_registers(record, slots)
