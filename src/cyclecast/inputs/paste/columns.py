"""Which column is which, in a listing with no colon after its addresses. The bytes are those that agree."""

import re
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from cyclecast.inputs.paste.agreement import Judge
from cyclecast.inputs.paste.listing_rows import ARROWS, BYTES, MNEMONIC, read_rows
from cyclecast.isa.assembly import AssemblySyntax

_NUMBER = r"((?:0x)?[0-9a-f]{1,16})\s++"
_LAYOUTS = [re.compile(ARROWS + _NUMBER * before, re.IGNORECASE) for before in range(3)]
_STARTS_WITH_NUMBER = re.compile(  # and not with a directive or mnemonic that looks like one
    rf"{ARROWS}(?!(?:d[bdc]|fadd)\s+[a-z]\w*\s*(?:$|,))(?:0x)?[0-9a-f]++\s", re.IGNORECASE
)
_LABEL = re.compile(r"(?:<\d+>\s*)?(?:[\w.$]+:\s*)?")  # NASM also shows the depth in macros
_ASSEMBLED = re.compile(
    r" *\d+(?: (?P<address>[0-9A-Fa-f]{4,8}) "
    r"(?P<code>[0-9A-F?()\[\]]*+(?: [0-9A-F]{4}\b)?)(?:<re[ps] \w+>|-)?"
    r"| +(?P<more>[0-9A-F]+$))?(?:\s++|$)(?P<text>.*)"
)
_WRAPPED = re.compile(r"\s*+\w\w \w\w\b")  # the rest of a long instruction's bytes
_KEILS_SOURCE = re.compile(r"\s*\d+:(?:\s|$)")
_NO_CODE = re.compile(r"\.(?!inst)|(?:\w+\s+)?(?:d[bwdq]|dc[bwdq]|res[bwdq])\s", re.IGNORECASE)
_SAMPLE = 200
_LONGEST_STEP = 16


class Columns(NamedTuple):
    lines: list[str]  # with at most an address before the bytes
    has_addresses: bool
    source: list[str] | None = None  # of an assembler's listing, which also has sections and data


class _Split(NamedTuple):
    numbers: list[int]
    code: str
    text: str


def in_columns(lines: list[str], syntax: AssemblySyntax, judge: Judge) -> Columns | None:
    """None unless most lines agree with their mnemonics, once some numbers before the bytes are set aside."""
    start = next((index for index, line in enumerate(lines) if any(_listed(line))), len(lines))
    sample = lines[start : start + _SAMPLE]
    by_line = [splits for splits in map(_listed, sample) if any(splits)]
    first = [int(re.sub(r"0[xX]|\s", "", each[0].code), 16) for each in by_line if each[0]]
    steps = [0 < after - before <= _LONGEST_STEP for before, after in pairwise(first)]  # as addresses take
    for before, layout in enumerate(_LAYOUTS):
        splits = [split for each in by_line if (split := each[before])]
        if 2 * len(splits) <= len(by_line) or (not before and 4 * sum(steps) > 3 * len(steps)):
            continue
        is_numbered = before == 2 and not _are_addresses(splits)
        tidied = _unnumbered if is_numbered else partial(_addressed, layout) if before else list[str]
        rows = [row for stretch in read_rows(tidied(sample), syntax, before > 0) for row in stretch.rows]
        if 2 * judge.agreeing(rows, syntax.isa) >= len(splits):
            return Columns(tidied(lines), before > 0, _source(lines) if is_numbered else None)
    # A column that does not rise holds no addresses, so these are bytes that disagree.
    is_bare = 2 * len(first) > sum(map(bool, sample)) and 2 * sum(steps) < len(steps)
    return Columns(lines, False) if is_bare and not any(any(each[1:]) for each in by_line) else None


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


def _are_addresses(splits: list[_Split]) -> bool:
    """Whether the first column is. V8 has an offset after it, and an assembler has a line's number before."""
    return all(split.numbers[0] >= max(split.numbers[1], 1 << 24) for split in splits)


def _addressed(layout: re.Pattern[str], lines: list[str]) -> list[str]:
    """Short addresses are filled out, so that they cannot pass for bytes."""
    usual = []
    for line in lines:
        if not _WRAPPED.match(line) and (split := _split(layout, line)):
            line = f"{split.numbers[0]:016x}  {split.code}  {split.text}"
        usual.append("" if _KEILS_SOURCE.match(line) else line)
    return usual


def _unnumbered(lines: list[str]) -> list[str]:
    """The instructions of an assembler's listing, each with all its bytes."""
    usual, first = [""] * len(lines), None
    for index, line in enumerate(lines):
        if not (row := _ASSEMBLED.fullmatch(line)):
            continue
        code, text = re.sub(r"[^\w ]", "", row["code"] or row["more"] or ""), _LABEL.sub("", row["text"], 1)
        if row["address"] and _names_code(text.strip()):
            usual[first := index] = f"{row['address']:0>16}  {code}  {text}"
        elif first is not None and not text:
            address, start, text = usual[first].split("  ", 2)
            usual[first] = f"{address}  {start}{code}  {text}"
        else:
            first = None
    return usual


def _source(lines: list[str]) -> list[str]:
    """What an assembler's listing was made from. NASM also lists what its macros make."""
    texts = (row["text"] if (row := _ASSEMBLED.fullmatch(line)) else "" for line in lines)
    return ["" if re.match(r"<\d+>", text) else text for text in texts]
