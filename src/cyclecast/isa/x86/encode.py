"""Encoding single x86-64 instructions, for the code that we generate. Registers have iced-x86's names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache

import iced_x86 as iced
from iced_x86 import OpKind, Register

from cyclecast.isa.x86.names import Constant, names
from cyclecast.isa.x86.registers import REGISTERS

IMMEDIATES = {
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
STRINGS = {"SEG_RSI": OpKind.MEMORY_SEG_RSI, "ES_RDI": OpKind.MEMORY_ESRDI}
_DS, _ROOMY, _MOST_PADDING = b"\x3e", 6, 3  # some decoders are slow with more prefixes
_LOOP_END = 9  # bytes of `dec` and `jnz`
_OPERAND_KINDS = names(iced.OpCodeOperandKind)
_BY_NAME = {name.lower(): register for register, name in names(Register).items()}
_NAMES = {REGISTERS[register][:2]: name for name, register in _BY_NAME.items()}
_ADDRESS = re.compile(r"(?:m(\d+))?\[(\w+)(?:\+([a-z]\w+)(?:\*(\d))?)?(?:\+?(-?\d+))?\]")


def register_name(number: int, kind: str) -> str:
    """From its number in `registers`, and a kind such as r32 or ymm."""
    return _NAMES[number, kind]


@cache
def operand_kinds(code: Constant) -> tuple[str, ...]:
    return tuple(_OPERAND_KINDS[kind] for kind in iced.OpCodeInfo(code).op_kinds())


@lru_cache(1 << 12)
def encode(code: Constant, operands: tuple[str, ...], marks: tuple[str, ...] = ()) -> bytes:
    """Raises ValueError if the operands do not suit the opcode. A masked instruction uses k1."""
    made = iced.Instruction()
    made.code = code
    for position, (kind, text) in enumerate(zip(operand_kinds(code), operands, strict=True)):
        if kind in STRINGS:
            made.set_op_kind(position, STRINGS[kind])
        elif kind in IMMEDIATES:
            made.set_op_kind(position, IMMEDIATES[kind])
            made.set_immediate_i64(position, int(text))
            if made.immediate(position) != int(text) % 2**64:
                raise ValueError(f"{text} does not fit")
        elif text in _BY_NAME:
            made.set_op_kind(position, OpKind.REGISTER)
            made.set_op_register(position, _BY_NAME[text])
        elif address := _ADDRESS.fullmatch(text):
            bits, base, index, scale, displacement = address.groups()
            made.set_op_kind(position, OpKind.MEMORY)
            made.memory_base, made.memory_index = _BY_NAME[base], _BY_NAME[index or "none"]
            made.memory_index_scale, made.memory_displacement = (
                int(scale or 1),
                int(displacement or 0) % 2**64,
            )
            made.memory_displ_size = 8 if base == "rip" else int(bool(made.memory_displacement))
            if bits and int(bits) != 8 * iced.MemorySizeExt.size(made.memory_size):
                raise ValueError(f"{text} has another size")
        else:
            raise ValueError(f"{text} is no operand")
    if marks:
        made.op_mask = Register.K1 if "merging" in marks or "zeroing" in marks else Register.NONE
        made.zeroing_masking, made.is_broadcast = "zeroing" in marks, "broadcast" in marks
        made.has_lock_prefix, made.has_rep_prefix = "lock" in marks, "rep" in marks
        made.has_repne_prefix = "repne" in marks
    encoder = iced.Encoder(64)
    encoder.encode(made, 0)
    return encoder.take_buffer()


@cache
def opcodes() -> dict[str, list[Constant]]:
    """Those of 64-bit mode by mnemonic, with the encodings that compilers prefer first."""
    mnemonics, found = names(iced.Mnemonic), defaultdict(list)
    for code in names(iced.Code):
        info = iced.OpCodeInfo(code)
        if info.is_instruction and info.mode64:
            kinds = operand_kinds(code)
            is_special = not {"AL", "AX", "EAX", "RAX", "IMM8_CONST_1"}.isdisjoint(kinds)
            is_long = any(kind.startswith(("IMM16", "IMM32", "IMM64")) for kind in kinds)
            found[mnemonics[info.mnemonic].lower()].append((info.encoding, is_special, is_long, code))
    return {mnemonic: [choice[-1] for choice in sorted(choices)] for mnemonic, choices in found.items()}


@cache
def _assemble_one(text: str) -> bytes:
    mnemonic, _, rest = text.partition(" ")
    operands = tuple(operand.strip() for operand in rest.split(",") if operand)
    for code in opcodes()[mnemonic]:
        with suppress(ValueError):
            return encode(code, operands)
    raise ValueError(f"cannot encode '{text}'")


def padded(pieces: Iterable[bytes]) -> list[bytes]:
    """A loop's body with idle prefixes, so that the front end keeps up.

    A Zen 5 fetches dense code at an erratic pace, and a Skylake does not cache a branch that touches the end
    of a 32-byte window.
    """
    found = [_DS * min(_ROOMY - len(piece), _MOST_PADDING) + piece for piece in pieces]
    gap = -sum(map(len, found)) % 32
    if gap <= min(_LOOP_END, len(found)):
        found[:gap] = [_DS + piece for piece in found[:gap]]
    return found


def unpadded(pieces: Iterable[bytes]) -> list[bytes]:
    return [piece.lstrip(_DS) for piece in pieces]


def assemble(text: str) -> list[bytes]:
    """Instructions such as `mov m32[rsi+rax*4+8], 1`, with semicolons between them."""
    return [_assemble_one(part.strip()) for part in text.split(";") if part.strip()]
