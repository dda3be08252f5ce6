"""What A32 instructions do to integers."""

from functools import partial

from cyclecast.isa import A32
from cyclecast.isa.arm.effects import SP
from cyclecast.isa.arm.semantics import decode_as, may_copy, meaning

__all__ = [
    "CALLER_SAVED",
    "FIRST_ARGUMENT",
    "FRAME_POINTERS",
    "STACK_POINTER",
    "decode",
    "may_copy",
    "meaning",
]

STACK_POINTER, FRAME_POINTERS, FIRST_ARGUMENT = SP, (11,), 0
CALLER_SAVED = 0x500F  # r0 to r3, r12 and lr
decode = partial(decode_as, A32)
