"""Taking apart the lines of disassemblers, debuggers and profilers: address, bytes and text."""

import re
from dataclasses import dataclass, field
from itertools import islice

from cyclecast.inputs.paste.clutter import DRAWING
from cyclecast.inputs.paste.pieces import marker_in
from cyclecast.inputs.paste.statements import Kind, LineError, Statement
from cyclecast.isa.assembly import AssemblySyntax
from cyclecast.isa.control import FALL
from cyclecast.isa.evidence import signs_in

_PERCENTS = re.compile(r" *+(?:\d+[.,]\d\d%? *+)++(?:[:│|]|(?= |$)|(?<= ))| *+(?:Percent *)?[:│]")
_IS_PERF = re.compile(r" *+(?:\d+[.,]\d\d%? *+)++[:│|]| *Percent\b| *│")
ARROWS = r"[\s/\\|+>=*,`'-]*+"  # the current instruction, or the jumps that objdump and radare2 draw
_ADDRESS = re.compile(
    rf"(?:[ │|]*[BbHh][+-](?=[>\s]))?{ARROWS}(?:\.?\w*text:|\S+\[(?=0x))?"
    rf"(?:0x)?(?P<address>[0-9a-f]{{8}}`[0-9a-f]{{8}}|[0-9a-f]{{1,16}})\]?"
    rf"(?: <(?P<place>.*?)>(?=:|\s+[0-9a-z.(]))?(?P<colon>:)?(?=\s)"
    rf"{ARROWS}(?:(?<=[-/\\|])X\s++)?(?P<rest>.*)",
    re.IGNORECASE,
)
BYTES = re.compile(
    r"(?!(?:fadd|fabd)\s+\S*[,(]|fadd\s+\w+ ptr|dc\s+[a-z]+,)"
    r"((?:[0-9a-f]{2} )*+[0-9a-f]{2}|(?:[0-9a-f]{2} )*[0-9a-f]{2}|[0-9a-f]{4} [0-9a-f]{4}"
    r"|0x(?:[0-9a-f]{2}){1,2}(?: 0x(?:[0-9a-f]{2}){1,2})+"
    r"|(?:0x)?(?:[0-9a-f]{2}){2,15})(?:\s++|$)",
    re.IGNORECASE,
)
_HEADING = re.compile(
    r"\s*+(?:\d+ +(?=[0-9a-f]{8,} <))?(?:(?P<address>[0-9a-f]+) )?"
    r"<(?P<objdump>.+)>(?: \(File Offset: \w+\))?:"
    r"|Dump of assembler code for function (?P<gdb>.+):"
    r"|[^\s`\"]+`(?P<lldb>.+):|\s*+(?P<masm>\S.*?)(?<!\s)\s++(?:PROC|proc near)\b.*"
)
_PLAIN_HEADING = re.compile(r"(?:\w+!)?([^\s/;#].*?)(?: \[\S+ @ \d+\])?:\s*(?:[;#].*)?")
_RELOCATION = re.compile(
    r"\s(?:[0-9a-f]+: +)?(?:R_[A-Z0-9_]+|(?:X86_64|ARM64)_RELOC_\w+|IMAGE_REL_\w+)\s+(.+)"
)
_FORMAT = re.compile(r".*:\s+file format (.+)")
_ANNOTATED = re.compile(r"\s+[a-z][\w.]*\s[^#;@/<]*\b[0-9a-f]+ <.+>$")
MNEMONIC = re.compile(r"(?:[a-z{][\w.{},]*|\.\w[\w.]*|\(bad\)|<unknown>)(?:\s|$)", re.IGNORECASE)
_C_SOURCE = re.compile(
    r"(?:if|for|while|do|else|return|switch|case|static|void|char|long|unsigned|float|double|const|let|fn|pub)\b"
    r"|int [a-z_*]|.*(?:[;{]$| [-+*/|&^<>!=]?= )"
)
_STARTS_WITH_BYTES = re.compile(r"\s*[0-9a-f]{2}(?: [0-9a-f]{2}\b|$)", re.IGNORECASE)
_LISTED = re.compile(  # an address and an instruction, whatever comes before them
    r"[^;#/\"]*?\b(?:0x[0-9a-f]{6,16}|[0-9a-f]{6,16}(?=:))(?: <\S*>)?:?\s+"
    r"(?:[^\w@;#/] )?([a-z][\w.]+\s+[^\s=].*)"
)
_DOUBT = re.compile(r"<(?:illegal|UNDEFINED|UNPREDICTABLE)")
_DUMPED = re.compile(r"((?:(?:[0-9a-f]{2}){1,4} ){1,16})\s++(.{1,16})")
_SAMPLE = 5000
DATA_BYTES = {".byte": 1, ".short": 2, ".hword": 2, ".word": 4, ".long": 4, ".quad": 8, ".xword": 8}
DATA_BYTES |= {"dcb": 1, "dcw": 2, "dcd": 4, "dcq": 8, "dc8": 1, "dc16": 2, "dc32": 4, "dc64": 8}


