"""The text of GNU C's `asm` statements, with registers in the place of their operands."""

import re
from collections.abc import Iterator

from cyclecast.inputs.paste.statements import LineError
from cyclecast.isa import AARCH64, THUMB, X86_64
from cyclecast.isa.evidence import signs_in

_TOKEN = re.compile(r'"((?:[^"\\\n]|\\.)*+)"|//.*|/\*[\s\S]*?(?:\*/|\Z)|\[\s*(\w+)\s*\]|\w+|\S')
_ESCAPE = re.compile(r"%[%={|}]|\\.|%([a-zA-Z]?)(?:\[(\w+)\]|(\d{1,2})(?!\d))")
_SPELLED = {"%=": "", "\\n": "; ", "\\t": " "}

_X86_NAMED = {"a": "ax", "b": "bx", "c": "cx", "d": "dx", "S": "si", "D": "di"}
_X86_SUFFIXED = re.compile(
    r"(?:mov|lea|add|adc|sub|sbb|and|x?or|cmp|test|inc|dec|neg|not|i?mul|i?div|s[ah][lr]|ro[lr]|xchg|xadd|cmpxchg"
    r"|bswap|bs[fr]|bt[crs]?|(?:pop|[lt]z)cnt)([bwlq])|mov[sz]([bwl])([wlq])"
)
_VECTORS = {X86_64: "xv", AARCH64: "wxy", THUMB: "wtx"}


class _Statement:
    def __init__(self) -> None:
        self.strings: list[tuple[int, str]] = []  # each with the index of its line
        self.operands: list[tuple[str, str]] = []  # the name and the constraint
        self.clobbers = ""


def out_of_strings(lines: list[str], expected: str | None) -> tuple[list[str], list[str]]:
    """The lines of assembly, each where its string was, and what was assumed."""
    statements = list(_statements("\n".join(lines)))
    isa = _isa([part for s in statements for _, text in s.strings for part in text.split("\\n")], expected)
    assembly, assumed = [""] * len(lines), dict[str, None]()
    for statement in statements:
        filler, index = _Filler(statement, isa), None
        for at, text in statement.strings:
            index = at if index is None else index
            assembly[index] += filler.filled(text, assembly[index], at + 1)
            if re.search(r"(?:\\n|;)(?:\\t|\s)*$", text):  # otherwise C joins it to the next
                index = None
        assumed |= filler.assumed
    return assembly, [f"operands taken as {', '.join(assumed)}"] if assumed else []


def _statements(text: str) -> Iterator[_Statement]:
    """Template, outputs, inputs and clobbers have colons between them."""
    statement, part, depth, name, line, counted = _Statement(), 0, 0, "", 0, 0
    for token in _TOKEN.finditer(text):
        line, counted = line + text.count("\n", counted, token.start()), token.start()
        if token[0] in ("asm", "__asm", "__asm__"):
            yield statement
            statement, part, depth = _Statement(), 0, -1
        elif token[0] in "()":
            depth += 1 if token[0] == "(" else -1
        elif depth > 0:
            continue
        elif token[0] == ":":
            part += 1
        elif token[2]:
            name = token[2]
        elif token[1] is not None and part == 0:
            statement.strings.append((line, token[1]))
        elif token[1] is not None and part < 3:
            statement.operands.append((name, token[1]))
            name = ""
        elif token[1]:
            statement.clobbers += f" {token[1]}"
    yield statement


def _isa(texts: list[str], expected: str | None) -> str:
    """Operands hide the registers that usually tell."""
    bare = [_ESCAPE.sub(lambda escape: "%" if escape[0] == "%%" else " ", text).strip() for text in texts]
    whole = "\n".join(texts)
    if signs := signs_in(bare):
        return signs.most_common(1)[0][0]
    if expected:
        return expected if expected in _VECTORS else THUMB
    if re.search(r"\$-?\w|\(%", whole):
        return X86_64
    if re.search(r"%[wxsdq][\[\d]|[\]\d]\.\d+[bhsd]\b", whole):
        return AARCH64
    return THUMB if re.search(r"#-?\d|\[%|\bb(?:ne|eq)\b", whole) else X86_64


