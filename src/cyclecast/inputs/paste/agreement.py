"""Making a listing's bytes agree with its mnemonics, which settles their order and their instruction set."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from cyclecast.inputs.paste.listing_rows import DATA_BYTES, Row
from cyclecast.inputs.paste.statements import LineError
from cyclecast.isa import A32, AARCH64, THUMB, X86_64, backend

Order = Callable[[list[str]], bytes]  # from groups of hex digits to bytes as they lie in memory
Respelling = Callable[[str, str], list[str]]  # from an instruction set and a text to what it may mean

_SAMPLE = 200
_NAMES_NOTHING = re.compile(
    r"$|[.?;@]|d[bwdq] |undefined|invalid|.*(?:\(bad\)|<(?:illegal|und|unknown|unpredictable)|\?\?)", re.I
)
_OTHER_STATE = {THUMB: A32, A32: THUMB}


def _as_stored(groups: list[str]) -> bytes:
    return bytes.fromhex("".join(groups))


def _as_numbers(groups: list[str]) -> bytes:
    return b"".join(bytes.fromhex(group)[::-1] for group in groups)


def _as_halves(groups: list[str]) -> bytes:
    """Keil and lldb join the two numbers of a 32-bit Thumb instruction."""
    return _as_numbers(re.findall("..(?:..)?", "".join(groups)))


def _as_one_number(groups: list[str]) -> bytes:
    """IAR parts an A32 instruction."""
    return _as_stored(groups)[::-1]


_ORDERS: dict[str, tuple[Order, ...]] = {
    X86_64: (_as_stored,),
    AARCH64: (_as_numbers, _as_stored, _as_one_number),
    A32: (_as_numbers, _as_stored, _as_one_number),
    THUMB: (_as_halves, _as_numbers, _as_stored),
}


class Reading(NamedTuple):
    isa: str
    order: Order


class Judge:
    def __init__(self, respell: Respelling = lambda isa, text: [text]) -> None:
        self._respell = respell
        self._agrees = cache(self._judge)

    def best_reading(self, rows: list[Row], guess: str) -> Reading:
        """The first under which all of a sample agree, or else the one under which most do."""
        named = [row for row in rows if _names_instruction(row)]
        sample = named[:: len(named) // _SAMPLE + 1]
        scores: dict[Reading, int] = {}
        for reading in _readings(rows, guess):
            verdicts = Counter(self._verdict(row, reading) for row in sample)
            scores[reading] = 2 * verdicts[True] - verdicts[False]
            if not verdicts[False] and verdicts[True] >= 0.9 * len(sample):
                return reading
        return max(scores, key=scores.__getitem__)

    def agreeing(self, rows: list[Row], guess: str) -> int:
        """How many do under the best reading."""
        reading = self.best_reading(rows, guess)
        return sum(bool(self._verdict(row, reading)) for row in rows if _names_instruction(row))

    def settle(self, rows: list[Row], reading: Reading) -> None:
        """Give each row its code, and refuse one that is not the instruction that it names."""
        plain = _as_stored if reading.order is _as_stored else _as_numbers
        states = [reading]
        states += [Reading(_OTHER_STATE[reading.isa], plain)] if reading.isa in _OTHER_STATE else []
        named = list(filter(_names_instruction, rows))
        if named and not any(self._verdict(row, state) for row in named for state in states):
            raise _disagreement(named[0], reading)  # even if that is only since none can be decoded
        for row in rows:
            if _names_instruction(row) and not (verdict := self._verdict(row, states[0])):
                if len(states) > 1 and self._verdict(row, states[1]):
                    states.reverse()
                elif verdict is False:
                    raise _disagreement(row, states[0])
            isa, order = states[0]
            is_data = row.text.partition(" ")[0].lower() in DATA_BYTES
            row.code, row.isa = (plain if is_data else order)(row.groups), isa

    def require_most(self, rows: list[Row], reading: Reading) -> None:
        """For a listing whose lines may stand for other or several instructions."""
        wrong = [row for row in rows if _names_instruction(row) and self._verdict(row, reading) is False]
        if 2 * len(wrong) > len(rows):
            raise _disagreement(wrong[0], reading)

    def _verdict(self, row: Row, reading: Reading) -> bool | None:
        return self._agrees(reading.isa, reading.order(row.groups), row.text)

    def _judge(self, isa: str, code: bytes, text: str) -> bool | None:
        agrees, verdict = backend(isa, "spellings").agrees, None
        for meaning in self._respell(isa, text):
            if verdict := agrees(code, meaning):
                break
        return verdict


def _names_instruction(row: Row) -> bool:
    is_data = row.text.partition(" ")[0].lower() in DATA_BYTES
    return bool(row.groups) and not is_data and not _NAMES_NOTHING.match(row.text)


def _readings(rows: list[Row], guess: str) -> Iterator[Reading]:
    """The guess comes first, so that no other decoder is loaded for a usual listing."""
    parts_halves = any(len(row.groups) > 1 for row in rows)  # so a whole word is A32's
    for isa in dict.fromkeys([guess, _OTHER_STATE.get(guess, guess), *_ORDERS]):
        yield from (
            Reading(isa, order) for order in _ORDERS[isa] if order is not _as_halves or not parts_halves
        )


def _disagreement(row: Row, reading: Reading) -> LineError:
    lines = backend(reading.isa, "listing").listing(reading.order(row.groups), row.address or 0)
    meaning = "no whole instruction" if lines[0][2] == "(bad)" else f"'{lines[0][2]}'"
    return LineError(
        row.line, f"the bytes and the text disagree; as {reading.isa} code, the bytes are {meaning}"
    )


def decoded_rows(isa: str, address: int, code: bytes, lines: dict[int, int]) -> list[Row]:
    """Rows in our own words, for bytes with no text that is of use. `lines` is by address, from the first."""
    rows, line = [], lines[address]
    for at, encoding, text in backend(isa, "listing").listing(code, address):
        line = next((lines[own] for own in range(at, at - 16, -1) if own in lines), line)
        rows.append(Row(line, at, [], text, code=encoding, isa=isa))
    return rows