@dataclass(slots=True)
class Row:
    line: int
    address: int | None
    groups: list[str]  # of hex digits, as they are shown
    text: str
    relocation: str | None = None  # the symbol, and perhaps an addend
    code: bytes = b""  # the groups in memory order, once that is settled
    isa: str | None = None


@dataclass(slots=True)
class Stretch:
    """The rows under one heading."""

    name: str | None
    section: tuple[int, str]  # the line that names its file, and its own name
    rows: list[Row] = field(default_factory=list)
    marks: list[tuple[int, Statement]] = field(default_factory=list)  # labels and markers, by the row after


def is_listing(lines: list[str]) -> bool:
    written = list(islice((line for line in lines if line and line[0] != ";"), _SAMPLE))
    addressed = 0
    for line in written:
        line = line[:1000]
        heading = _HEADING.fullmatch(line)
        if heading and (heading["address"] or heading["gdb"] or re.fullmatch(r"<[\w.]+>:", line)):
            return True
        if _IS_PERF.match(line) or _ANNOTATED.match(line):
            return True
        if (row := _ADDRESS.match(line)) and _is_addressed(row):
            code = BYTES.match(row["rest"])
            if MNEMONIC.match(row["rest"], code.end() if code else 0):
                if code or row["place"] or len(row["address"]) >= 6:
                    return True
                addressed += 1
    has_local_labels = any(re.search(r"\s\d+[bf]$", line) for line in written)
    return addressed > max(1, 0.6 * len(written)) and not has_local_labels


def read_rows(lines: list[str], syntax: AssemblySyntax, has_addresses: bool) -> list[Stretch]:
    is_perf = any(map(_IS_PERF.match, lines))
    sampled = [is_perf and bool(re.match(r" *\d+[.,]\d\d", line)) for line in lines]
    if is_perf:
        lines = [line[match.end() :] if (match := _PERCENTS.match(line)) else line for line in lines]
        lines = [line if line.isascii() else DRAWING.sub(" ", line) for line in lines]
    reader = _RowReader(lines, syntax, is_perf, has_addresses)
    for number, line in enumerate(lines, 1):
        if line.strip():
            reader.read(number, line, sampled[number - 1])
    reader.refuse_added()
    return [stretch for stretch in reader.stretches if stretch.rows]


