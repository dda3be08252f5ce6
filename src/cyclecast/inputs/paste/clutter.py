"""Removing the frames, arrows and remarks that tools put around and among a listing's columns."""

import re

DRAWING = re.compile(r"[←-⇿─-◿✔✘]")
_STARTS_WITH_0X = re.compile(r"(?:\s*+\d+[.,]\d+%)*+\W*+(?:[BbHh][+-]\W*+)?0x")
_AROUND_0X = re.compile(
    r"^(?:\s*+\d+[.,]\d+%)++"  # JMH's shares
    r"|^[^\w;#<]*+<(?= *+0x)"  # where one of radare2's jumps starts
    r"|(?<=[0-9a-fA-F])'(?=[0-9a-fA-F]{4})"  # IAR parts its digits
    r"|(?<= [0-9a-f]{8}) {4}.{4} {3}(?= [A-Z])|(?<= [0-9a-f]{4}) {8}.. {5}(?= [A-Z])"  # fromelf's characters
    r"|(?<=\S) {3,}+(?:[A-Z]\w*|\[\S+\])(?:, \[\S+\])? (?:=>|<=) .*"  # the values that pwndbg foresees
    r"|\|$"
)
_BARE_PLACE = re.compile(r"^(\W*+0x[0-9a-f]++) ++([\w.@:]++\+\d+)(?= +[a-z])")  # gdb-dashboard's
_NAMED_TARGET = re.compile(  # pwndbg's
    r"(?P<before>\W*+0x(?P<address>[0-9a-f]{1,16}) <(?P<name>[^+>]++)(?:\+(?P<at>\d{1,9}))?> ++\S++ ++)"
    r"(?P=name)(?:\+(?P<to>\d{1,9}))? ++(?P<after><.*>)",
    re.ASCII,
)
_BARS = re.compile(r"([0-9A-F]{8,16})(?: <[^>]*+>)? ++\| ([0-9A-F: ]++)\| ([^|]*+).*")  # x64dbg's
_IARS_ROW = re.compile(r" *+\\ ++(?:0x)?[0-9A-F']++ ++0x[0-9A-F.]{4}")
_IARS_BYTES = re.compile(r"(?<=[0-9A-F] ) *+(?:0x[0-9A-F.']{4,9} ++)++(?=[A-Z])")


def uncluttered(lines: list[str]) -> list[str]:
    if any(map(_IARS_ROW.match, lines)):
        return _from_iars_list(lines)
    if any(map(_STARTS_WITH_0X.match, lines)):  # so a bar is not perf's
        return [_from_debugger(line if line.isascii() else DRAWING.sub(" ", line).rstrip()) for line in lines]
    return [
        f"{row[1]}: {re.sub('[: ]', '', row[2])}  {row[3]}" if (row := _BARS.fullmatch(line)) else line
        for line in lines
    ]


def _from_debugger(line: str) -> str:
    if not _STARTS_WITH_0X.match(line):
        return line
    line = _BARE_PLACE.sub(r"\1 <\2>", _AROUND_0X.sub("", line))
    if branch := _NAMED_TARGET.fullmatch(line):
        target = int(branch["address"], 16) - int(branch["at"] or 0) + int(branch["to"] or 0)
        return f"{branch['before']}{target:#x} {branch['after']}"
    return line


def _from_iars_list(lines: list[str]) -> list[str]:
    """Code follows a backslash. If any bytes are dots, left to the linker, only the text is used."""
    code = [
        line.strip()[1:].removesuffix(" (+1)") if line.lstrip().startswith("\\") else "" for line in lines
    ]
    code = [re.sub(r"^ *(?:0x)?([0-9A-F]{1,8}) ", lambda at: f"{at[1]:0>8} ", line).strip() for line in code]
    code = [_AROUND_0X.sub("", line) for line in code]
    return [_IARS_BYTES.sub("", line) for line in code] if any("0x...." in line for line in code) else code
