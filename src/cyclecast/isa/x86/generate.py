"""Instances of every x86-64 instruction form, for the forms that real programs seldom use."""

import re
from collections.abc import Collection, Iterator
from random import Random
from typing import Any

import iced_x86 as iced
from iced_x86 import FlowControl, OpKind, Register

from cyclecast.isa.x86.names import Constant, names

_OPERAND_KINDS, _FEATURES = names(iced.OpCodeOperandKind), names(iced.CpuidFeature)
_BASELINE = re.compile(r"INTEL\d+6|X64|CMOV|CX8|CMPXCHG16B|SSE2?|MULTIBYTENOP|MMX|FPU\d*|PAUSE|TSC")
_FIRST_REGISTER: dict[str, Any] = {
    "R8": Register.R8L,
    "R16": Register.R8W,
    "R32": Register.R8D,
    "R64": Register.R8,
    "XMM": Register.XMM8,
    "YMM": Register.YMM8,
    "ZMM": Register.ZMM8,
    "K": Register.K0,
    "MM": Register.MM0,
    "STI": Register.ST0,
}
_IMMEDIATES = {
    "IMM8": OpKind.IMMEDIATE8,
    "IMM8_CONST_1": OpKind.IMMEDIATE8,
    "IMM8SEX16": OpKind.IMMEDIATE8TO16,
    "IMM8SEX32": OpKind.IMMEDIATE8TO32,
    "IMM8SEX64": OpKind.IMMEDIATE8TO64,
    "IMM16": OpKind.IMMEDIATE16,
    "IMM32": OpKind.IMMEDIATE32,
    "IMM32SEX64": OpKind.IMMEDIATE32TO64,
    "IMM64": OpKind.IMMEDIATE64,
}
_FIXED_REGISTERS = ("AL", "CL", "AX", "EAX", "RAX", "ST0")
_STRINGS = {"SEG_RSI": OpKind.MEMORY_SEG_RSI, "ES_RDI": OpKind.MEMORY_ESRDI}
_INDEXES = {"X": Register.XMM1, "Y": Register.YMM1, "Z": Register.ZMM1}  # by the last letter of a VSIB kind
_CLEAR_INDEX = bytes.fromhex("c5f1efc9")  # vpxor xmm1, xmm1, xmm1
_FILL_K1 = bytes.fromhex("c5fc46c8")  # kxnorw k1, k0, k0
_FILL_YMM2 = bytes.fromhex("c5ed76d2")  # vpcmpeqd ymm2, ymm2, ymm2
_PUSH_ONE, _POP = bytes.fromhex("d9e8"), bytes.fromhex("ddd8")  # fld1, and fstp st(0)
_BASES = (Register.RSI, Register.RDI, Register.RBX, Register.RBP)  # no generated operand overwrites these


def exercises(extensions: Collection[str], random: Random) -> Iterator[list[bytes]]:
    """For each form: a dependency chain, independent copies, and copies with registers drawn at random."""
    for code in sorted(names(iced.Code)):
        info = iced.OpCodeInfo(code)
        if not _is_ordinary(code, info, extensions):
            continue
        kinds = [_OPERAND_KINDS[kind] for kind in info.op_kinds()]
        numberings_of = _on_the_x87_stack if "STI_OPCODE" in kinds else _chained_independent_and_drawn
        for source in _sources(info, kinds):
            for numberings in numberings_of(len(kinds), random):
                try:
                    made = [_instance(code, info, kinds, numbers, source, random) for numbers in numberings]
                    yield [piece for instruction in made for piece in _with_its_needs(instruction)]
                except (KeyError, ValueError):  # an operand that we do not make, such as a segment register
                    break


def _sources(info: iced.OpCodeInfo, kinds: list[str]) -> list[str]:
    """What the operand that may be in memory can be."""
    if "MEM" in kinds:
        return ["memory"]
    has_choice = any(kind.endswith("_OR_MEM") for kind in kinds)
    return ["register", *["memory"] * has_choice, *["broadcast"] * info.can_broadcast]