class _RowReader:
    def __init__(self, lines: list[str], syntax: AssemblySyntax, is_perf: bool, has_addresses: bool) -> None:
        self._syntax = syntax
        self._section = 0, ""
        self._skipped: list[tuple[int, str]] = []
        self.stretches = [Stretch(None, self._section)]
        self._comment = re.compile(rf"\s(?:;|//|{syntax.comment.replace('|@|', '|@ |')}).*")
        rows = [row for line in lines if (row := _ADDRESS.match(line)) and _is_addressed(row)]
        plain = [row for row in rows if row["colon"] or len(row["address"]) > 4]
        is_bare = 2 * sum(bool(_STARTS_WITH_BYTES.match(row[0])) for row in rows) > len(rows)
        rows = plain or [row for row in rows if not (is_perf or is_bare or _only_bytes(row[0]))]
        is_unaddressed = any(re.fullmatch(r"<.+>:", line) for line in lines)  # objdump --no-addresses
        is_unaddressed &= not any(re.fullmatch(r"[0-9a-f]+ <.+>:", line) for line in lines)
        if is_unaddressed or not has_addresses:
            rows = []
        self._needs_colon = is_perf or 2 * sum(bool(row["colon"]) for row in rows) > len(rows)
        # perf's own view has addresses only where jumps go.
        is_sparse = is_perf and any(
            re.match(r"\s+(?:retq?|(?:mov|add|cmp|ldr)\w*\s+[^=]*,[^;]*)$", line) for line in lines
        )
        self._needs_address = bool(rows) and not is_sparse
        self._has_addresses = bool(rows) or is_perf
        texts = [row["rest"] for row in rows] or [
            line.strip() for line in lines if line and line[-1] != ":" and line[0] not in ";#"
        ]
        self._has_bytes = 2 * sum(bool(BYTES.match(text)) for text in texts) > len(texts)
        self._has_plain_headings = not is_perf and not any(
            (heading := _HEADING.fullmatch(line)) and not heading["masm"] for line in lines
        )

    def read(self, number: int, line: str, is_sampled: bool) -> None:
        stretch = self.stretches[-1]
        if relocation := _RELOCATION.search(line):
            line = line[: relocation.start()]
        if (known := _FORMAT.fullmatch(line)) and not re.search(
            "x86-64|arm|aarch64", known[1], re.IGNORECASE
        ):
            raise LineError(number, "cyclecast reads code for x86-64, AArch64 and 32-bit Arm")
        if marker := marker_in(line):
            stretch.marks.append(
                (len(stretch.rows), Statement(number, Kind.BEGIN if marker[0] else Kind.END, marker[1]))
            )
        elif heading := _HEADING.fullmatch(line):
            self._start(heading[str(heading.lastgroup)])
        elif line.startswith("Disassembly of") or known:
            self._section = (number, "") if known else (self._section[0], line.rpartition(" ")[2][:-1])
            self._start(None)
        else:
            self._row(number, line, is_sampled)
        if relocation and stretch.rows:
            stretch.rows[-1].relocation = relocation[1]

    def _start(self, name: str | None) -> None:
        if re.match(r"\$[adtx]\b", name or ""):  # Arm's mapping symbols
            return
        last, started = self.stretches[-1], Stretch(name, self._section)
        if not last.rows:  # what stands above this heading belongs to the same instruction
            started.marks = last.marks
            if last.name and not self._has_addresses:
                started.marks.append((0, Statement(0, Kind.LABEL, last.name)))
        self.stretches.append(started)

    def _row(self, number: int, line: str, is_sampled: bool) -> None:
        address, rest, rows = None, line.strip(), self.stretches[-1].rows
        row = _ADDRESS.match(line) if self._has_addresses else None
        has_colon = bool(row and row["colon"])
        is_wrapped = (
            row
            and not row["colon"]
            and len(row["address"]) == 2
            and BYTES.match(rest)
            and (self._has_bytes or _only_bytes(rest))
        )
        if (
            row
            and not is_wrapped
            and (row["colon"] or not self._needs_colon or (row["place"] and self._needs_address))
        ):
            address, rest = int(row["address"].replace("`", ""), 16), row["rest"]
            name = re.sub(r"\+\w+$", "", row["place"] or "")
            if name and name != self.stretches[-1].name:
                self._start(name)
                rows = self.stretches[-1].rows
        if _is_dumped(rest) or rest.endswith(" is out of bounds."):
            return
        if not self._has_bytes:
            rest = re.sub(
                r"^(?:[0-9a-f]{2}\s++)++(?=\.)", "", rest
            )  # llvm-objdump shows those of data anyway
        code = BYTES.match(rest.removeprefix("-")) if self._has_bytes or _only_bytes(rest) else None
        groups = code[1].lower().replace("0x", "").split() if code else []
        text = " ".join(
            self._comment.sub("", " " + rest.removeprefix("-")[code.end() if code else 0 :]).split()
        )
        if code and (doubt := _DOUBT.search(rest)):  # which may be in the comment
            text += f" {doubt[0]}"
        if code and not self._has_bytes:
            return
        if (
            code
            and rows
            and (not text or (address is None and not rows[-1].text))
            and self._continues(rows[-1], address, has_colon)
        ):
            rows[-1].groups += groups
            rows[-1].text += text
        elif code and (address is not None or not self._needs_address):
            rows.append(Row(number, address, groups, text))
        elif not code and (heading := _PLAIN_HEADING.fullmatch(line if address is None else rest)):
            if self._has_plain_headings and not re.search(
                r"\.(?:[ch]|cc|cpp|rs|o|obj)$|\(\)$| of |^\(", heading[1]
            ):
                self._start(heading[1].strip('"'))
        elif not self._has_bytes and self._is_instruction(text, address is not None, is_sampled):
            rows.append(Row(number, address, [], text))
        elif address and rows and address == _end(rows[-1]) and _is_code(text, has_colon):
            raise LineError(number, "the next instruction should be here, with its bytes as the others have")
        elif (listed := _LISTED.match(line[:300])) and self._is_plain_instruction(listed[1]):
            raise LineError(number, "this instruction's columns are not those of the other lines")
        elif rows and text:
            self._skipped.append((number, text))

    def _is_plain_instruction(self, text: str) -> bool:
        return bool(signs_in([text])) or self._syntax.transfer(" ".join(text.split())).kind != FALL

    def refuse_added(self) -> None:
        """A few instructions with no address, and no other source among the rows, were put there by hand."""
        rows = sum(len(stretch.rows) for stretch in self.stretches)
        if 0 < 2 * len(self._skipped) < rows and all(
            MNEMONIC.match(text) and _is_code(text, False) and not _C_SOURCE.match(text)
            for _, text in self._skipped
        ):
            raise LineError(
                self._skipped[0][0], "this instruction lacks the address or bytes that the others have"
            )

    def _continues(self, last: Row, address: int | None, has_colon: bool) -> bool:
        """Whether bytes without text are the rest of a long instruction."""
        if self._syntax.alignment > 1 and last.text:  # no Arm instruction is that long
            return False
        if address is None or last.address is None:
            return not self._needs_colon or not self._needs_address
        return has_colon and address == _end(last) and bool(last.text)  # MSVC has the text below, not above

    def _is_instruction(self, text: str, has_address: bool, is_sampled: bool) -> bool:
        if not MNEMONIC.match(text) or (self._needs_address and not has_address):
            return False
        if has_address or is_sampled or text.startswith((".word ", ".short ", ".byte ")):
            return True
        if _C_SOURCE.match(text) or text.startswith(("Samples", "Percent", "Event")):
            return False
        is_bare = (
            re.fullmatch(r"[a-z]\w+(?: [$#]?-?\w+| \w+ \w+)?", text) and "_" not in text and text.islower()
        )
        return bool(is_bare or self._is_plain_instruction(text) or "," in text)


