"""Finding the symbols among operands, even demangled ones with spaces, commas and brackets in them."""

import re

_MODIFIER = r"(?i:plt|got\w*|d?tpoff|ntpoff|tls\w+|tlvp\w*|page(?:off)?|secrel32|imgrel|size)\b"
_TAIL = rf"[\w.$?]*+(?:@(?!{_MODIFIER})[\w.$?@]*+)?"
_OTHERS = rf"(?P<fixed>%\w+|@{_MODIFIER}|(?<![\w\]]):\w+:|\{{[^{{}}]*+\}}|/[zmZM]\b)|(?P<number>\d[\w.]*+)"
_QUOTED = r'"(?P<quoted>[^"]*)"'
# Without GNU's `$` for an immediate, names may start with it.
GNU_TOKEN = re.compile(rf"{_QUOTED}|{_OTHERS}|(?P<name>(?:[^\W\d]|[.?]){_TAIL})")
TOKEN = re.compile(rf"{_QUOTED}|{_OTHERS}|(?P<name>(?:[^\W\d]|[.?$@]){_TAIL})")

_DEMANGLED = re.compile(r"::|\w<[\w(]|\w\((?![%,]|\d\))| for |`")
_PART = re.compile(
    r'"[^"]*"|operator ?(?:\(\)|\[\]|new\[\]|delete\[\]|[-+*/%^&|~!=<>,]{1,3})'
    r"|\[(?:abi:|clone )[^\[\]]*\]|`[^`']*'|->"
    r"|\((?=[%,])|."
)
_BEFORE = re.compile(r"[ $#=*]*(?:(?:\w+ ptr|offset) ?)?(?:flat:|[c-gs]s:(?!:)|:\w+:)?", re.IGNORECASE)


def with_names_quoted(operands: str) -> str:
    if "|" in operands:
        operands = re.sub(r"(?<![\w)])\|([^| ]+)\|", r'"\1"', operands)  # Arm's own assembler's quotes
    if not _DEMANGLED.search(operands):
        return operands
    atoms, start, depth = [], 0, 0
    for part in _PART.finditer(operands):
        sign = part[0]
        is_register = sign == "(" and operands[part.end() : part.end() + 1] in ("%", ",")
        if not depth and (is_register or sign in (",", "[", "]", "+", "-", "@")):
            atoms += [_quoted(operands[start : part.start()]), sign]
            start = part.end()
        elif sign in ("(", "<", "{"):
            depth += 1
        elif sign in (")", ">", "}"):
            depth = max(depth - 1, 0)
    return "".join([*atoms, _quoted(operands[start:])])


def _quoted(atom: str) -> str:
    before = _BEFORE.match(atom)
    assert before is not None
    name = atom[before.end() :].strip()
    return f'{before[0]}"{name}"' if _DEMANGLED.search(name) and '"' not in name and name[0] != "%" else atom
