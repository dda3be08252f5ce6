"""Reading x86-64 code for its control flow alone, which touches little of each instruction and is fast."""

import re
from collections.abc import Iterator

from iced_x86 import Code, Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register

from cyclecast.isa import X86_64, control
from cyclecast.isa.x86.names import names

_FUNCTION_ALIGNMENT = 16

_DIRECT = {
    FlowControl.CONDITIONAL_BRANCH: control.BRANCH,
    FlowControl.UNCONDITIONAL_BRANCH: control.JUMP,
    FlowControl.CALL: control.CALL,
    FlowControl.XBEGIN_XABORT_XEND: control.BRANCH,
}
_INDIRECT = {
    FlowControl.INDIRECT_CALL: (control.CALL_SLOT, control.CALL_INDIRECT),
    FlowControl.INDIRECT_BRANCH: (control.JUMP_SLOT, control.JUMP_INDIRECT),
}
_NOP = rb"[\x66\x2e]{0,12}(?:\x90|\x0f\x1f(?:\x00|\x40\x00|\x44\x00\x00|\x80\x00{4}|\x84\x00{5}))"
_PADDING = re.compile(rb"(?:%s|\xcc)*+" % _NOP)
_ZEROS = re.compile(rb"\x00*")
_ENDBR = rb"\xf3\x0f\x1e\xfa"
_PROLOGUE = re.compile(
    _ENDBR
    + rb"|\x55\x48\x89\xe5|\x41[\x54-\x57](?:\x41[\x54-\x57]|[\x53\x55\x48\x49])|[\x53\x55][\x53\x55\x41\x48]"
    rb"|\x48[\x83\x81]\xec|\x48\x89\xe0|\x49\x3b\x66\x10"
)
_STUB = re.compile(
    rb"\xff\x25.{4}(?:\x68.{4}\xe9.{4}|\x66\x90)"  # lazily bound; bound at load
    rb"|\xff\x35.{4}(?:\xff\x25.{8}|\xf2\xff\x25.{7})"  # the call to the dynamic linker
    rb"|%s(?:\x68.{4}(?:\xf2\xe9.{4}\x90|\xe9.{4}\x66\x90)|\xf2\xff\x25.{4}\x0f\x1f.{3}|\xff\x25.{4}\x66\x0f\x1f.{3})"
    % _ENDBR,
    re.DOTALL,
)
_SLOT_JUMP = re.compile(rb"(?:%s)?\xf2?\xff\x25(.{4})" % _ENDBR, re.DOTALL)
# Go compares the stack pointer, less the frame's size, with the goroutine's limit.
_STACK_CHECK = re.compile(
    rb"(?:\x49|\x4c\x8d(?:\x64\x24.|\xa4\x24.{4})\x4d)\x3b\x66\x10(?:\x76|\x0f\x86)", re.DOTALL
)
_MNEMONICS = names(Mnemonic)
_LARGE_CONVERSION = re.compile(r"(V?MOV\w* )*V?SUBS[SD] (\w+ )?V?CVTTS[SD]2SI (\w+ ){0,2}(XOR|BTC)\b")
_NOT_IN_PROGRAMS = frozenset(
    getattr(Mnemonic, name)
    for name in (
        *(
            "RETF",
            "IRET",
            "IRETD",
            "ENTER",
            "INT1",
            "XLATB",
            "LOOPE",
            "LOOPNE",
            "WAIT",
            "SAHF",
            "LAHF",
            "CMC",
        ),
        *("FIADD", "FIMUL", "FICOM", "FICOMP", "FISUB", "FISUBR", "FIDIV", "FIDIVR", "FBLD", "FBSTP", "RCL"),
        *("FCOM", "FCOMP", "FRSTOR", "FNSAVE"),
    )
)
_ODD_FORMS = frozenset(
    getattr(Code, name)
    for name in (
        *("MOV_AL_MOFFS8", "MOV_MOFFS8_AL", "MOV_EAX_MOFFS32", "MOV_MOFFS32_EAX", "RETNQ_IMM16", "INT_IMM8"),
        *("MOV_SREG_R32M16", "MOV_R32M16_SREG", "MOVSXD_R32_RM32", "JMP_M1632", "CALL_M1632"),
    )
)