class _Filler:
    """Gives each operand a register that nothing else in the statement uses."""

    def __init__(self, statement: _Statement, isa: str) -> None:
        self._operands, self._isa = statement.operands, isa
        written = " ".join(text for _, text in statement.strings)
        used = {
            int(n) for n in re.findall(r"(?<![%\w])(?:%%)?[a-z]{1,3}(\d\d?)", written + statement.clobbers)
        }
        general = {X86_64: range(8, 16), AARCH64: range(29), THUMB: range(13)}[isa]
        self._free = {
            False: [str(n) for n in general if n not in used],
            True: [str(n) for n in range(16) if n not in used],
        }
        if isa == X86_64:
            fixed = [_X86_NAMED.get(constraint.strip("=+&%"), "") for _, constraint in self._operands]
            taken = " ".join([*re.findall(r"%%(\w+)", written), statement.clobbers, *fixed])
            self._free[False] += [
                name for name in _X86_NAMED.values() if not re.search(f"{name}|{name[0]}[lh]", taken)
            ]
        self._given: dict[int | str, str] = {}
        self.assumed: dict[str, None] = {}

    def filled(self, text: str, before: str, line: int) -> str:
        def spelled(escape: re.Match[str]) -> str:
            if escape.lastindex is None:
                return _SPELLED.get(escape[0], escape[0][1])
            instruction = re.split(r"\\n|[;:]", before + text[: escape.start()])[-1].replace("\\t", " ")
            operand = self._operand(
                escape[2] or int(escape[3]), escape[1], instruction, text[escape.end() :], line
            )
            self.assumed[f"{operand.lstrip('%')} for {escape[0]}"] = None
            return operand

        return _ESCAPE.sub(spelled, text)

    def _operand(self, key: int | str, modifier: str, before: str, after: str, line: int) -> str:
        names = [name for name, _ in self._operands]
        key = names.index(key) if isinstance(key, str) and key in names else key
        if modifier == "l":  # a label of `asm goto`
            return f"label_{key}"
        constraint = self._constraint(key)
        if constraint.isdecimal():
            key = int(constraint)
            constraint = self._constraint(key)
        is_vector = constraint[0] in _VECTORS[self._isa]
        is_general = is_vector or bool(set(constraint) & set("rglqR"))
        register = _X86_NAMED.get(constraint[0]) if self._isa == X86_64 else None
        if not (is_general or register or constraint[0] in "moQU"):
            return "1" if modifier in ("c", "P") else "$1" if self._isa == X86_64 else "#1"
        if not register and key not in self._given:
            if not self._free[is_vector]:
                raise LineError(line, "there are too few registers for this statement's operands")
            self._given[key] = self._free[is_vector].pop(0)
        name = self._register(register or self._given[key], is_vector, modifier, before, after)
        if is_general or register:
            return name
        base = self._register(self._given[key], False, "q" if self._isa == X86_64 else "", "", "")
        return f"({base})" if self._isa == X86_64 else f"[{base}]"

    def _constraint(self, key: int | str) -> str:
        is_listed = isinstance(key, int) and key < len(self._operands)
        return (self._operands[int(key)][1].strip("=+&%") if is_listed else "") or "r"

    def _register(self, name: str, is_vector: bool, modifier: str, before: str, after: str) -> str:
        if self._isa == AARCH64:
            return (modifier or ("v" if is_vector else "x")) + name
        if self._isa == THUMB:
            return ({"P": "d", "q": "q"}.get(modifier, "s") if is_vector else "r") + name
        if is_vector:
            return f"%{ {'t': 'y', 'g': 'z'}.get(modifier, 'x') }mm{name}"
        size = modifier.replace("k", "l") if modifier in ("b", "w", "k", "q") else _x86_size(before, after)
        if name.isdecimal():
            return f"%r{name}{size.replace('l', 'd').replace('q', '')}"
        low = name[0] + "l" if name[1] == "x" else name + "l"
        return "%" + {"b": low, "w": name, "l": f"e{name}", "q": f"r{name}"}[size]


def _x86_size(before: str, after: str) -> str:
    """The variable's type is not at hand, so the mnemonic's suffix gives the width."""
    mnemonic = next((word for word in before.split() if word != "lock"), "")
    is_last = not after.lstrip().startswith(",")
    if before.count("(") > before.count(")"):
        return "q"
    if mnemonic.startswith("set") or (re.match("s[ah][lr][bwlq]?$|ro[lr][bwlq]?$", mnemonic) and not is_last):
        return "b"
    suffixed = _X86_SUFFIXED.fullmatch(mnemonic)
    return (suffixed[1] or suffixed[3 if is_last else 2]) if suffixed else "q"
