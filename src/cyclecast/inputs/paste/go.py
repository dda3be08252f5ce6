"""The listings of `go tool objdump` and `go build -gcflags=-S`, whose assembly is a language of its own."""

import re
from dataclasses import dataclass, field

from cyclecast.inputs.paste.agreement import Judge, decoded_rows
from cyclecast.inputs.paste.listing_rows import Row, Stretch
from cyclecast.inputs.paste.statements import LineError
from cyclecast.isa import A32, AARCH64, THUMB, X86_64

_DUMPED = re.compile(r"\s*+(?:\S*:-?\d+\s+)?0x([0-9a-f]{1,16})\s++((?:[0-9a-f]{2})++)\s++([A-Z?].*)")
_HEADING = re.compile(r"TEXT (.+?)\(SB\)|(\S.*?) S([A-Z]+) (?:[a-z]+ )*size=\d")
_COMPILED = re.compile(r"\s*0x([0-9a-f]{4,8}) \d{5,} \(.*?\)\s+(.*)")
_BYTES = re.compile(r"\s*0x([0-9a-f]{4,8})((?: [0-9a-f]{2}\b){1,16})")
_CALL = re.compile(r"\s*rel (\d{1,9})\+[1-9] t=R_CALL\w* (.+)\+\S+")
_CALLEE = re.compile(r".*\]R_CALL\w*:(?P<unlinked>[^\s<]+)|(?:CALL|JMP|BL?) (?P<linked>.+)\(SB\)")
_MOVES = {
    AARCH64: "mov ldr ldrb ldrh ldrsb ldrsh ldrsw str strb strh sxtw uxth",
    A32: "mov movw mvn ldr ldrb ldrh ldrsb ldrsh ldrd str strb strh strd ldm stm ldmib stmib ldmda stmda "
    "ldmdb stmdb sxtb sxth uxtb uxth vmov vldr vstr vcvt vmrs vmsr mrs msr",
}
_RENAMED = {"jmp": "b br bx", "call": "bl blr blx", "ret": "add ldr bx", "noop": "nop", "undef": "udf"}
_RENAMED |= {
    "cmpf": "vcmpe",
    "cmpd": "vcmpe",
    "mulaf": "vmla",
    "mulad": "vmla",
    "mulsf": "vmls",
    "mulsd": "vmls",
}


@dataclass
class _Function:
    name: str | None
    rows: list[Row] = field(default_factory=list)
    code: bytearray = field(default_factory=bytearray)  # the compiler lists it after the text
    calls: dict[int, str] = field(default_factory=dict)  # by the address of the relocation


def read_go(lines: list[str], guess: str) -> tuple[list[Stretch], str]:
    """The stretches, in our own words, and their instruction set."""
    functions = _functions(lines)
    compiled = [function for function in functions if not function.rows[0].groups]
    for function in compiled:
        _share_out(function)
    judge, rows = Judge(_meanings), [row for function in functions for row in function.rows]
    reading = judge.best_reading(rows, A32 if guess == THUMB else guess)  # Go makes no Thumb code
    if compiled or reading.isa == X86_64:  # where Go's disassembler gives wrong names to AVX instructions
        judge.require_most(rows, reading)
        for row in rows:
            row.code = bytes.fromhex("".join(row.groups))
    else:
        judge.settle(rows, reading)
    return [_stretch(function, reading.isa) for function in functions], reading.isa


def _functions(lines: list[str]) -> list[_Function]:
    functions, is_code = [_Function(None)], True
    for number, line in enumerate(lines, 1):
        function = functions[-1]
        if heading := _HEADING.match(line):
            is_code = not heading[3] or heading[3].startswith("TEXT")
            functions.append(_Function(heading[1] or heading[2]))
        elif row := _COMPILED.match(line):
            function.rows.append(Row(number, int(row[1], 16), [], " ".join(row[2].split())))
        elif is_code and (row := _BYTES.match(line)):
            if int(row[1], 16) != len(function.code):
                raise LineError(number, "some of the function's bytes are missing above this line")
            function.code += bytes.fromhex(row[2])
        elif is_code and (row := _DUMPED.match(line)):
            function.rows.append(Row(number, int(row[1], 16), [row[2]], " ".join(row[3].split())))
        elif call := _CALL.fullmatch(line):
            function.calls[int(call[1])] = call[2]
    return [function for function in functions if function.rows]


def _share_out(function: _Function) -> None:
    """Each row has the bytes up to the next. Those with none, such as PCDATA, are no instructions."""
    starts = [row.address or 0 for row in function.rows]
    if len(function.code) <= max(starts):
        raise LineError(
            function.rows[-1].line, "Go's assembly is read only with the bytes that -S lists below it"
        )
    for row, start, end in zip(function.rows, starts, [*starts[1:], len(function.code)], strict=True):
        row.groups = [f"{byte:02x}" for byte in function.code[start:end]]
    function.rows = [row for row in function.rows if row.groups]


def _meanings(isa: str, text: str) -> list[str]:
    """Go writes sizes and vectors as letters around the usual name, and has one name for all moves."""
    if isa == X86_64:
        return [text.replace("_XMM", ""), re.sub(r"(?<=[A-Z])[BWLQ]\b", "", text, count=1)]
    name, *suffixes = text.partition(" ")[0].lower().split(".")
    condition = next((suffix for suffix in suffixes if len(suffix) == 2 and suffix[0] not in "id"), "")
    names = [name[start : len(name) - cut] for start in (0, 1) for cut in range(4)]
    names += [f"v{each}" for each in names] + _RENAMED.get(name, "").split()
    names += _MOVES.get(isa, "").split() if "mov" in name or name.startswith(("vld", "vst")) else []
    return [each + condition for each in names if each] or [text]


def _stretch(function: _Function, isa: str) -> Stretch:
    """Go's disassembler cuts x86 code wrongly where it does not know an instruction, so it is cut again."""
    runs: list[tuple[int, bytearray]] = []
    for row in function.rows:
        if row.text.startswith(("WORD $", "DWORD $")) and isa == A32:  # a literal pool
            continue
        if not runs or runs[-1][0] + len(runs[-1][1]) != row.address:
            runs.append((row.address or 0, bytearray()))
        runs[-1][1].extend(row.code)
    written = {row.address or 0: row for row in function.rows}
    lines = {address: row.line for address, row in written.items()}
    rows = [row for address, code in runs for row in decoded_rows(isa, address, bytes(code), lines)]
    for row in rows:
        address = row.address or 0
        row.relocation = function.calls.get(address + (len(row.code) - 4 if isa == X86_64 else 0))
        if row.relocation and isa == A32:  # to itself, as in an object file
            row.code = b"\xfe\xff\xff" + row.code[3:]
        if address in written and (callee := _CALLEE.match(written[address].text)):
            row.relocation = row.relocation or callee["unlinked"]
            row.text += f" <{callee['linked']}>" * bool(callee["linked"])
    return Stretch(function.name, (0, ""), [row for row in rows if isa == X86_64 or any(row.code)])