def _chained_independent_and_drawn(count: int, random: Random) -> list[list[list[int]]]:
    """Three bodies, as a register number for each operand of each instruction."""
    others = list(range(5, 8)) * 2
    return [
        [[0, *random.sample([0, *others[: count - 2]], max(0, count - 1))]],
        [[target, *others] for target in range(random.randint(3, 5))],
        [[random.randrange(4) for _ in range(count)] for _ in range(random.randint(1, 3))],
    ]


def _on_the_x87_stack(count: int, random: Random) -> list[list[list[int]]]:
    """Only st(0) and st(1) will hold numbers."""
    return [[[1] * count] * copies for copies in (1, random.randint(2, 4))]


def _with_its_needs(made: iced.Instruction) -> list[bytes]:
    """A gather uses up its mask, and an empty or full x87 stack makes an instruction many times slower."""
    encoder = iced.Encoder(64)
    encoder.encode(made, 0)
    encoded = encoder.take_buffer()
    if made.is_vsib:
        return [_CLEAR_INDEX, _FILL_K1 if made.has_op_mask else _FILL_YMM2, encoded]
    if any(_FEATURES[feature].startswith("FPU") for feature in made.cpuid_features()):
        return [_PUSH_ONE, _PUSH_ONE, encoded, *[_POP] * (2 - made.fpu_stack_increment_info().increment)]
    return [encoded]


def _is_ordinary(code: Constant, info: iced.OpCodeInfo, extensions: Collection[str]) -> bool:
    blank = iced.Instruction()
    blank.code = code
    features = [_FEATURES[feature] for feature in blank.cpuid_features()]
    return (
        info.is_instruction
        and info.mode64
        and not (info.is_privileged or info.is_save_restore or info.fwait or blank.is_stack_instruction)
        and blank.flow_control == FlowControl.NEXT
        and all(feature in extensions or _BASELINE.fullmatch(feature) for feature in features)
    )


def _instance(
    code: Constant,
    info: iced.OpCodeInfo,
    kinds: list[str],
    numbers: list[int],
    source: str,
    random: Random,
) -> iced.Instruction:
    made = iced.Instruction()
    made.code, uses_memory = code, source != "register"
    for position, (kind, number) in enumerate(zip(kinds, numbers, strict=False)):
        if kind in _IMMEDIATES:
            made.set_op_kind(position, _IMMEDIATES[kind])
            made.set_immediate_i32(position, 1 if kind == "IMM8_CONST_1" else random.randrange(2, 16))
        elif kind in _STRINGS:
            made.set_op_kind(position, _STRINGS[kind])
        elif kind.startswith("MEM_VSIB"):
            made.set_op_kind(position, OpKind.MEMORY)
            made.memory_base, made.memory_index = random.choice(_BASES), _INDEXES[kind[-1]]
        elif made.is_vsib and kind.endswith("_VVVV"):
            made.set_op_kind(position, OpKind.REGISTER)
            made.set_op_register(position, getattr(Register, f"{kind[:3]}2"))
        elif kind == "MEM" or (uses_memory and kind.endswith("_OR_MEM")):
            made.set_op_kind(position, OpKind.MEMORY)
            made.memory_base, made.memory_displ_size = random.choice(_BASES), 1
            made.memory_displacement = 64 * random.randrange(4)
            made.is_broadcast = source == "broadcast"
        else:
            made.set_op_kind(position, OpKind.REGISTER)
            fixed = kind in _FIXED_REGISTERS
            made.set_op_register(
                position, getattr(Register, kind) if fixed else _FIRST_REGISTER[kind.split("_")[0]] + number
            )
    if info.require_op_mask_register or (info.can_use_op_mask_register and random.random() < 0.2):
        made.op_mask = Register.K1
        may_zero = info.can_use_zeroing_masking and made.op0_kind != iced.OpKind.MEMORY
        made.zeroing_masking = may_zero and random.random() < 0.5
    made.has_lock_prefix = info.can_use_lock_prefix and uses_memory and random.random() < 0.3
    return made