def _is_dumped(rest: str) -> bool:
    """objdump shows a data object among the code as bytes or words, and then as characters."""
    if not (dumped := _DUMPED.fullmatch(rest)):
        return rest.replace(" ", "") == "20" * 16  # whose characters are all spaces
    data = b"".join(bytes.fromhex(group)[::-1] for group in dumped[1].split())
    return "".join(chr(byte) if 32 <= byte < 127 else "." for byte in data).strip() == dumped[2]


def _is_code(text: str, follows_colon: bool) -> bool:
    """IDA also puts an address before its remarks, with no colon."""
    is_instruction = MNEMONIC.match(text) and (follows_colon or ("," in text and signs_in([text])))
    return bool(is_instruction or re.match(r"[a-fA-F]*\d", text))


def _end(row: Row) -> int:
    return (row.address or 0) + sum(map(len, row.groups)) // 2


def _is_addressed(row: re.Match[str]) -> bool:
    """Letters alone may be a label or a mnemonic, unless bytes follow."""
    return bool(re.search(r"\d", row["address"]) or (row["colon"] and re.match(r"[a-f]*\d", row["rest"])))


def _only_bytes(text: str) -> bool:
    return bool(re.fullmatch(r"\s*+(?:[0-9a-f]{2} )*[0-9a-f]{2}", text, re.IGNORECASE))
