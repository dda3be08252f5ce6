"""Undoing what editors, shells, web pages and chats do to code. Every line keeps its number."""

import re
from itertools import pairwise

from cyclecast.inputs.reading import FENCE

_LOOKALIKES = dict.fromkeys([0xA0, 0x202F, 0x3000, *range(0x2000, 0x200B), 0x0C, 0x0B], " ")
_LOOKALIKES |= dict.fromkeys([0x200B, 0x200C, 0x200D, 0x2060, 0xFEFF, 0x1A], "")
_LOOKALIKES |= {0x2212: "-", 0x2013: "-", 0x201C: '"', 0x201D: '"', 0x2018: "'", 0x2019: "'"}
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_CRATE_HASH = re.compile(r"\[[0-9a-f]{8,16}\]::")  # which c++filt leaves in Rust's names
_PROMPT = re.compile(
    r"\$ |\((?:gdb|lldb)\)|[\w.-]+@[\w.-]+:\S*[$#] |PS [A-Z]:\\|\d:\d+> "
    r"|0x[0-9a-f]+ in \S+ \(|Compiler returned: |\s*(?:\.\.\.|…)\s*$"
)
_NUMBERED = re.compile(r" *(\d+)(?:[ \t|]|$)")
_ASM = re.compile(r"\s*(?:__)?asm(?:__)?(?:\s+\w+)*\s*\(")
_ASM_STRING = re.compile(r'\s*".*(?:\\n|\\t|;)\s*"[\s\\);]*(?:[/:].*)?')
_SOURCE_CODE = re.compile(
    r"(?:pub |static |extern |inline )*(?:(?:fn|func|def) [\w(]|(?:[\w:<>]+[ *&]++)+[\w:]+ ?\(.*(?:[{;]|\)$))"
    r"|(?:const |static |unsigned )*(?:int|char|long|float|double|u?int\d+_t|let|var) [^,]*=.*;"
    r"|\s*(?:for|while) ?\(.*[;<>=].*\)"
)


def split_lines(text: str) -> list[str]:
    return re.split(r"\r{0,3}\n|\r", text) if "\r" in text else text.split("\n")


def code_lines(text: str) -> list[str]:
    """The lines, blank where they are no part of the code."""
    lines = split_lines(_CRATE_HASH.sub("::", _COLOUR.sub("", text)).translate(_LOOKALIKES))
    if "```" in text or "~~~" in text:
        lines = _fenced(lines)
    lines = ["" if _PROMPT.match(line) else line.rstrip() for line in lines]
    return _without_numbers(lines)


def _fenced(lines: list[str]) -> list[str]:
    """What is between Markdown's fences. With one alone, the other was left out of the copy."""
    fences = [index for index, line in enumerate(lines) if FENCE.fullmatch(line.rstrip())]
    if len(fences) < 2:
        return [line.strip("`") if index not in fences else "" for index, line in enumerate(lines)]
    kept = [""] * len(lines)
    for start, end in zip(fences[::2], [*fences[1::2], len(lines)], strict=False):
        if (
            lines[start].strip("`~ ").lower() not in ("c", "cpp", "c++", "rust", "zig", "go")
            or len(fences) == 2
        ):
            kept[start + 1 : end] = lines[start + 1 : end]
    return kept


def _without_numbers(lines: list[str]) -> list[str]:
    """An editor's line numbers, if every line has the next one."""
    numbers = []
    for line in filter(None, lines):
        if not (match := _NUMBERED.match(line)) or len(match[1]) > 7:
            return lines
        numbers.append(int(match[1]))
    if len(numbers) < 3 or any(after != before + 1 for before, after in pairwise(numbers)):
        return lines
    return [_NUMBERED.sub("", line, 1) for line in lines]


def is_inline_asm(lines: list[str]) -> bool:
    """Whether the lines are `asm` statements of GNU C, or mostly the strings from one."""
    written = [line[:500] for line in lines if line and not line.lstrip().startswith(("//", "#"))]
    strings = sum('"' in line and bool(_ASM_STRING.fullmatch(line)) for line in written)
    return bool(written and (_ASM.match(written[0]) or 2 * strings >= len(written)))


def is_source_code(lines: list[str]) -> bool:
    """Of text that could not be read: whether it is C or the like, and no listing with source in it."""
    opening = [line[:200] for line in lines[:1000]]
    has_braces_or_ends = any(line.endswith(("{", "}", ";")) for line in opening)
    is_listed = any(
        re.match(r"\s*(?:0x)?[0-9a-fA-F]+:?\s+[0-9a-fA-F]{2}|\s*\.text", line) for line in opening
    )
    return has_braces_or_ends and not is_listed and any(map(_SOURCE_CODE.match, opening))
