"""Expanding the macros, repeats and conditions of GNU as, NASM and the C preprocessor.

It is done here so that it is bounded, and no directive has to reach the assembler.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from cyclecast.inputs.paste.definitions import NAME, Budget, Definitions, arguments_of
from cyclecast.inputs.paste.expressions import evaluate
from cyclecast.inputs.paste.pieces import BEGIN, END, Piece
from cyclecast.inputs.paste.statements import LineError
from cyclecast.isa.assembly import AssemblySyntax

_LABEL = re.compile(rf'({NAME}|"[^"]*") ?(?::(?!:)|::(?= |$)) ?')
_ASSIGNMENT = re.compile(
    rf"(\"[^\"]*\"|{NAME})(?: ?=(?!=) ?|:? (?:equ|\.req|textequ|rn) )(.+)", re.IGNORECASE
)
_CONDITION = re.compile(r"[.%](el(?:se)?)?if(n(?!e$)|not)?(def|b|c|eqs|es|idni?|eq|ne|[gl][te]|num|)")
_GNU_PARAMETER = re.compile(r"\\(\(\)|[@+]|\w+)")
_NASM_PARAMETER = re.compile(r"%\{?(\d+|%)\}?")
_TIMES = re.compile(r"(.+?)(?<![-+*/(]) (?![-+*/)<>&|])(.+)")
_DATA = re.compile(r"(?:d[bwdqtoyz]|res[bwdqtoyz]) ", re.IGNORECASE)
_SEPARATOR = re.compile(r";(?![^\[\]]*\])")
_REPEATS, _MACROS = (".rept", ".rep", ".irp", ".irpc", "%rep"), (".macro", "%macro", "%imacro")
_ENDS = {_REPEATS: (".endr", "%endrep"), _MACROS: (".endm", ".endmacro", "%endmacro", "%endm")}
_SIGN_TESTS = {"eq": (0,), "ne": (-1, 1), "": (-1, 1), "gt": (1,), "ge": (0, 1), "lt": (-1,), "le": (-1, 0)}
_MOST_REPEATED_DATA = 16  # more is filler, and not prefixes or an instruction


class _Macro(NamedTuple):
    body: list[Piece]
    defaults: dict[str, str]  # by parameter, in order
    takes_rest: bool
    is_gnu: bool


class _ExitError(Exception):
    """Leaves the macro or repeat."""


class Expander:
    def __init__(self, syntax: AssemblySyntax) -> None:
        self._syntax = syntax
        self._budget = Budget()
        self.definitions = Definitions(syntax, self._budget)
        self.expanded: list[Piece] = []  # labels apart, each with its colon
        self._macros: dict[str, _Macro] = {}
        self._labels: set[str] = set()
        self._calls = 0
        self._arguments: dict[str, str] = {}  # of the NASM macro being expanded

    def expand_all(self, pieces: list[Piece]) -> None:
        with suppress(_ExitError):
            self._expand(pieces, 0)

    def _expand(self, pieces: list[Piece], depth: int) -> None:
        stream = iter(pieces)
        opened: list[tuple[int, bool | None]] = []  # each condition's line; None once a branch has been taken
        for line, text in stream:
            word, _, rest = text.partition(" ")
            word = word.lower()
            is_live = not opened or bool(opened[-1][1])
            if word[:1] in ".%" and self._follow_condition(line, word, rest, opened, is_live):
                continue
            if is_live:
                self._statement(line, self._with_arguments(line, text), stream, depth)
        if opened:
            raise LineError(opened[-1][0], "this condition has no end")

    def _with_arguments(self, line: int, text: str) -> str:
        return (
            self._budget.substituted(line, _NASM_PARAMETER, self._arguments, text)
            if self._arguments
            else text
        )

    def _follow_condition(
        self, line: int, word: str, rest: str, opened: list[tuple[int, bool | None]], is_live: bool
    ) -> bool:
        condition = _CONDITION.fullmatch(word)
        if not condition and word[1:] not in ("else", "endif"):
            return False
        if condition and not condition[1]:
            opened.append((line, self._holds(line, condition, rest) if is_live else None))
        elif not opened:
            raise LineError(line, "no condition is open")
        elif word[1:] == "endif":
            opened.pop()
        elif opened[-1][1] is False:
            opened[-1] = line, not condition or self._holds(line, condition, rest)
        else:
            opened[-1] = line, None
        return True

    def _holds(self, line: int, condition: re.Match[str], text: str) -> bool:
        text, test, is_gnu = self._with_arguments(line, text), condition[3], condition[0][0] == "."
        if test == "def":
            holds = text in self.definitions or text in self._labels
        elif test == "b":
            holds = not text
        elif test == "num":
            holds = evaluate(self.definitions.expand(line, text), {}, is_gnu) is not None
        elif test in _SIGN_TESTS:
            text = re.sub(
                r"\bdefined ?\(? ?(\w+)(?: ?\))?", lambda m: str(int(m[1] in self.definitions)), text
            )
            value = self.definitions.value(line, text, is_gnu)
            holds = (value > 0) - (value < 0) in _SIGN_TESTS[test]
        else:
            sides = self.definitions.expand(line, text.lower() if test == "idni" else text).split(",", 1)
            holds = len({side.strip(" \"'") for side in sides}) == 1
        return holds != bool(condition[2])

    def _statement(self, line: int, text: str, stream: Iterator[Piece], depth: int) -> None:
        at = 0
        while not _ASSIGNMENT.match(text, at) and (label := _LABEL.match(text, at)):
            self._label(line, label[1])
            at = label.end()
        if not (text := text[at:]):
            return
        word, _, rest = text.partition(" ")
        word = word.lower()
        if word in (BEGIN, END):
            self.expanded.append(Piece(line, text))
        elif assignment := _ASSIGNMENT.fullmatch(text):
            self._assign(line, assignment[1], assignment[2].strip("<>"))
        elif not (word[0] in ".%" and self._directive(line, word, rest, stream, depth)):
            self._instruction(line, text, depth)

    def _label(self, line: int, name: str) -> None:
        self._labels.add(name)
        self.expanded.append(Piece(line, f"{name}:"))

    def _assign(self, line: int, name: str, expression: str) -> None:
        if not self.definitions.assign(line, name, expression) and re.fullmatch(
            r"[.$](?: ?\+ ?0)?", expression
        ):
            self._label(line, name)

    def _instruction(self, line: int, text: str, depth: int) -> None:
        is_call = text.partition(" ")[0].lower() in self._macros
        expanded = self.definitions.expand(line, text, assigned=not is_call)
        for part in _SEPARATOR.split(expanded) if expanded != text else [text]:  # #define may hold several
            word, _, rest = part.strip().partition(" ")
            if macro := self._macros.get(word.lower()):
                self._call(line, macro, rest, depth + 1)
            elif word.lower() == "times" and (times := _TIMES.fullmatch(rest)):
                self._times(line, times[1], times[2], depth + 1)
            elif word:
                self.expanded.append(Piece(line, f"{word} {self.definitions.with_constants(rest)}".rstrip()))

    def _times(self, line: int, count: str, text: str, depth: int) -> None:
        if (
            _DATA.match(text)
            and not 0 <= (evaluate(count, self.definitions.constants, False) or -1) <= _MOST_REPEATED_DATA
        ):
            self.expanded.append(Piece(line, ".space 4"))
        else:
            self._repeat(line, self.definitions.value(line, count, False), [Piece(line, text)], depth)

    def _directive(self, line: int, word: str, rest: str, stream: Iterator[Piece], depth: int) -> bool:
        if word in _MACROS:
            self._define_macro(word, rest, _body(line, stream, _MACROS))
        elif word in (".irp", ".irpc"):
            self._iterate(line, rest, _body(line, stream, _REPEATS), word == ".irpc", depth + 1)
        elif word in _REPEATS:
            count = self.definitions.value(line, rest, word[0] == ".")
            self._repeat(line, count, _body(line, stream, _REPEATS), depth + 1)
        elif word in (".set", ".equ", ".equiv", ".eqv", ".thumb_set", "%assign"):
            name, _, expression = rest.partition(" " if word == "%assign" else ",")
            self._assign(line, name.strip(), expression.strip())
        elif word in ("%define", "%xdefine", "%idefine"):
            self.definitions.define(line, rest, at_once=word == "%xdefine")
        elif word in ("%undef", ".unreq"):
            self.definitions.forget(rest)
        elif word in (".purgem", "%unmacro"):
            self._macros.pop(rest.lower().partition(" ")[0], None)
        elif word == "%rotate" and (count := int(self._arguments.get("0", 0))):
            step, old = self.definitions.value(line, rest, False), dict(self._arguments)
            self._budget.spend(line, 0, 16 * count)
            self._arguments |= {
                str(index + 1): old[str((index + step) % count + 1)] for index in range(count)
            }
        elif word in (".exitm", "%exitmacro", "%exitrep", ".end"):
            raise _ExitError(word)
        else:
            return False
        return True

    def _repeat(self, line: int, count: int, body: list[Piece], depth: int) -> None:
        count = max(count, 0)
        self._budget.spend(line, count * max(len(body), 1), count * _characters(body), depth)
        try:
            for _ in range(count):
                self._expand(body, depth)
        except _ExitError as leaving:
            if leaving.args[0] != "%exitrep":
                raise

    def _iterate(self, line: int, text: str, body: list[Piece], by_character: bool, depth: int) -> None:
        name, *values = _gnu_arguments(text) or [""]
        for index, value in enumerate("".join(values) if by_character else values or [""]):
            self._budget.spend(line, len(body) + 1, _characters(body), depth)
            known = {name: value, "()": "", "+": str(index)}
            self._expand(
                [Piece(at, self._budget.substituted(at, _GNU_PARAMETER, known, t)) for at, t in body], depth
            )

    def _define_macro(self, word: str, text: str, body: list[Piece]) -> None:
        name, _, rest = text.replace(",", " ", word == ".macro" and "," in text.partition(" ")[0]).partition(
            " "
        )
        if word == ".macro":
            parameters = [parameter.partition("=") for parameter in _gnu_arguments(rest)]
            defaults = {parameter.partition(":")[0]: default for parameter, _, default in parameters}
            self._macros[name.lower()] = _Macro(body, defaults, ":vararg" in rest, True)
        else:
            counts, _, rest = rest.partition(" ")
            least = int((re.findall(r"^\d{1,2}", counts) or ["0"])[0])
            defaults = {
                str(index): value for index, value in enumerate([""] * least + arguments_of(rest)[0], 1)
            }
            self._macros[name.lower()] = _Macro(body, defaults, "+" in counts, False)

    def _call(self, line: int, macro: _Macro, text: str, depth: int) -> None:
        self._budget.spend(
            line, len(macro.body) + 1, _characters(macro.body) + 8 * len(macro.defaults), depth
        )
        self._calls += 1
        given, last = _gnu_arguments(text) if macro.is_gnu else arguments_of(text)[0], len(macro.defaults) - 1
        if macro.takes_rest and len(given) > last >= 0:
            given[last:] = [", ".join(given[last:])]
        values, outer = dict(macro.defaults), self._arguments
        if macro.is_gnu:
            for parameter, argument in zip(macro.defaults, given, strict=False):
                name, sign, value = argument.partition("=")
                values |= (
                    {name: value} if sign and name in values else {parameter: argument or values[parameter]}
                )
            values |= {"()": "", "@": str(self._calls - 1)}
            texts = [self._budget.substituted(line, _GNU_PARAMETER, values, text) for _, text in macro.body]
        else:
            values |= {
                str(index): re.sub(r"^\{(.*)\}$", r"\1", value) for index, value in enumerate(given, 1)
            }
            self._arguments = values | {"0": str(len(values)), "%": f"..@{self._calls}."}
            texts = [text for _, text in macro.body]
        with suppress(_ExitError):
            self._expand([Piece(line, text.strip()) for text in texts], depth)
        self._arguments = outer


def _characters(body: list[Piece]) -> int:
    return sum(len(piece.text) for piece in body)


def _gnu_arguments(text: str) -> list[str]:
    """Commas part them, and so do spaces that are not within an expression."""
    arguments = []
    for argument in arguments_of(text)[0]:
        if re.search(r'["(\[{]', argument):
            arguments.append(argument.strip('"'))
        else:
            arguments += re.sub(r" ?([-+*/=<>|&]+) ?", r"\1", argument).split(" ")
    return arguments


def _body(line: int, stream: Iterator[Piece], openers: tuple[str, ...]) -> list[Piece]:
    body: list[Piece] = []
    depth = 1
    for piece in stream:
        label = _LABEL.match(piece.text)
        word = piece.text[label.end() if label else 0 :].partition(" ")[0].lower()
        depth += (word in openers) - (word in _ENDS[openers])
        if not depth:
            return [*body, Piece(piece.line, label[0].strip())] if label else body
        body.append(piece)
    raise LineError(line, f"this has no {' or '.join(_ENDS[openers][:: len(_ENDS[openers]) // 2])}")
