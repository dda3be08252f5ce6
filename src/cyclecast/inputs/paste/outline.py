"""What a paste's statements mean together: where labels lead, what is data, and where functions start."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from operator import attrgetter

from cyclecast.inputs.paste.expressions import evaluate, number
from cyclecast.inputs.paste.names import GNU_TOKEN, TOKEN, with_names_quoted
from cyclecast.inputs.paste.statements import CODE_KINDS, DATA_SECTION, Draft, Kind, Statement
from cyclecast.isa.assembly import AssemblySyntax
from cyclecast.isa.control import BRANCH, CALL, FALL, JUMP, LAST_TO_CONTINUE

HERE = "."
_LOCAL = re.compile(r"[.$@\d]|L(?:[A-Z]{2,}\d|\d|_|tmp|loh|func_)|l(?:tmp\d|_\.)|G_M\d|loc_|M\d+_L\d")
_COMPILERS_LOCAL = re.compile(r"\.L\d+$|\.?LBB\d|\$L[NL]\d")
_DIRECTIONAL = re.compile(r"(\d+)([bf])|@([bf])", re.IGNORECASE)
_SUFFIX = re.compile(r"(?:@plt|\(plt\)| wrt \.\.plt)$", re.IGNORECASE)
_OFFSET = re.compile(r"(.*[\w.$\")]) ?([-+]) ?(\d\w*)")
_NAMES_ADDRESS = re.compile(r"[^#:]|:(?!\w+:)")


class Outline:
    def __init__(self, draft: Draft, syntax: AssemblySyntax) -> None:
        self.draft, self.syntax = draft, syntax
        self.tokens = GNU_TOKEN if syntax.is_gnu else TOKEN
        self._labels: defaultdict[str, list[Statement]] = defaultdict(list)
        self._folded: defaultdict[str, list[Statement]] = defaultdict(list)
        self._uses: defaultdict[Statement, set[int]] = defaultdict(set)  # the kinds of transfer to each label
        self._first_use: dict[Statement, int] = {}
        for statement in draft.statements:
            if statement.kind is Kind.INSTRUCTION and statement.target is None:
                self._parse(statement)
        self._add_colonless_labels()
        self._index()
        self._note_uses()
        self.code = sorted((s for s in draft.statements if s.section >= 0), key=attrgetter("section"))
        self._is_compiled = any(map(_COMPILERS_LOCAL.match, self._labels))
        self._tell_data_from_code()
        self.functions = self._find_functions()

    def label(self, name: str, user: Statement) -> Statement | None:
        """Where a name is defined more than once, as in pastes put together, the nearest is meant."""
        direction = ""
        if name not in self._labels and (match := _DIRECTIONAL.fullmatch(name)):
            name, direction = match[1] or "@@", (match[2] or match[3]).lower()
        labels = self._labels.get(name) or self._folded.get(name.lower())
        if not labels:
            return None
        at = bisect_left(labels, user.number, key=attrgetter("number"))
        near = labels[at if direction == "f" else max(at - 1, 0) : at if direction == "b" else at + 1]
        return min(near, key=lambda s: (s.scope != user.scope, abs(s.number - user.number)), default=None)

    def labels_in(self, statement: Statement) -> list[Statement]:
        """Those that its operands or values name, apart from its target."""
        text = statement.text if statement.kind is not Kind.INSTRUCTION else statement.text.partition(" ")[2]
        found = []
        for token in self.tokens.finditer(text):
            name = token[token.lastgroup or 0]
            if self.is_symbol(token) and (label := self.label(name, statement)):
                found.append(label)
        return found

    def is_symbol(self, token: re.Match[str]) -> bool:
        if token.lastgroup == "number":
            return token[0][-1] in "bfBF" and token[0][:-1] in self._labels
        return token.lastgroup == "quoted" or (
            token.lastgroup == "name" and not self.syntax.reserved.fullmatch(token[0].lower())
        )

    def _parse(self, statement: Statement) -> None:
        text = statement.text
        statement.transfer, at = self.syntax.transfer(text)
        if at is None or not _NAMES_ADDRESS.match(text, at):
            mnemonic, space, operands = text.partition(" ")
            statement.text = mnemonic + space + with_names_quoted(operands)
            return
        name = _SUFFIX.sub("", text[at:])
        if (moved := _OFFSET.fullmatch(name)) and (offset := number(moved[3])) is not None:
            name, statement.offset = moved[1], offset if moved[2] == "+" else -offset
        if statement.transfer == FALL and re.search(r"@|^\(| \+ |^-?\d+$|^0x", name):  # no plain name
            statement.text, statement.offset = text[:at] + with_names_quoted(text[at:]), 0
        else:
            statement.text, statement.target = text[:at], HERE if name == "$" else name.strip('"|')

    def _add_colonless_labels(self) -> None:
        """NASM and Arm's own assembler need no colon, so a word that is branched to may be a label."""
        statements = self.draft.statements
        wanted = {s.target for s in statements if s.target and s.transfer in (BRANCH, JUMP)}
        wanted -= {s.text for s in statements if s.kind is Kind.LABEL}
        if not wanted:
            return
        leading = Counter(s.text.partition(" ")[0] for s in statements if s.kind is Kind.INSTRUCTION)
        self.draft.statements = []
        for statement in statements:
            word, _, rest = statement.text.partition(" ")
            is_label = statement.kind is Kind.INSTRUCTION and word in wanted and leading[word] == 1
            if is_label and statement.target is None and re.match(r"$|[A-Za-z.]+(?: |$)(?!ptr|PTR)", rest):
                self.draft.statements.append(
                    Statement(statement.line, Kind.LABEL, word, section=statement.section)
                )
                if not rest:
                    continue
                statement.text = rest
                self._parse(statement)
            self.draft.statements.append(statement)

    def _index(self) -> None:
        scope, owner = 0, ""
        for index, statement in enumerate(self.draft.statements):
            if statement.kind is Kind.LABEL:
                name = statement.text
                if not _LOCAL.match(name):
                    scope, owner = scope + 1, name
                elif not self.syntax.is_gnu and name[0] == ".":
                    self._labels[owner + name].append(statement)  # NASM's full name for a local label
                self._labels[name].append(statement)
                self._folded[name.lower()].append(statement)
            statement.number, statement.scope = index, scope

    def _note_uses(self) -> None:
        for statement in self.draft.statements:
            if statement.target and (label := self.label(statement.target, statement)):
                self._uses[label].add(statement.transfer)
                if statement.transfer == BRANCH:
                    self._first_use.setdefault(label, statement.number)
            elif statement.kind is Kind.DATA or (statement.kind is Kind.INSTRUCTION and not statement.code):
                for label in self.labels_in(statement):
                    self._uses[label].add(FALL)

    def _tell_data_from_code(self) -> None:
        """Constants among the code are instructions if control runs into them, or a branch goes to them."""
        is_reached, labels = True, []
        for statement in self.code:
            kind = statement.kind
            if kind is Kind.LABEL:
                labels.append(statement)
            elif kind is Kind.DATA and statement.address is None:
                uses = set().union(*(self._uses.get(label, ()) for label in labels))
                is_unit = statement.size in (1, self.syntax.alignment)
                if uses - {FALL} or (is_unit and not uses and self._is_declared_code(labels)):
                    is_reached = True
                elif uses or (labels and (self._is_compiled or not is_unit)):
                    is_reached = False
                values = (evaluate(item, self.draft.constants, True) for item in statement.text.split(","))
                is_reached = is_reached and None not in values
                statement.kind = Kind.ENCODED if is_reached else kind
            elif kind in CODE_KINDS:
                is_reached = statement.transfer <= LAST_TO_CONTINUE
            elif kind in (Kind.FILLER, Kind.POOL) and (labels or not statement.size):
                is_reached = False
            if kind not in (Kind.LABEL, Kind.ALIGN, Kind.BEGIN, Kind.END):
                if (
                    statement.kind not in CODE_KINDS
                    and not self.syntax.has_pools
                    and statement.address is None
                ):
                    for moved in (*labels, statement) if not is_reached else (statement,):
                        moved.section = DATA_SECTION
                labels = []
        self.code = [statement for statement in self.code if statement.section >= 0]

    def _is_declared_code(self, labels: list[Statement]) -> bool:
        return any(label.text in self.draft.functions for label in labels)

    def _find_functions(self) -> dict[Statement, str | None]:
        """The first instruction of each, and its name if it has one."""
        functions: dict[Statement, str | None] = {}
        labels: list[Statement] = []
        runs_on, section = False, None
        for statement in self.code:
            if statement.kind is Kind.LABEL:
                labels.append(statement)
            elif statement.kind in CODE_KINDS:
                is_first = statement.section != section
                names = (
                    s.text for s in reversed(labels) if self._starts_function(s, runs_on and not is_first)
                )
                if (name := next(names, None)) or is_first:
                    functions[statement] = name
                if not statement.text.lower().startswith(("nop", "data16", "cs nop", "xchg %ax", "xchg ax")):
                    runs_on = statement.transfer < CALL
                labels, section = [], statement.section
            elif statement.kind in (Kind.DATA, Kind.FILLER) and labels:
                labels, runs_on = [], False
        return functions

    def _starts_function(self, label: Statement, is_run_into: bool) -> bool:
        name, uses = label.text, self._uses.get(label, set())
        if name in self.draft.functions:
            return True
        if _LOCAL.match(name):
            return False
        if CALL in uses or "(" in name or ".cold" in name or (self._is_compiled and not is_run_into):
            return True
        if label.address is not None:  # a listing's heading, which may be for a label in hand-written code
            is_ahead = self._first_use.get(label, label.number) < label.number
            return not (is_ahead or (is_run_into and uses & {BRANCH, JUMP}))
        return not is_run_into and not uses
