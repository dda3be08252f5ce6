"""The part of a block that gets timed: decoded, screened, and with a slot for each RIP-relative target."""

import struct
from dataclasses import dataclass

import numpy as np
from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic

from cyclecast.measure.host.job import Rejected

LINE = 64
SLOTS = -(1 << 24)  # where the slots start, relative to the job's code
_SYSTEM_CALLS = {Mnemonic.SYSCALL, Mnemonic.SYSENTER, Mnemonic.INT}
_TRAPS = {FlowControl.INTERRUPT, FlowControl.EXCEPTION}


@dataclass(frozen=True)
class Body:
    code: bytes
    instructions: list[Instruction]
    displacements: list[tuple[int, int]]  # (offset of a RIP-relative field, its value were the body at 0)
    branch: Instruction | None = None  # the final branch, call or return, which is not in `code`

    def copies(self, count: int, offset: int) -> bytes:
        """Back-to-back copies that start at `offset` in the job's code and all use the same slots."""
        if not self.displacements:
            return self.code * count
        code = bytearray(self.code * count)
        starts = offset + len(self.code) * np.arange(count)
        for field, value in self.displacements:
            np.ndarray(count, "<i4", code, field, len(self.code))[:] = value - starts
        return bytes(code)

    def without_last(self) -> "Body":
        """The last instruction must not be RIP-relative."""
        return Body(
            self.code[: self.instructions[-1].ip], self.instructions[:-1], self.displacements, self.branch
        )


def read_body(block: bytes) -> Body:
    decoder = Decoder(64, block)
    instructions: list[Instruction] = []
    displacements: list[tuple[int, int]] = []
    slots: dict[int, int] = {}
    for instruction in decoder:
        _screen(instruction)
        if instruction.flow_control != FlowControl.NEXT:
            if decoder.can_decode:
                raise Rejected("holds a branch before its end")
            if not instructions:
                raise Rejected("is only a branch")
            return Body(block[: instruction.ip], instructions, displacements, instruction)
        if instruction.is_ip_rel_memory_operand:
            slot = slots.setdefault(instruction.ip_rel_memory_address, SLOTS + LINE * len(slots))
            field = instruction.ip + decoder.get_constant_offsets(instruction).displacement_offset
            displacements.append((field, slot - instruction.next_ip))
        instructions.append(instruction)
    return Body(block, instructions, displacements)


def _screen(instruction: Instruction) -> None:
    """This gives clear reasons. Safety rests on the sandbox alone."""
    if instruction.is_invalid:
        raise Rejected("does not decode")
    if instruction.mnemonic in _SYSTEM_CALLS:
        raise Rejected("makes a system call")
    if instruction.flow_control in _TRAPS:
        raise Rejected("holds a trap instruction")
    if instruction.is_privileged:
        raise Rejected("needs a privileged instruction")


def relative(opcode: bytes, offset: int, target: int) -> bytes:
    """An instruction at `offset` that ends in the 32-bit distance to `target`."""
    return opcode + struct.pack("<i", target - (offset + len(opcode) + 4))
