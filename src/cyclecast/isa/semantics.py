"""What instructions do to integers, in terms that every instruction set shares.

An expression is an integer, None for a value that is not followed, or a tuple that starts with an operator.
Arithmetic is on 64 bits, so an instruction that works on fewer extends its operands or its result.
"""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple, Protocol

Expression = Any

(
    REGISTER,  # its number
    ZERO_EXTEND,  # bits, value
    SIGN_EXTEND,
    LOAD,  # bits, base register or None, offset; the result is extended with zeros
    SELECT,  # a condition on the flags, the value if it holds, the value if not
    ADD,  # this and the rest take two values
    SUBTRACT,
    MULTIPLY,
    AND,
    OR,
    XOR,
    SHIFT_LEFT,
    SHIFT_RIGHT,  # it keeps the sign
    SHIFT_RIGHT_UNSIGNED,
    DIVIDE,  # signed, towards zero
) = range(15)

# What an instruction writes is a mask. Registers are numbered from 0, and the flags count as one.
FLAGS = 32
WRITES_FLAGS, STORES, CALLS = 1 << FLAGS, 1 << 33, 1 << 34
EVERY_REGISTER = WRITES_FLAGS - 1

# Conditions have Arm's names.
_PAIRS = (("eq", "ne"), ("mi", "pl"), ("lt", "ge"), ("gt", "le"), ("lo", "hs"), ("hi", "ls"))
OPPOSITE = dict(_PAIRS) | {second: first for first, second in _PAIRS}
EVERY_CONDITION = {name: name for name in OPPOSITE}
SIGNED_CONDITIONS = {name: name for pair in _PAIRS[:4] for name in pair}
RESULT_CONDITIONS = {name: name for pair in _PAIRS[:2] for name in pair}


class Comparison(NamedTuple):
    """Flags as two values would set them."""

    first: Expression
    second: Expression
    bits: int
    conditions: Mapping[str, str]  # what a condition on the flags says of the values, if it says anything


class Store(NamedTuple):
    bits: int
    base: int | None
    offset: Expression
    value: Expression


class Meaning(NamedTuple):
    """Expressions read what was there before the instruction. What else it writes is unknown."""

    results: Mapping[int, Expression] = {}  # by register; for FLAGS, a Comparison
    stores: tuple[Store, ...] = ()
    condition: str | None = None  # under which it branches
    comparison: Comparison | None = None  # what that is a condition on, if not on the flags


class Semantics(Protocol):
    """An instruction set's `semantics` module."""

    STACK_POINTER: int
    FRAME_POINTERS: tuple[int, ...]
    FIRST_ARGUMENT: int
    CALLER_SAVED: int  # a mask

    def decode(self, address: int, code: bytes) -> tuple[list[Any], list[int]]:
        """The instructions, and what each writes. That leaves out what a callee does."""

    def may_copy(self, instruction: Any, registers: Container[int]) -> bool:
        """Whether it may copy one of these, add to one or store at an index from one. A quick test."""

    def meaning(self, instruction: Any) -> Meaning: ...


def extended(value: Expression, bits: int, is_signed: bool = False) -> Expression:
    if bits >= 64 or value is None:
        return value
    if isinstance(value, int):
        half = is_signed << bits - 1
        return (value + half) % (1 << bits) - half
    return SIGN_EXTEND if is_signed else ZERO_EXTEND, bits, value
