"""Cutting source lines into statements, without their comments but with the markers that those hold."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cyclecast.isa.assembly import AssemblySyntax
from cyclecast.isa.control import FALL
from cyclecast.isa.evidence import signs_in

BEGIN, END = ".region_begin", ".region_end"  # what a marker in a comment becomes

_MARKER = re.compile(r"(?:^|[#/;@*])[ \t]*(?:LLVM-MCA|OSACA)-(BEGIN|END)\b[ \t]*([^\n]*)", re.IGNORECASE)
_PREPROCESSOR = re.compile(r"#[ \t]*(?=(?:define|undef|if|ifn?def|elif|else|endif)\b)")
_PROSE = re.compile(
    r"(?!(?:lock|rep\w*|notrack) )[a-z]+ [a-z]+ (?!ptr\b)[a-z]+\b|[^\w.{%\\]|\d+[^:\d]", re.IGNORECASE
)
_ARRAY_LENGTH = re.compile(r" ?[\w: ]{1,80}\]")  # as in Rust's [u8; 4], within a demangled name
_INSTRUCTION = re.compile(r"[a-z][\w.]* [^=]*,|(?:ret|nop)$", re.IGNORECASE)


class Piece(NamedTuple):
    line: int
    text: str  # with single spaces


def marker_in(line: str) -> tuple[bool, str] | None:
    """Whether the line's marker begins a region, and the region's name."""
    if "-" in line and (match := _MARKER.search(line)):
        return match[1].upper() == "BEGIN", match[2].removesuffix("*/").strip()
    return None


def cut_pieces(lines: list[str], syntax: AssemblySyntax) -> list[Piece]:
    return list(_Cutter(lines, syntax).pieces())


class _Cutter:
    def __init__(self, lines: list[str], syntax: AssemblySyntax) -> None:
        self._lines, self._syntax = lines, syntax
        self._token = re.compile(rf""""(?:[^"\\]|\\.)*+"?|'(?:\\.|[^\\'])'|/\*|//|;|{syntax.comment}""")
        self._is_one_line = sum(map(bool, lines)) == 1
        self._has_cpp = any(line.lstrip().startswith(("#define", "#endif")) for line in lines)
        self._in_comment = False

    def pieces(self) -> Iterator[Piece]:
        held: list[str] = []
        for number, line in enumerate(self._lines, 1):
            if line.endswith("\\") and (
                held or not self._token.search(line.replace("#", "").replace(";", ""))
            ):
                held.append(line[:-1])
                continue
            first, line = number - len(held), " ".join("".join([*held, line]).split())
            held.clear()
            if self._has_cpp and not self._in_comment and (directive := _PREPROCESSOR.match(line)):
                yield Piece(first, "%" + "; ".join(self._statements(line[directive.end() :])))
                continue
            if line:
                yield from (Piece(first, text) for text in self._statements(line) if text)
            if marker := marker_in(line):
                yield Piece(first, f"{BEGIN if marker[0] else END} {marker[1]}")

    def _statements(self, line: str) -> Iterator[str]:
        parts: list[str] = []
        at = 0
        while True:
            if self._in_comment:
                if (at := line.find("*/", at) + 2) < 2:
                    break
                self._in_comment = False
            if not (token := self._token.search(line, at)):
                parts.append(line[at:])
                break
            parts.append(line[at : token.start()])
            at = token.end()
            if token[0] == "/*":
                self._in_comment = True
            elif token[0][0] == '"':
                parts.append(token[0])
            elif token[0][0] == "'":
                parts.append(
                    str(ord({"\\n": "\n", "\\t": "\t", "\\0": "\0"}.get(token[0][1:-1], token[0][-2])))
                )
            elif (
                token[0] == ";"
                and _ARRAY_LENGTH.match(line, at)
                and line.count("[", 0, at) > line.count("]", 0, at)
            ):
                parts.append(";")
            elif token[0] == ";" and self._separates(line, at):
                yield "".join(parts).strip()
                parts.clear()
            else:
                break
        yield "".join(parts).strip()

    def _separates(self, line: str, at: int) -> bool:
        """GNU parts statements with `;`, where Intel's, Apple's and Arm's own tools start a comment."""
        rest = self._token.split(line[at : at + 200], 1)[0].strip()
        if at == 1 or not rest or _PROSE.match(rest):
            return False
        is_spaced = line[at - 2] == " "
        if self._is_one_line or (self._syntax.is_gnu and (not is_spaced or not self._syntax.has_pools)):
            return True
        if is_spaced and not self._syntax.is_gnu:
            return False
        is_branch = self._syntax.transfer(rest).kind != FALL
        follows_prefix = line[: at - 1][-8:].lower().endswith(("rep", "lock"))
        return is_branch or follows_prefix or bool(_INSTRUCTION.match(rest) and signs_in([rest]))
