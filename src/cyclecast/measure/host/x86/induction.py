"""What a loop's body does to each general register from one iteration to the next."""

from collections import defaultdict
from typing import Any

from iced_x86 import Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register, RegisterExt

from cyclecast.measure.host.x86.body import Body

_WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_SIGNS = {Mnemonic.ADD: 1, Mnemonic.INC: 1, Mnemonic.SUB: -1, Mnemonic.DEC: -1}
_IMMEDIATES = {OpKind.IMMEDIATE8TO32, OpKind.IMMEDIATE8TO64, OpKind.IMMEDIATE32, OpKind.IMMEDIATE32TO64}


def number(register: Any) -> int | None:
    """0 to 15 for any part of a general register."""
    return RegisterExt.full_register(register) - Register.RAX if RegisterExt.is_gpr(register) else None


def operand(instruction: Instruction, position: int) -> int | None:
    """The number of a 32- or 64-bit register operand."""
    if position >= instruction.op_count or instruction.op_kind(position) != OpKind.REGISTER:
        return None
    register = instruction.op_register(position)
    return number(register) if RegisterExt.size(register) >= 4 else None


def bits(instruction: Instruction) -> int:
    return 8 * RegisterExt.size(instruction.op0_register)


def immediate(instruction: Instruction) -> int | None:
    """The second operand, if it is a constant."""
    if instruction.op_count < 2 or instruction.op1_kind not in _IMMEDIATES:
        return None
    return _signed(instruction.immediate(1))


def constant_step(instruction: Instruction) -> int | None:
    """The constant that the instruction adds to its first operand, if it does no more than that."""
    if operand(instruction, 0) is None:
        return None
    if instruction.mnemonic in _SIGNS:
        amount = 1 if instruction.op_count == 1 else immediate(instruction)
        return None if amount is None else _SIGNS[instruction.mnemonic] * amount
    if _is_lea_of_itself(instruction) and instruction.memory_index == Register.NONE:
        return _signed(instruction.memory_displacement)
    return None


def _register_step(instruction: Instruction) -> int | None:
    """The register that the instruction adds to its first operand."""
    if operand(instruction, 0) is None:
        return None
    if _is_lea_of_itself(instruction):
        return number(instruction.memory_index)
    return operand(instruction, 1) if instruction.mnemonic in _SIGNS else None


def _is_lea_of_itself(instruction: Instruction) -> bool:
    return instruction.mnemonic == Mnemonic.LEA and number(instruction.memory_base) == operand(instruction, 0)


def _signed(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31


class Usage:
    """Which instructions touch each register, and which registers make up each address."""

    def __init__(self, body: Body) -> None:
        self.users: dict[int, list[Instruction]] = defaultdict(list)
        self.writers: dict[int, list[Instruction]] = defaultdict(list)
        self.addresses: set[tuple[int | None, int | None]] = set()  # (base, index)
        factory = InstructionInfoFactory()
        for instruction in body.instructions:
            info = factory.info(instruction)
            accesses = [(number(used.register), used.access) for used in info.used_registers()]
            for register in {register for register, _ in accesses if register is not None}:
                self.users[register].append(instruction)
                if any(other == register and access in _WRITES for other, access in accesses):
                    self.writers[register].append(instruction)
            self.addresses |= {(number(used.base), number(used.index)) for used in info.used_memory()}

    def stride(self, register: int, until: Instruction | None = None) -> int | None:
        """What one iteration adds to the register, up to and with `until`, if that is a constant."""
        total = 0
        for writer in self.writers[register]:
            step = constant_step(writer)
            if step is None:
                return None
            if until is None or writer.ip <= until.ip:
                total += step
        return total

    def stride_registers(self) -> set[int]:
        """Registers that the body leaves alone, and adds to an address in every iteration."""
        in_addresses = {
            register for address in self.addresses for register in address if register is not None
        }
        strides: set[int | None] = set()
        for register in in_addresses:
            steps = [_register_step(each) for each in self.writers[register] if constant_step(each) is None]
            if None not in steps:
                strides.update(steps)
        bases = {base for base, _ in self.addresses}
        return {step for step in strides - bases if step is not None and not self.writers[step]}
