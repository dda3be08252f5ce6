"""A disassembly as statements, with labels where its branches go."""

import re
from itertools import pairwise

from cyclecast.inputs.paste.expressions import number
from cyclecast.inputs.paste.listing_rows import DATA_BYTES, Row, Stretch
from cyclecast.inputs.paste.outline import HERE
from cyclecast.inputs.paste.statements import Draft, Kind, LineError, Statement
from cyclecast.isa.assembly import AssemblySyntax
from cyclecast.isa.control import CALL, FALL

UNKNOWN = "(not linked)"  # the callee in an object file, where the listing shows no relocations
_TARGET = re.compile(
    r"#?(?:0x)?(?P<address>[0-9a-f]{1,20})h?(?: <(?P<name>.*)>)?"
    r"|(?P<before>.*) \((?:0x)?(?P<after>[0-9a-f][0-9a-f`]{0,19})h?\)|<(?P<only>.*)>",
    re.IGNORECASE,
)
_PLACE = re.compile(r"(.*?)(?:\+(\w+))?")
_ADDEND = re.compile(r"(.*?)(?:([-+])0x([0-9a-f]{1,16}))?")
_LONGEST_INSTRUCTION = 15
_POOL_ROOM = 256


def read_listing(lines: list[str], stretches: list[Stretch], syntax: AssemblySyntax) -> Draft:
    rows = [row for stretch in stretches for row in stretch.rows]
    is_placed = all(row.address is not None for row in rows)
    builder = _Builder(syntax, stretches, is_placed)
    builder.draft.has_underscores = any("format mach-o" in line or "(__TEXT," in line for line in lines[:10])
    for part in _parts(stretches, is_placed):
        builder.add_part(part)
    return builder.draft


def _parts(stretches: list[Stretch], is_placed: bool) -> list[list[Stretch]]:
    """Addresses start again with each section or object, and with each function in perf's view."""
    parts: list[list[Stretch]] = []
    seen: set[int | None] = set()
    for stretch in [piece for whole in stretches for piece in _cut_at_restarts(whole)]:
        if is_placed and not stretch.marks:  # gdb can list in the order of the source
            stretch.rows = sorted(
                {row.address: row for row in stretch.rows}.values(), key=lambda r: r.address or 0
            )
        addresses = {row.address for row in stretch.rows} - {None}
        if not parts or not seen.isdisjoint(addresses):
            parts.append([])
            seen = set()
        parts[-1].append(stretch)
        seen |= addresses
    return [sorted(part, key=lambda s: s.rows[0].address or 0) if is_placed else part for part in parts]


def _cut_at_restarts(stretch: Stretch) -> list[Stretch]:
    """An address that comes again with another instruction starts another snippet, pasted with no heading."""
    starts, shown = [0], dict[int | None, Row]()
    for index, row in enumerate(stretch.rows):
        before = shown.setdefault(row.address, row)
        if row.address is not None and (before.code or before.text) != (row.code or row.text):
            starts.append(index)
            shown = {row.address: row}
    if len(starts) == 1:
        return [stretch]
    return [
        Stretch(
            None if start else stretch.name,
            stretch.section,
            stretch.rows[start:end],
            [(at - start, mark) for at, mark in stretch.marks if start < at <= end or at == start == 0],
        )
        for start, end in pairwise([*starts, len(stretch.rows)])
    ]


def _label(stretch: Stretch, row: Row) -> str:
    return stretch.name if stretch.name and row is stretch.rows[0] else f".{row.line}"


