"""The constant expressions that decide what macros expand to."""

import operator
import re
from collections.abc import Callable, Mapping

from cyclecast.isa.control import signed

_TOKEN = re.compile(r"<<|>>|[<>=!]=|<>|&&|\|\||[\w.$?@]+|\S")
_NUMBER = re.compile(
    r"0[xh](?P<x>[0-9a-f]+)|(?P<h>\d[0-9a-f]*)h|0[by](?P<b>[01]+)|(?P<y>[01]+)[by]|0[oq](?P<o>[0-7]+)"
    r"|(?P<q>[0-7]+)[oq]|(?P<z>0[0-7]+)|(?P<d>\d+)(?:d|u?l{0,2})",
    re.ASCII,
)
_BASES = {"x": 16, "h": 16, "b": 2, "y": 2, "o": 8, "q": 8, "z": 8, "d": 10}
_UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "+": int, "~": operator.inv, "!": operator.not_}
_BINARY: dict[str, Callable[[int, int], int]] = {
    "*": operator.mul,
    "/": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "%": lambda a, b: abs(a) % abs(b) * (1 if a >= 0 else -1),
    "<<": lambda a, b: a << min(b, 64),
    ">>": operator.rshift,
    "+": operator.add,
    "-": operator.sub,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    **dict.fromkeys(("==", "="), operator.eq),
    **dict.fromkeys(("!=", "<>"), operator.ne),
    "&&": lambda a, b: bool(a and b),
    "||": lambda a, b: bool(a or b),
}


def _ranks(*levels: str) -> dict[str, int]:
    return {sign: rank for rank, level in enumerate(levels) for sign in level.split()}


_COMPARISONS = "< > <= >= == = != <>"
_GNU_RANKS = _ranks("||", "&&", _COMPARISONS, "+ -", "| & ^", "* / % << >>")
_C_RANKS = _ranks("||", "&&", _COMPARISONS, "|", "^", "&", "<< >>", "+ -", "* / %")


def number(text: str) -> int | None:
    """An integer in the spelling of any assembler: 24, 0x18, 18h, 0b1_1000, 11000b."""
    match = (
        _NUMBER.fullmatch(text.lower().replace("_", "")) if len(text) < 100 and text[:1].isdigit() else None
    )
    return int(match[str(match.lastgroup)], _BASES[str(match.lastgroup)]) if match else None


def evaluate(text: str, constants: Mapping[str, int], is_gnu: bool) -> int | None:
    """In 64 bits. None if it is not a constant, or not an expression."""
    tokens, ranks = _TOKEN.findall(text)[::-1], _GNU_RANKS if is_gnu else _C_RANKS

    def operand() -> int:
        token = tokens.pop()
        if token in _UNARY:
            return _UNARY[token](operand())
        if token != "(":
            return constants[token] if (value := number(token)) is None else value
        value = expression(0)
        if tokens.pop() != ")":
            raise ValueError
        return value

    def expression(least: int) -> int:
        value = operand()
        while tokens and ranks.get(tokens[-1], -1) >= least:
            sign = tokens.pop()
            value = signed(_BINARY[sign](value, expression(ranks[sign] + 1)), 64)
        return int(value)

    try:
        result = expression(0)
    except (LookupError, ValueError, ZeroDivisionError, RecursionError):
        return None
    return None if tokens else result
