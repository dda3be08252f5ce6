"""The loop definition: cycles per iteration of a block that branches back to its first byte."""

from collections.abc import Callable
from dataclasses import dataclass

from cyclecast.isa.instruction import Read, Write
from cyclecast.measure.host.aarch64.body import Body, Step, read_body
from cyclecast.measure.host.aarch64.frame import INITIAL_REGISTERS, closed, opened, packed, relative, words
from cyclecast.measure.host.aarch64.induction import X0, Usage, is_narrow
from cyclecast.measure.host.job import ROUNDS, Job, Plan, Rejected, Stub
from cyclecast.measure.lengths import STRIDE, loop_budgets

_B_EQ, _B_NE, _CBNZ = 0x5400_0000, 0x5400_0001, 0xB500_0000
_SUB_ONE, _SUBS_ONE = 0xD100_0400, 0xF100_0400
_LONGEST_STRIDE = 1 << 20


@dataclass(frozen=True)
class _Control:
    """How a loop is made to run a chosen number of times: by the starting value of one register."""

    kind: str
    body: Body
    register: int  # as the decoder numbers it
    branch: int
    decrement: int | None = None  # an instruction that goes before the branch
    start: Callable[[int], int] = int  # the register's value for a trip count


def plan_loop(block: bytes) -> Plan:
    body = read_body(block)
    usage = Usage(body)
    registers = {X0 + number: value for number, value in enumerate(INITIAL_REGISTERS)}
    registers |= dict.fromkeys(usage.small, STRIDE)
    control = _own_control(body, usage, registers) or _added_control(body)
    code, entry = opened(b"")
    top = len(code)
    code += control.body.copies(1, top) + (words(control.decrement) if control.decrement else b"")
    code = closed(code + words(relative(control.branch, len(code), top)))

    def stub(trips: int) -> Stub:
        return Stub(entry, packed(list((registers | {control.register: control.start(trips)}).values())))

    budgets = loop_budgets(len(body.steps), len(usage.addresses), usage.bytes_per_trip())
    jobs = [Job(code, stub(low), stub(high), high - low, ROUNDS, pages) for (low, high), pages in budgets]
    return Plan(jobs, control.kind)


def _own_control(body: Body, usage: Usage, registers: dict[int, int]) -> _Control | None:
    """Keep the loop as written, if it ends in `b.ne` or `cbnz` on a register that moves in constant steps."""
    if (branch := body.branch) is None or (found := _exit_test(body, branch)) is None:
        return None
    at, test = found
    tested = [register for register, _ in test.instruction.reads]
    modulus = 2 ** (32 if is_narrow(test) else 64)

    def own(register: int, moving: int, origin: int, sign: int) -> _Control | None:
        stride, early = usage.stride(moving), usage.stride(moving, until=at)
        is_cut_short = any(is_narrow(body.steps[writer]) for writer in usage.writers[moving])
        if not stride or early is None or abs(stride) > _LONGEST_STRIDE or (is_cut_short and modulus > 2**32):
            return None

        def start(trips: int) -> int:
            return (origin + sign * (stride * (trips - 1) + early)) % modulus

        return _Control("own", body, register, branch.word, start=start)

    if len(tested) == 2:
        for bound, moving in (tested, tested[::-1]):
            if usage.users[bound] == {at}:
                return own(bound, moving, registers[moving], 1)
    elif len(tested) == 1 and _may_start_near_zero(tested[0], at, usage):
        return own(tested[0], tested[0], test.immediate if test.name == "cmp" else 0, -1)
    return None


def _exit_test(body: Body, branch: Step) -> tuple[int, Step] | None:
    """The instruction that finds two values equal or one zero, and its place."""
    if branch.name == "cbnz":
        return len(body.steps), branch
    setters = [
        (at, step)
        for at, step in enumerate(body.steps)
        if any(role == Write.FLAGS for _, role in step.instruction.writes)
    ]
    if branch.word & 0xFF00_001F != _B_NE or not setters:
        return None
    at, test = setters[-1]
    operands = test.instruction.form.partition(" ")[2]
    compares = test.name == "cmp" and operands in ("x, x", "w, w", "x, imm", "w, imm")
    counts = test.name in ("adds", "subs") and operands.endswith("imm")
    return (
        (at, test)
        if compares or (counts and test.instruction.sum.target == test.instruction.sum.left)
        else None
    )


def _may_start_near_zero(register: int, test: int, usage: Usage) -> bool:
    """Whether, besides being stepped and tested, the register is only ever an index."""
    is_narrowed = any(is_narrow(usage.steps[at]) for at in usage.writers[register])
    allowed = () if is_narrowed else (Read.INDEX,)  # a negative 32-bit index might be taken as unsigned
    return all(address.base != register for address in usage.addresses) and all(
        role in allowed
        for at in usage.users[register] - usage.writers[register] - {test}
        for read, role in usage.steps[at].instruction.reads
        if read == register
    )


def _added_control(body: Body) -> _Control:
    """`subs` and `b.ne` stand in for a compare and its branch. Elsewhere `sub` and `cbnz` spare the flags."""
    is_conditional = body.branch is not None and body.branch.word & 0xFF00_0000 == _B_EQ
    replaces = is_conditional and body.steps[-1].name in ("cmp", "cmn", "tst")
    if replaces:
        body = Body(body.steps[:-1])
    users = Usage(body).users
    for number in range(28, -1, -1):  # pointer authentication uses x16, x17 and x30 without naming them
        if not users[X0 + number] and number not in (16, 17):
            both = number << 5 | number
            if replaces:
                return _Control("replaced", body, X0 + number, _B_NE, _SUBS_ONE | both)
            return _Control("appended", body, X0 + number, _CBNZ | number, _SUB_ONE | both)
    raise Rejected("leaves no register for a counter")
