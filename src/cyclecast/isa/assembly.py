"""What reading assembly text needs to know of an instruction set. Each set's `assembly` has a subclass."""

import re
from typing import ClassVar, NamedTuple

from cyclecast.isa.control import BRANCH, CALL, CALL_INDIRECT, FALL, JUMP, JUMP_INDIRECT, RETURN


class Transfer(NamedTuple):
    kind: int  # one of isa.control's
    target_at: int | None = None  # where the operand begins that is an address in the code, if one is


NO_TRANSFER = Transfer(FALL)
_DIRECT = {"call": CALL, "jump": JUMP, "branch": BRANCH, "address": FALL}
_OTHERS = {"stop": RETURN, "table": JUMP_INDIRECT, "indirect": CALL_INDIRECT}


def named_transfer(match: re.Match[str] | None) -> Transfer:
    """From a match whose group names the kind, and ends where a direct target begins."""
    if match is None:
        return NO_TRANSFER
    kind = str(match.lastgroup)
    return Transfer(_DIRECT[kind], match.end()) if kind in _DIRECT else Transfer(_OTHERS[kind])


class Spelled(NamedTuple):
    """An instruction as clang is to read it."""

    text: str
    before: bytes = b""  # such as prefixes that clang has no name for
    mode: str = ""  # a directive that must be in force


class Marker(NamedTuple):
    """The code that IACA and OSACA look for around a region."""

    start: bytes
    end: bytes
    instructions: int


class AssemblySyntax:
    """The way that one text spells instructions."""

    isa: ClassVar[str]
    comment: ClassVar[str]  # a pattern for what starts one, apart from `//` and `;`
    reserved: ClassVar[re.Pattern[str]]  # words among operands that are no symbols, in lower case
    word_bytes: ClassVar[int] = 4  # of .word
    has_pools: ClassVar[bool] = True  # data must stay where it is among the code
    needs_near_symbols: ClassVar[bool] = False  # no relocation reaches an undefined literal
    alignment: ClassVar[int] = 4

    def __init__(self, text: str, cpu: str | None) -> None:
        """`cpu` is the core that the code will be priced on, if that is settled."""
        self.cpu: str | None = None  # the core that the text says it is for
        self.is_gnu = True  # `;` may part statements, and `$` starts no name

    def options(self) -> list[str]:
        """For clang -cc1as."""
        raise NotImplementedError

    def transfer(self, instruction: str) -> Transfer:
        raise NotImplementedError

    def spell(self, instruction: str, size: int | None) -> Spelled:
        """`instruction` has plain symbols and numbers. `size` is the length that a listing shows it had."""
        raise NotImplementedError

    def unlinked_target(self, address: int, size: int) -> int | None:
        """Where a branch of this size seems to go until it is relocated, if it can have a relocation."""
        return address if size == 4 else None

    def aimed(self, code: bytes, address: int, target: int) -> bytes:
        """A branch that is not yet relocated, made to go to `target` if it can reach that."""
        raise NotImplementedError
