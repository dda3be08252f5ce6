"""Undoing what editors, shells, web pages and chats do to code. Every line keeps its number."""

import re
from itertools import pairwise

_LOOKALIKES = dict.fromkeys([0xA0, 0x202F, 0x3000, *range(0x2000, 0x200B), 0x0C, 0x0B], " ")
_LOOKALIKES |= dict.fromkeys([0x200B, 0x200C, 0x200D, 0x2060, 0xFEFF, 0x1A], "")
_LOOKALIKES |= {0x2212: "-", 0x2013: "-", 0x201C: '"', 0x201D: '"', 0x2018: "'", 0x2019: "'"}
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_FENCE = re.compile(r" *(?:```|~~~)[\w+ -]*")
_PROMPT = re.compile(
    r"\$ |\((?:gdb|lldb)\)|[\w.-]+@[\w.-]+:\S*[$#] |PS [A-Z]:\\|\d:\d+> "
    r"|Compiler returned: |\s*(?:\.\.\.|…)\s*$"
)
_NUMBERED = re.compile(r" *(\d+)(?:[ \t|]|$)")
_C_STRING = re.compile(
    r'\s*(?:(?:__)?asm\w*\s*(?:\w+\s*)?\(\s*)?"(.*?)(?:\\n|\\t|;)+\s*"[\s\\);]*(?://.*|/\*.*)?'
)


def split_lines(text: str) -> list[str]:
    return re.split(r"\r{0,3}\n|\r", text) if "\r" in text else text.split("\n")


def code_lines(text: str) -> list[str]:
    """The lines, blank where they are no part of the code."""
    lines = split_lines(_COLOUR.sub("", text).translate(_LOOKALIKES))
    if "```" in text or "~~~" in text:
        lines = _fenced(lines)
    lines = ["" if _PROMPT.match(line) else line.rstrip() for line in lines]
    return _out_of_c_strings(_without_numbers(lines))


def _fenced(lines: list[str]) -> list[str]:
    """What is between Markdown's fences. With one alone, the other was left out of the copy."""
    fences = [index for index, line in enumerate(lines) if _FENCE.fullmatch(line.rstrip())]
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


def _out_of_c_strings(lines: list[str]) -> list[str]:
    """The text of an asm statement in C, if that is what most of the lines are."""
    strings = {
        i: match[1]
        for i, line in enumerate(lines)
        if '"' in line and (match := _C_STRING.fullmatch(line[:500]))
    }
    if 2 * len(strings) < sum(map(bool, lines)) or not strings:
        return lines
    for index, line in enumerate(lines):  # the last string need not end its line
        if index not in strings and (match := re.fullmatch(r'\s*"([^"]*)"[\s\\);]*(?::.*)?', line)):
            strings[index] = match[1]
    spelled = {"%%": "%", "%=": "", "\\n": "; ", "\\t": " "}
    return [
        re.sub(r"%[%=]|\\[nt]", lambda escape: spelled[escape[0]], strings.get(index, ""))
        for index in range(len(lines))
    ]
