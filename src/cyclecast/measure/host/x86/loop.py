"""The loop definition: cycles per iteration of a block that branches back to its first byte."""

import struct
from collections.abc import Callable
from dataclasses import dataclass

from iced_x86 import Instruction, Mnemonic, OpKind, RflagsBits

from cyclecast.measure.host.job import COUNTERS, MOST_PAGES, ROUNDS, Job, Plan, Stub
from cyclecast.measure.host.x86.body import LINE, Body, read_body, relative
from cyclecast.measure.host.x86.frame import (
    DEC_THROUGH_RIP,
    INITIAL_REGISTERS,
    JNZ,
    LFENCE,
    STORE_EAX_THROUGH_RIP,
    TRAP,
    jump_back,
    packed,
    set_register,
)
from cyclecast.measure.host.x86.induction import Usage, bits, constant_step, immediate, number, operand
from cyclecast.measure.lengths import STRIDE, TRIP_COUNTS, Budget, loop_budgets

_RAX, _RSP = 0, 4
_COUNTER_CHOICES = [*(register for register in range(15, -1, -1) if register != _RSP), _RSP]
_ENTRY, _TOP = LINE, 2 * LINE  # offsets in the code: the loop starts a cache line
_JUMP, _SHORT_JNZ = b"\xe9", b"\x75"


@dataclass(frozen=True)
class _Control:
    """How a loop is made to run a chosen number of times: by the starting value of one register."""

    kind: str
    body: Body
    register: int
    start: Callable[[int], int] = int  # the register's value for a trip count
    counts_down: bool = True  # whether a `dec` goes before the branch
    in_memory: bool = False  # whether the count is moved from rax to memory first


def _controlled(body: Body) -> tuple[_Control, Usage, list[int]]:
    usage = Usage(body)
    registers = list(INITIAL_REGISTERS)
    for register in usage.stride_registers():
        registers[register] = STRIDE
    return _own_control(body, usage, registers) or _added_control(body, usage), usage, registers


def as_timed(block: bytes) -> tuple[bytes, list[int]]:
    """The loop that runs for this block, and the general registers that it starts with."""
    control, _, registers = _controlled(read_body(block))
    registers[control.register] = (control.start(TRIP_COUNTS[0][0]) + 2**63) % 2**64 - 2**63
    return _loop(control, b""), registers


def plan_loop(block: bytes) -> Plan:
    body = read_body(block)
    control, usage, registers = _controlled(body)
    jobs = _jobs(control, registers, loop_budgets(len(body.instructions), len(usage.addresses)))
    if not control.in_memory:
        return Plan(jobs, control.kind)
    bare = _jobs(_counter_in_memory(Body(b"", [], [])), registers, [(TRIP_COUNTS[0], MOST_PAGES)])
    return Plan(jobs, control.kind, control_alone=bare[0])


def _jobs(control: _Control, registers: list[int], budgets: list[Budget]) -> list[Job]:
    """A job for each pair of trip counts and page budget."""
    code = _assemble(control, registers[_RAX])

    def stub(trips: int) -> Stub:
        values = list(registers)
        values[control.register] = control.start(trips)
        return Stub(_ENTRY, packed(values))

    return [Job(code, stub(low), stub(high), high - low, ROUNDS, pages) for (low, high), pages in budgets]


def _own_control(body: Body, usage: Usage, registers: list[int]) -> _Control | None:
    """Keep the loop as written, if it ends in `jne` on a register that moves in constant steps."""
    setters = [each for each in body.instructions if each.rflags_modified & RflagsBits.ZF]
    if body.branch is None or body.branch.mnemonic != Mnemonic.JNE or not setters:
        return None
    test = setters[-1]
    left, right = operand(test, 0), operand(test, 1)
    compares = test.mnemonic == Mnemonic.CMP
    if left is None or not (compares or constant_step(test) is not None):
        return None

    def moved_by(register: int) -> Callable[[int], int] | None:
        """How far the register has moved when the last of so many iterations tests it."""
        stride, early = usage.stride(register), usage.stride(register, until=test)
        if not stride or early is None or abs(stride) > 1 << 20:
            return None
        return lambda trips: stride * (trips - 1) + early

    if right is not None:
        for bound, moving in ((left, right), (right, left)):
            if len(usage.users[bound]) == 1 and (moved := moved_by(moving)):
                return _own(body, bound, registers[moving], moved, bits(test))
        return None
    end = immediate(test) if compares else 0
    if end is None or not (forward := moved_by(left)) or not _may_start_near_zero(left, test, usage):
        return None
    return _own(body, left, end, lambda trips: -forward(trips), bits(test))


def _own(body: Body, register: int, origin: int, distance: Callable[[int], int], width: int) -> _Control:
    return _Control(
        "own", body, register, lambda trips: (origin + distance(trips)) % 2**width, counts_down=False
    )


def _may_start_near_zero(register: int, test: Instruction, usage: Usage) -> bool:
    """Whether, besides being stepped and tested, the register is only ever an offset from another."""
    stepping = {each.ip for each in [*usage.writers[register], test]}

    def is_offset(user: Instruction) -> bool:
        address = {number(user.memory_base), number(user.memory_index)}
        named = [user.op_register(at) for at in range(user.op_count) if user.op_kind(at) == OpKind.REGISTER]
        return register in address and len(address - {None}) == 2 and register not in map(number, named)

    same_width = all(bits(writer) == bits(test) for writer in usage.writers[register])
    return same_width and all(user.ip in stepping or is_offset(user) for user in usage.users[register])


def _added_control(body: Body, usage: Usage) -> _Control:
    """`dec` and `jnz` take one slot, as the compare and branch that they stand in for did."""
    kind, last = "appended", body.instructions[-1]
    if (
        body.branch is not None
        and body.branch.is_jcc_short_or_near
        and last.mnemonic in (Mnemonic.CMP, Mnemonic.TEST)
        and OpKind.MEMORY not in (last.op0_kind, last.op1_kind)
    ):
        kind, body = "replaced", body.without_last()
        usage = Usage(body)
    for register in _COUNTER_CHOICES:
        if not usage.users[register]:
            return _Control(kind, body, register)
    return _counter_in_memory(body)


def _counter_in_memory(body: Body) -> _Control:
    return _Control("memory", body, _RAX, in_memory=True)


def _assemble(control: _Control, rax: int) -> bytes:
    code = TRAP * _ENTRY
    if control.in_memory:
        code += relative(STORE_EAX_THROUGH_RIP, len(code), COUNTERS) + set_register(_RAX, rax)
    code += LFENCE
    code += relative(_JUMP, len(code), _TOP)
    code = _loop(control, code.ljust(_TOP, TRAP)) + LFENCE
    return code + jump_back(len(code))


def _loop(control: _Control, before: bytes) -> bytes:
    code = before + control.body.copies(1, len(before))
    if control.in_memory:
        code += relative(DEC_THROUGH_RIP, len(code), COUNTERS)
    elif control.counts_down:
        code += bytes([0x48 + control.register // 8, 0xFF, 0xC8 + control.register % 8])  # dec
    back = len(before) - (len(code) + 2)
    return code + (
        _SHORT_JNZ + struct.pack("<b", back) if back >= -128 else relative(JNZ, len(code), len(before))
    )
