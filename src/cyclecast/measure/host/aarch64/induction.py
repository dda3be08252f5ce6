"""What a loop's body does to each general register from one iteration to the next."""

from collections import defaultdict

from cyclecast.isa.aarch64.describe import STACK_POINTER
from cyclecast.isa.instruction import Access
from cyclecast.measure.host.aarch64.body import Body, Step
from cyclecast.measure.host.aarch64.frame import LINE
from cyclecast.measure.lengths import STRIDE
from cyclecast.measure.pointers import offset_registers

X0 = STACK_POINTER - 31  # the decoder's number for it; x1 to x30 and sp follow


def is_narrow(step: Step) -> bool:
    """Whether arithmetic, a compare or a branch works on 32 bits. A base is always stepped in 64."""
    return not (step.word >> 31 or step.instruction.load.size or step.instruction.store.size)


class Usage:
    """Which instructions touch each register, by their place in the body."""

    def __init__(self, body: Body) -> None:
        self.steps = body.steps
        self.users: dict[int, set[int]] = defaultdict(set)
        self.writers: dict[int, set[int]] = defaultdict(set)
        self.addresses: set[Access] = set()
        for at, (_, instruction, *_) in enumerate(body.steps):
            for register, _ in instruction.reads + instruction.writes:
                self.users[register].add(at)
            for register, _ in instruction.writes:
                self.writers[register].add(at)
            accesses = (instruction.load, instruction.store)
            self.addresses |= {Access(0, each.base, each.index, each.scale) for each in accesses if each.size}
        offsets = offset_registers([step.instruction for step in body.steps])
        self.small = {register for register in offsets if X0 <= register < STACK_POINTER}

    def stride(self, register: int, until: int | None = None) -> int | None:
        """What one iteration adds to the register, up to and with `until`, if that is a constant."""
        total = 0
        for at in self.writers[register]:
            _, instruction, displacement, immediate = self.steps[at]
            target, left, right, _, immediate_weight, displacement_weight, constant = instruction.sum
            if (target, left) != (register, register) or right:
                return None
            if until is None or at <= until:
                total += immediate * immediate_weight + displacement * displacement_weight + constant
        return total

    def bytes_per_trip(self) -> int:
        """Roughly how much new data each iteration touches."""

        def pace(register: int) -> int:
            stride = self.stride(register)
            is_stepped = all(self.steps[at].instruction.sum.left == register for at in self.writers[register])
            return STRIDE * is_stepped if stride is None else stride

        paces = (abs(pace(each.base) + pace(each.index) * each.scale) for each in self.addresses)
        return sum(min(each, 4 * LINE) for each in paces)