class Reader:
    """Decodes one region of code at any address."""

    isa = X86_64
    alignment = 1
    pools = None  # compilers keep no data among the code

    def __init__(self, code: bytes, address: int) -> None:
        self._code = code
        self._address = address
        self._decoder = Decoder(64, code, ip=address)

    def run(self, start: int, marks: bytearray, base: int) -> tuple[int, int, int]:
        """Decode up to a transfer, a marked instruction or the end of `marks`, whose first byte is at `base`.

        Marks the first byte of each instruction. Returns the end, the kind of transfer and its target.
        """
        decoder = self._decoder
        decoder.position = start - self._address
        decoder.ip = start
        offset, limit = start - base, len(marks)
        for instruction in decoder:
            following = offset + instruction.len
            if following > limit:
                break
            if flow := instruction.flow_control:
                if (target := instruction.near_branch_target) or instruction.op0_kind == OpKind.NEAR_BRANCH64:
                    marks[offset] = 1
                    return base + following, _DIRECT[flow], target
                if instruction.is_invalid:
                    break
                kind, target = _transfer(instruction)
                if kind != control.FALL:
                    marks[offset] = 1
                    return base + following, kind, target
            marks[offset] = 1
            offset = following
            if offset == limit or marks[offset]:
                return base + offset, control.FALL, 0
        return base + offset, control.INVALID, 0

    def instruction_at(self, address: int) -> Instruction:
        self._decoder.position = address - self._address
        self._decoder.ip = address
        return self._decoder.decode()

    def skip_padding(self, start: int, end: int) -> int:
        """The first address from `start` that is not filler. Zeros count up to an aligned address."""
        if (at := self._match_end(_PADDING, start, end)) == end:
            return end
        zeros_end = self._match_end(_ZEROS, at, end)
        return end if zeros_end == end else max(at, zeros_end - zeros_end % 4)

    def next_prologue(self, start: int, end: int) -> int:
        """The first aligned address from `start` that looks like the beginning of a function, or `end`."""
        for match in _PROLOGUE.finditer(self._code, start - self._address, end - self._address):
            if (self._address + match.start()) % _FUNCTION_ALIGNMENT == 0:
                return self._address + match.start()
        return end

    def looks_like_data(self, start: int, end: int) -> bool:
        """Whether these bytes decode to something that no compiler emits and few people write."""
        return any(
            instruction.mnemonic in _NOT_IN_PROGRAMS
            or instruction.code in _ODD_FORMS
            or (instruction.is_privileged and instruction.mnemonic != Mnemonic.HLT)
            or self._code.startswith(b"\0\0", start - self._address + instruction.ip)
            for instruction in self._instructions(start, end)
        )

    def is_rare_arm(self, code: bytes) -> bool:
        """Whether a block converts a float of 2**63 or more to an unsigned integer."""
        if 0x5C not in code or 0x2C not in code:  # the opcodes of a subtraction and a conversion
            return False
        text = " ".join(_MNEMONICS[instruction.mnemonic] for instruction in Decoder(64, code[:32]))
        return bool(_LARGE_CONVERSION.match(text))

    def leaves_frame(self, start: int, end: int) -> bool:
        """Whether this run takes the stack frame down, as before a tail call."""
        return any(
            instruction.mnemonic in (Mnemonic.POP, Mnemonic.LEAVE)
            or (instruction.mnemonic == Mnemonic.ADD and instruction.op0_register == Register.RSP)
            for instruction in self._instructions(start, end)
        )

    def checks_stack(self, address: int) -> bool:
        """Whether the function at `address` first branches to code that grows the stack and starts over."""
        return bool(_STACK_CHECK.match(self._code, address - self._address))

    def linkage_stubs(self, start: int) -> Iterator[tuple[int, int]]:
        """The start and end of each entry, if a procedure linkage table begins at `start`."""
        while match := _STUB.match(self._code, start - self._address):
            yield start, start + len(match[0])
            start += len(match[0])

    def stub_slot(self, address: int) -> int | None:
        """The pointer that the code at `address` jumps through, if that is all it does."""
        match = _SLOT_JUMP.match(self._code, address - self._address)
        return match and self._address + match.end() + int.from_bytes(match[1], "little", signed=True)

    def veneer_target(self, address: int) -> None:
        """A call reaches any address, so linkers add no veneers."""

    def _instructions(self, start: int, end: int) -> Decoder:
        return Decoder(64, self._code[start - self._address : end - self._address])

    def _match_end(self, pattern: re.Pattern[bytes], start: int, end: int) -> int:
        match = pattern.match(self._code, start - self._address, end - self._address)
        return self._address + match.end() if match else start


def _transfer(instruction: Instruction) -> tuple[int, int]:
    flow = instruction.flow_control
    if flow == FlowControl.RETURN:
        return control.RETURN, 0
    if flow in _INDIRECT:
        through_slot, indirect = _INDIRECT[flow]
        if instruction.is_ip_rel_memory_operand:
            return through_slot, instruction.ip_rel_memory_address
        return indirect, 0
    if flow == FlowControl.EXCEPTION or instruction.mnemonic == Mnemonic.INT3:
        return control.TRAP, 0
    if flow == FlowControl.XBEGIN_XABORT_XEND:
        return control.FALL, 0
    return control.SYSTEM_CALL, 0
