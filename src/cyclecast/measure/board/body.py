"""The part of a Thumb block that runs on a board: screened, and without stack and sleep instructions."""

from dataclasses import dataclass
from typing import NamedTuple

from cyclecast.isa.arm.aarch32 import STACK_POINTER
from cyclecast.isa.arm.syntax import ALWAYS
from cyclecast.isa.blocks import Blocks
from cyclecast.isa.instruction import PROGRAM_COUNTER, Instruction, lacking_extensions
from cyclecast.isa.thumb.cpus import extensions
from cyclecast.measure.host.job import Rejected
from cyclecast.measure.pointers import family

MOST_BYTES = 4096  # which also keeps a run far shorter than one turn of SysTick
_SLEEPS = ("wfi", "wfe")
_FLOAT_LISTS = ("float-load-multiple", "float-store-multiple")
_HARMLESS = ("nop", "yield", "dmb", "dsb", "isb")


class Step(NamedTuple):
    code: bytes
    instruction: Instruction
    displacement: int
    condition: int | None  # the code that an IT instruction gives it

    @property
    def name(self) -> str:
        return self.instruction.form.partition(" ")[0]

    @property
    def loads_literal(self) -> bool:
        return self.instruction.load.base == PROGRAM_COUNTER


@dataclass(frozen=True)
class Body:
    steps: list[Step]
    removed: list[str]  # mnemonics
    block: bytes  # what the label belongs to: the steps, and the final branch if there was one

    @property
    def size(self) -> int:
        return sum(len(step.code) for step in self.steps)


def read_body(blocks: Blocks, index: int, code: bytes, cpu: str) -> Body:
    """`code` is block `index` of `blocks`."""
    if len(code) > MOST_BYTES:
        raise Rejected(f"is longer than {MOST_BYTES:,} bytes")
    if index in blocks.faults:
        raise Rejected("does not decode" if index in blocks.undecoded else "holds a branch before its end")
    pieces = blocks.pieces(index)
    steps, removed = [], []
    conditions: list[int] = []
    for at, piece in enumerate(pieces, blocks.starts[index]):
        instruction = blocks.instructions[blocks.instruction[at]]
        condition = conditions.pop(0) if conditions else None
        step = Step(piece, instruction, int(blocks.displacement[at]), condition)
        if step.name in _SLEEPS or any(register == STACK_POINTER for register, _ in instruction.writes):
            if condition is not None:
                raise Rejected("has a stack or sleep instruction inside an IT block")
            removed.append(step.name)
            continue
        _screen(step, cpu)
        if step.name == "it":
            conditions = _conditions(piece[0])
        steps.append(step)
    if conditions:
        raise Rejected("ends inside an IT block")
    if not steps:
        raise Rejected("has only stack and sleep instructions" if removed else "is only a branch")
    return Body(steps, removed, b"".join(step.code for step in steps) + code[sum(map(len, pieces)) :])


def _conditions(state: int) -> list[int]:
    """Those of the instructions that an IT instruction covers."""
    conditions = []
    while state & 0xF:
        conditions.append(state >> 4)
        state = state & 0xE0 | state << 1 & 0x1F
    return conditions


def _screen(step: Step, cpu: str) -> None:
    """Refuse whatever might do one thing in the rehearsal and another when it is timed."""
    instruction = step.instruction
    if lacking := lacking_extensions(instruction, extensions(cpu) or ()):
        raise Rejected(f"needs {lacking}, which {cpu} lacks")
    if family(instruction) in ("system", "hint", "ordered") and step.name not in _HARMLESS:
        raise Rejected(f"holds '{step.name}', which could not be contained")
    if step.name == "adr" or ("pc" in instruction.form.partition(" ")[2] and not step.loads_literal):
        raise Rejected("computes with the program counter")
    if step.loads_literal and (instruction.load.index or "!" in instruction.form or "]," in instruction.form):
        raise Rejected("computes with the program counter")
    if _is_unpredictable(step):
        raise Rejected(f"holds a form of '{step.name}' whose effect is unpredictable")


def _is_unpredictable(step: Step) -> bool:
    if step.name == "it":
        return step.condition is not None or step.code[0] >> 4 >= ALWAYS
    # The disassembler cuts short a list that runs past the last register. The core might not.
    size = step.instruction.load.size + step.instruction.store.size
    return family(step.instruction) in _FLOAT_LISTS and 4 * step.code[2] != size
