"""What AArch64 instructions do to integers."""

from functools import partial

from cyclecast.isa import AARCH64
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

STACK_POINTER, FRAME_POINTERS, FIRST_ARGUMENT = SP, (29,), 0
CALLER_SAVED = 0x7FFFF | 1 << 30  # x0 to x18, and the link register
decode = partial(decode_as, AARCH64)
