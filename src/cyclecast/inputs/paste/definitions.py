"""Names that stand for text or numbers: %define, #define, .req, .set and equ."""

import re
from typing import NamedTuple

from cyclecast.inputs.paste.expressions import evaluate
from cyclecast.inputs.paste.statements import MAX_STATEMENT_CHARACTERS, LineError
from cyclecast.isa.assembly import AssemblySyntax

MAX_EXPANDED_STATEMENTS = 200_000
MAX_EXPANDED_CHARACTERS = 16 << 20
MAX_DEPTH = 64

NAME = r"[\w.$?@]+"
_WORD = re.compile(r"(?<![\w.%\\])[^\W\d][\w$]*(?![\w$])|(?<![\w.])\.[\w.$]+")
_DEFINE = re.compile(rf"({NAME})(?:\(([^)]*)\))? ?(.*)")
_BRACKET = re.compile(r'"[^"]*"|[(\[{]|[)\]}]|,')


class Budget:
    """What macros may make, in all."""

    def __init__(self) -> None:
        self._statements, self._characters = MAX_EXPANDED_STATEMENTS, MAX_EXPANDED_CHARACTERS

    def spend(self, line: int, statements: int, characters: int, depth: int = 0) -> None:
        self._statements -= statements
        self._characters -= characters
        if depth > MAX_DEPTH:
            raise LineError(line, f"macros nest more than {MAX_DEPTH} deep, which is the limit")
        if self._statements < 0:
            raise LineError(
                line, f"macros make more than the limit of {MAX_EXPANDED_STATEMENTS:,} statements"
            )
        if self._characters < 0:
            raise LineError(
                line, f"macros make more than the limit of {MAX_EXPANDED_CHARACTERS >> 20} MiB of text"
            )

    def substituted(self, line: int, pattern: re.Pattern[str], values: dict[str, str], text: str) -> str:
        """`text` with each match replaced by the value of its last group, where it has one."""

        def value(match: re.Match[str]) -> str:
            found = values.get(match[match.lastindex or 0], match[0])
            self.spend(line, 0, len(found))
            return found

        return pattern.sub(value, text)


def arguments_of(text: str, start: int = 0) -> tuple[list[str], int]:
    """What commas part, outside brackets, up to the end or a bracket that closes; and where that is."""
    arguments, depth, end = [], 0, len(text)
    for sign in _BRACKET.finditer(text, start):
        depth += (sign[0] in "([{") - (sign[0] in ")]}")
        if depth < 0:
            end = sign.start()
            break
        if sign[0] == "," and not depth:
            arguments.append(text[start : sign.start()].strip())
            start = sign.end()
    last = text[start:end].strip()
    return [*arguments, last] if arguments or last else [], end


class _Text(NamedTuple):
    body: str
    parameters: list[str] | None = None
    is_assigned: bool = False  # by .req, .set or equ, which a macro's arguments do not see


class Definitions:
    def __init__(self, syntax: AssemblySyntax, budget: Budget) -> None:
        self._syntax, self._budget = syntax, budget
        self.constants: dict[str, int] = {}
        self._texts: dict[str, _Text] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.constants or name in self._texts

    def define(self, line: int, text: str, at_once: bool) -> None:
        if not (match := _DEFINE.fullmatch(text)):
            raise LineError(line, "the definition has no name")
        parameters = None if match[2] is None else arguments_of(match[2])[0]
        self._texts[match[1]] = _Text(self.expand(line, match[3]) if at_once else match[3], parameters)

    def assign(self, line: int, name: str, expression: str) -> bool:
        """False if the value depends on where the statement stands."""
        expression = self.expand(line, expression)
        if len(expression) > MAX_STATEMENT_CHARACTERS:
            raise LineError(line, f"the value is over the limit of {MAX_STATEMENT_CHARACTERS:,} characters")
        value = evaluate(expression, self.constants, self._syntax.is_gnu)
        self.forget(name)
        if value is not None:
            self.constants[name] = value
        elif re.search(r"(?<![\w.$])[.$](?![\w.])", expression):
            return False
        else:
            self._texts[name] = _Text(expression, is_assigned=True)
        return True

    def forget(self, name: str) -> None:
        self._texts.pop(name, None)
        self.constants.pop(name, None)

    def value(self, line: int, expression: str, is_gnu: bool) -> int:
        value = evaluate(self.expand(line, expression), self.constants, is_gnu)
        if value is None:
            raise LineError(line, "this needs a constant, and one that is defined above")
        return value

    def with_constants(self, operands: str) -> str:
        def value(word: re.Match[str]) -> str:
            is_constant = word[0] in self.constants and not self._syntax.reserved.fullmatch(word[0].lower())
            return str(self.constants[word[0]]) if is_constant else word[0]

        return _WORD.sub(value, operands) if self.constants else operands

    def expand(self, line: int, text: str, inside: tuple[str, ...] = (), assigned: bool = True) -> str:
        """A name is not expanded again within itself. Without `assigned`, only what was defined is."""
        if not self._texts:
            return text
        parts, at = [], 0
        while word := _WORD.search(text, at):
            parts.append(text[at : word.start()])
            at, found = word.end(), self._texts.get(word[0])
            found = found if found and (assigned or not found.is_assigned) else None
            if not found or word[0] in inside or (found.parameters is not None and text[at : at + 1] != "("):
                parts.append(word[0])
                continue
            body = found.body
            self._budget.spend(line, bool(inside), len(body) + 1, len(inside))
            if found.parameters is not None:
                arguments, end = arguments_of(text, at + 1)
                self._budget.spend(line, 1, end - at)
                expanded = (self.expand(line, argument, (*inside, ""), assigned) for argument in arguments)
                body = self._budget.substituted(
                    line, _WORD, dict(zip(found.parameters, expanded, strict=False)), body
                )
                at = end + 1
            parts.append(self.expand(line, body, (*inside, word[0]), assigned))
        return re.sub(r" ?(?:%\+ |##) ?", "", "".join([*parts, text[at:]]))
