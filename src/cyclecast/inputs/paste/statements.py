"""What both source and listings are read into."""

from dataclasses import dataclass, field
from enum import Enum, auto

from cyclecast.isa.control import FALL

DATA_SECTION = -1
MAX_STATEMENT_CHARACTERS = 1000  # not counting long names


class LineError(ValueError):
    """Something is wrong with this line of the paste, counted from 1."""

    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


class Kind(Enum):
    LABEL = auto()
    INSTRUCTION = auto()
    DATA = auto()  # values of `size` bytes each, with commas between
    ENCODED = auto()  # the same, where the values are instructions
    FILLER = auto()  # `size` bytes whose values do not matter
    ALIGN = auto()  # to `size` bytes
    POOL = auto()
    BEGIN = auto()  # of the region that `text` names
    END = auto()


CODE_KINDS = (Kind.INSTRUCTION, Kind.ENCODED)


@dataclass(slots=True, eq=False)
class Statement:
    line: int
    kind: Kind
    text: str = ""
    size: int | None = None  # of an instruction, where a listing shows it
    section: int = 0  # sections of code are numbered as they first appear
    address: int | None = None  # where a listing shows it
    code: bytes = b""  # likewise
    isa: str | None = None  # of that code, since 32-bit Arm has two
    transfer: int = FALL
    target: str | None = None  # the last operand, where that is an address; `text` then stops before it
    offset: int = 0  # from the target
    number: int = 0  # its place in the text, after macros are expanded
    scope: int = 0  # how many labels that are not local come before


@dataclass
class Draft:
    """A paste's statements in the order of its text."""

    statements: list[Statement] = field(default_factory=list)
    functions: set[str] = field(default_factory=set)  # names that it declares as such, or as global
    constants: dict[str, int] = field(default_factory=dict)
    outside: dict[int, str] = field(default_factory=dict)  # the names that a listing gives other addresses
    has_underscores: bool = False  # before every name, as on Apple's systems