class _Builder:
    def __init__(self, syntax: AssemblySyntax, stretches: list[Stretch], is_placed: bool) -> None:
        self.draft = Draft()
        self._syntax, self._is_placed = syntax, is_placed
        self._is_unlinked = any(row.address == 0 or row.relocation for s in stretches for row in s.rows)
        self._in_sections = {(*s.section, row.address): _label(s, row) for s in stretches for row in s.rows}
        self._file = 0
        self._top = self._shift = self._first = self._last = 0
        self._labels: dict[int | None, str] = {}  # of this part, by the addresses that it shows

    def add_part(self, stretches: list[Stretch]) -> None:
        rows = [row for stretch in stretches for row in stretch.rows]
        self._first, self._last = rows[0].address or 0, rows[-1].address or 0
        self._shift = max(0, -(-(self._top - self._first) // 16) * 16)
        self._labels = {
            row.address: _label(s, row) for s in stretches for row in s.rows if row.address is not None
        }
        sizes = {
            row.line: after.address - row.address
            for row, after in pairwise(rows)
            if self._is_placed and row.address is not None and after.address is not None
        }
        for stretch in stretches:
            marks, self._file = stretch.marks[::-1], stretch.section[0]
            for index, row in enumerate(stretch.rows):
                while marks and marks[-1][0] <= index:
                    self.draft.statements.append(marks.pop()[1])
                statement = self._statement(row, sizes.get(row.line))
                label = Statement(row.line, Kind.LABEL, _label(stretch, row), address=statement.address or 0)
                self.draft.statements += [label, statement]
                if self._syntax.has_pools and self._is_placed and not statement.code:
                    self._add_zeros(row, sizes.get(row.line, _POOL_ROOM))
            self.draft.statements += [mark for _, mark in reversed(marks)]
        self._top = (
            self._last + self._shift + (_POOL_ROOM if self._syntax.has_pools else _LONGEST_INSTRUCTION)
        )

    def _add_zeros(self, row: Row, distance: int) -> None:
        """objdump leaves out runs of zeros, and loads of literals count on their room."""
        if 8 <= distance <= _POOL_ROOM:
            zeros = Statement(
                row.line, Kind.DATA, ",".join("0" * ((distance - 2) // 4)), 4, address=row.address
            )
            self.draft.statements += [Statement(row.line, Kind.ALIGN, size=4), zeros]

    def _statement(self, row: Row, size: int | None) -> Statement:
        code = row.code
        size = len(code) or (size if size and 0 < size <= _LONGEST_INSTRUCTION else None)
        address = row.address + self._shift if self._is_placed and row.address is not None else None
        statement = Statement(
            row.line, Kind.INSTRUCTION, row.text, size, address=address, code=code, isa=row.isa
        )
        word, _, rest = row.text.partition(" ")
        word = word.lower()
        if word in DATA_BYTES or (word.startswith(".inst") and not code):
            statement.kind = Kind.DATA if word in DATA_BYTES else Kind.ENCODED
            statement.text, statement.size = rest, DATA_BYTES.get(word, 4)
            return statement
        if word in ("(bad)", "<unknown>") and not code:
            raise LineError(
                row.line, "the disassembler could not read this; paste the listing with its bytes"
            )
        kind, at = self._syntax.transfer(row.text)
        if at is not None and (target := _TARGET.fullmatch(row.text, at)):
            statement.text, statement.transfer = row.text[:at], kind
            self._aim(statement, row, target)
        elif not code and row.text.endswith(">"):
            statement.text = row.text.partition(" <")[0]
        return statement

    def _aim(self, statement: Statement, row: Row, match: re.Match[str]) -> None:
        digits = match["address"] or match["after"]
        address = int(digits.replace("`", ""), 16) if digits else None
        place = _PLACE.fullmatch(match["name"] or match["before"] or match["only"] or "")
        assert place is not None
        name, offset = place[1].removesuffix("@plt").rpartition("!")[2], number(place[2] or "0") or 0
        is_branch = statement.transfer != FALL
        size = statement.size or (4 if self._syntax.has_pools else 5)
        seems = (
            self._syntax.unlinked_target(row.address or 0, size) if self._is_unlinked and is_branch else None
        )
        is_elsewhere = (
            self._syntax.has_pools and name and not offset and self._labels.get(address, name) != name
        )
        if is_branch and row.relocation:
            symbol, sign, digits = _ADDEND.fullmatch(row.relocation).groups("0")  # type: ignore[union-attr]
            at = int(sign + digits, 16) + (0 if self._syntax.has_pools else 4)  # x86 counts from the end
            statement.target = self._in_sections.get((self._file, symbol, at), symbol)
        elif seems is not None and (address == seems or is_elsewhere) and row.address is not None:
            is_named = self._syntax.has_pools and name and not offset
            statement.target = name if is_named else UNKNOWN
        elif statement.text.startswith("adrp"):
            statement.target = f"page {digits}"
        elif address in self._labels and not place[0].endswith("@plt"):
            statement.target = self._labels[address]
        elif address is None or not self._labels:  # the listing has no addresses
            statement.target, statement.offset = name or f"sub_{digits}", offset
        else:
            known = f"{name}+{offset:#x}" if offset else name or f"sub_{address:x}"
            is_beyond = not self._first <= address <= self._last and self._is_placed and not self._shift
            if statement.code or (is_beyond and (statement.transfer != CALL or not name)):
                self.draft.outside[address + self._shift] = known
                statement.target, statement.offset = HERE, address - (row.address or 0)
            else:
                statement.target = known
