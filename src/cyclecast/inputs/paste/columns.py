"""Which column is which, in a listing with no colon after its addresses. The bytes are those that agree."""

import re
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from cyclecast.inputs.paste.agreement import Judge
from cyclecast.inputs.paste.listing_rows import ARROWS, BYTES, MNEMONIC, read_rows
from cyclecast.inputs.paste.pieces import marker_in
from cyclecast.isa.assembly import AssemblySyntax

_NUMBER = r"((?:0x)?[0-9a-f]{1,16})\s++"
_LAYOUTS = [re.compile(ARROWS + _NUMBER * before, re.IGNORECASE) for before in range(3)]
_STARTS_WITH_NUMBER = re.compile(rf"{ARROWS}(?:0x)?[0-9a-f]++\s", re.IGNORECASE)
_LABEL = re.compile(r"(?:<\d+>\s*)?(?:[\w.$]+:\s*)?")  # NASM also shows the depth in macros
_LINE_NUMBER = re.compile(r"\s*\d+(?:\s|$)")
_KEILS_SOURCE = re.compile(r"\s*\d+:(?:\s|$)")
_NASMS_MARKS = re.compile(r"(?<=^[0-9A-F]{8} )[0-9A-F()\[\]]+-?")  # of relocations, and of more bytes below
_KEPT = re.compile(r"\s*[\w$]+:$|[0-9a-f]{4,8} [0-9a-f]", re.IGNORECASE)  # a name, or a row to be refused
_PADDING = re.compile(r"\.?(?:p2|b)?align\b", re.IGNORECASE)
_NO_CODE = re.compile(r"\.(?!inst)|(?:\w+\s+)?(?:d[bwdq]|dc[bwdq]|res[bwdq])\s", re.IGNORECASE)
_SAMPLE = 200
_LONGEST_STEP = 16


class Columns(NamedTuple):
    lines: list[str]  # with at most an address before the bytes
    has_addresses: bool


class _Split(NamedTuple):
    numbers: list[int]
    code: str
    text: str


def in_columns(lines: list[str], syntax: AssemblySyntax, judge: Judge) -> Columns | None:
    """None unless most lines agree with their mnemonics, once some numbers before the bytes are set aside."""
    start = next((index for index, line in enumerate(lines) if any(_listed(line))), len(lines))
    sample = lines[start : start + _SAMPLE]
    by_line = [splits for splits in map(_listed, sample) if any(splits)]
    for before, layout in enumerate(_LAYOUTS):
        splits = [split for each in by_line if (split := each[before])]
        if 2 * len(splits) <= len(by_line):
            continue
        if not before and _rise([int(re.sub(r"0[xX]|\s", "", split.code), 16) for split in splits]):
            continue
        is_numbered = before == 2 and not _are_addresses(splits)
        tidied = _unnumbered if is_numbered else partial(_addressed, layout) if before else list[str]
        rows = [row for stretch in read_rows(tidied(sample), syntax, before > 0) for row in stretch.rows]
        if 2 * judge.agreeing(rows, syntax.isa) >= len(splits):
            return Columns(tidied(lines), before > 0)
    return None


def _listed(line: str) -> list[_Split | None]:
    """The line under each layout that leaves an instruction after the bytes."""
    if not _STARTS_WITH_NUMBER.match(line):
        return []
    splits = (_split(layout, line) for layout in _LAYOUTS)
    return [split if split and _names_code(split.text) else None for split in splits]


def _split(layout: re.Pattern[str], line: str) -> _Split | None:
    if (numbers := layout.match(line)) and (code := BYTES.match(line, numbers.end())):
        text = _LABEL.sub("", line[code.end() :], 1)
        return _Split([int(number, 16) for number in numbers.groups()], code[1], " ".join(text.split()))
    return None


def _names_code(text: str) -> bool:
    return bool(MNEMONIC.match(text)) and not _NO_CODE.match(text) and not BYTES.match(text)


def _rise(numbers: list[int]) -> bool:
    """As addresses do."""
    steps = [0 < after - before <= _LONGEST_STEP for before, after in pairwise(numbers)]
    return 4 * sum(steps) > 3 * len(steps)


def _are_addresses(splits: list[_Split]) -> bool:
    """Whether the first column is. V8 has an offset after it, and an assembler has a line's number before."""
    return all(split.numbers[0] >= max(split.numbers[1], 1 << 24) for split in splits)


def _addressed(layout: re.Pattern[str], lines: list[str]) -> list[str]:
    """Short addresses are filled out, so that they cannot pass for bytes."""
    usual = []
    for line in lines:
        if (split := _split(layout, line)) and (split.text or len(line.split()[0]) > 2):
            line = f"{split.numbers[0]:016x}  {split.code}  {split.text}"
        usual.append("" if _KEILS_SOURCE.match(line) else line)
    return usual


def _unnumbered(lines: list[str]) -> list[str]:
    """An assembler's listing. Its data is left out, since that of every section counts from 0."""
    usual, is_code = [], False
    for line in lines:
        line = _LINE_NUMBER.sub("", line, 1) if _LINE_NUMBER.match(line) else ""
        line = _NASMS_MARKS.sub(lambda code: re.sub(r"\W", "", code[0]), line)
        if split := None if line[:1].isspace() else _split(_LAYOUTS[1], line):
            text = "nop" if _PADDING.match(split.text) else split.text
            is_code = not _NO_CODE.match(text) and (is_code or bool(text))
            line = f"{split.numbers[0]:016x}  {split.code}  {text}" * is_code
        elif BYTES.fullmatch(line.strip()):
            line *= is_code
        elif not (_KEPT.match(line) or marker_in(line)):
            line = ""
        usual.append(line.strip())
    return usual
