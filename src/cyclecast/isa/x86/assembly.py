"""x86-64 assembly text: AT&T, and Intel as GNU tools, MASM and NASM write it."""

import re

from cyclecast.isa import X86_64, control
from cyclecast.isa.assembly import NO_TRANSFER, AssemblySyntax, Spelled, Transfer

_REGISTER = (
    r"(?:[re]?(?:[a-d]x|[sd]i|[sb]p)|[a-d][lh]|(?:[sd]i|[sb]p)l|r(?:[89]|[12]\d|3[01])[dwbl]?|[re]i[pz]"
    r"|[xyzt]?mm\d\d?|k[0-7]|[c-gs]s|[cd]r\d\d?|st[0-7]?)"
)
_SIZES = {name: name for name in ("byte", "word", "dword", "fword", "qword", "tbyte", "xmmword", "ymmword")}
_SIZES |= {"zmmword": "zmmword", "mmword": "qword", "tword": "tbyte", "xword": "tbyte", "oword": "xmmword"}
_SIZES |= {"yword": "ymmword", "zword": "zmmword", "gword": "qword", "bword": "qword"}  # NASM's; .NET's
_SIZES |= {"real4": "dword", "real8": "qword"}
_SIZE = f"(?:{'|'.join(_SIZES)})"
_PREFIXES = {"lock": 0xF0, "rep": 0xF3, "repe": 0xF3, "repz": 0xF3, "repne": 0xF2, "repnz": 0xF2, "bnd": 0xF2}
_PREFIXES |= {"cs": 0x2E, "ds": 0x3E, "es": 0x26, "ss": 0x36, "fs": 0x64, "gs": 0x65, "notrack": 0x3E}
_PREFIXES |= {"data16": 0x66, "o16": 0x66, "addr32": 0x67, "a32": 0x67, "xacquire": 0xF2, "xrelease": 0xF3}
_PREFIX = rf"(?:{'|'.join(_PREFIXES)}|rex(?:64|\.[wrxb]+)?)(?: |$)"
_LEADING_PREFIXES = re.compile(rf"(?:{_PREFIX})*", re.IGNORECASE)
_TRANSFER = re.compile(
    rf"(?:{_PREFIX}|\{{\w+\}} ?)*(?:(?P<call>callq?)|(?P<jump>jmpq?)|(?P<stop>ret[qn]?|ud2|int3|hlt)"
    r"|j[a-z]{1,4}(?:,p[nt])?|loopn?[ez]?|xbegin)(?: (?:(?:short|near)(?: ptr)? )?|$)",
    re.IGNORECASE,
)
_INDIRECT = re.compile(
    rf"[*\[%]|{_REGISTER}$|{_SIZE} (?:ptr\b|\[)|{_SIZE}\[|[c-gs]s:[^:]|[\w.]+\[(?!abi:)", re.IGNORECASE
)
_ATT_SIGN = re.compile(rf"%{_REGISTER}\b|[a-z][ \t]\$-?\d|\b(?:retq|cltq)\b")
_INTEL_OPERAND = re.compile(r"[ \t,\[](?:[re](?:[a-d]x|[sd]i|[sb]p)|r\d\d?d?|[xyz]mm\d\d?)[,\]]")
_SAMPLE = 1 << 20
_INTEL_SIGN = re.compile(rf"\b(?:{_REGISTER}|ptr)\b|\[")
_MEMORY = re.compile(rf"(?:({_SIZE})\b ?(ptr\b|bcst\b)? ?)?(.*)")
_SYMBOL = re.compile(rf"(?<![\w@{{-])(?!(?:{_REGISTER}|offset)\b)[A-Za-z_]\w*")
_NOISE = re.compile(
    r"\b(?:flat:|(?:strict|nosplit|short|near(?: ptr)?|imagerel) |wrt \S+)|@(?:plt|secrel32|imgrel)\b"
)
_RENAMED = {"retn": "ret", "sal": "shl", "movsdx": "movsd"}
_NOPS: tuple[str, ...] = ("90", "6690", "0f1f00", "0f1f4000", "0f1f440000", "660f1f440000", "0f1f8000000000")
_NOPS += ("0f1f840000000000", "660f1f840000000000", "662e0f1f840000000000")
_VECTOR_BYTES = {"x": 16, "y": 32, "z": 64}
_INTEL, _ATT = ".intel_syntax noprefix", ".att_syntax"


class Syntax(AssemblySyntax):
    isa = X86_64
    comment = r"#(?!\d+\})"  # a lambda's name ends in #1}
    reserved = re.compile(
        rf"{_REGISTER}|{_SIZE}|ptr|bcst|offset|flat|short|near|strict|rel|abs|wrt|nosplit|imagerel|to"
        r"|and|or|xor|not|shl|shr|mod|rex\.[wrxb]+"
    )
    word_bytes = 2
    has_pools = False
    alignment = 1

    def __init__(self, text: str, cpu: str | None) -> None:
        super().__init__(text, cpu)
        lower = text.lower()
        has_directive = ".intel_syntax" in lower
        att, intel = (len(signs.findall(lower, 0, _SAMPLE)) for signs in (_ATT_SIGN, _INTEL_OPERAND))
        self._is_att = att > intel and not has_directive
        self.is_gnu = self._is_att or has_directive
        self._is_masm = not self.is_gnu and bool(re.search(r"[ \t](?:proc|endp)\b", lower))
        # Only NASM has sizes without PTR, and only there is a bare symbol its address.
        nasm = rf"^[ \t]*(?:%[a-z]|\[?(?:bits|section|default|global|extern) )|\[rel |\b{_SIZE} *\["
        self._is_nasm = not self.is_gnu and not self._is_masm and bool(re.search(nasm, lower, re.M))
        self._is_relative = self._is_masm or bool(re.search(r"default[ \t]+rel", lower))

    def options(self) -> list[str]:
        return ["-triple", "x86_64-linux-gnu"]

    def transfer(self, instruction: str) -> Transfer:
        if not (match := _TRANSFER.match(instruction)):
            return NO_TRANSFER
        if match["stop"]:
            return Transfer(control.RETURN)
        at = match.end()
        if at == len(instruction) or (
            _INDIRECT.match(instruction, at) and not self._is_name(instruction[at:])
        ):
            return Transfer(control.CALL_INDIRECT if match["call"] else control.JUMP_INDIRECT)
        return Transfer(
            control.CALL if match["call"] else control.JUMP if match["jump"] else control.BRANCH, at
        )

    def _is_name(self, operand: str) -> bool:
        return self._is_att and operand.isalnum()

    def spell(self, instruction: str, size: int | None) -> Spelled:
        prefixes = _LEADING_PREFIXES.match(instruction)
        assert prefixes is not None
        before = bytes(map(_prefix_byte, prefixes[0].lower().split()))
        mnemonic, _, operands = instruction[prefixes.end() :].partition(" ")
        mnemonic = mnemonic.lower()
        if mnemonic.startswith("{"):
            name, _, operands = operands.partition(" ")
            mnemonic = f"{mnemonic} {name.lower()}"
        if size and size <= 15 and mnemonic in ("nop", "nopw", "nopl") and (operands or not before):
            return Spelled("", bytes.fromhex("66" * (size - 10) + _NOPS[min(size, 10) - 1]))
        mnemonic, _, hint = mnemonic.partition(",")
        before += {"pt": b"\x3e", "pn": b"\x2e"}.get(hint, b"")
        operands = _NOISE.sub("", operands).replace("@tlvp", "@gotpcrel").strip()
        is_direct = self.transfer(f"{mnemonic} {operands}").target_at is not None
        if is_direct and mnemonic.startswith("j") and size and size - len(before) >= 5:
            mnemonic = f"{{disp32}} {mnemonic}"
        if is_direct or "%" in operands or (self._is_att and not _INTEL_SIGN.search(operands)):
            return Spelled(f"{mnemonic} {operands}", before, _ATT)
        return Spelled(self._intel(_RENAMED.get(mnemonic, mnemonic), operands), before, _INTEL)

    def _intel(self, mnemonic: str, text: str) -> str:
        text = re.sub(r"\bst([0-7])\b", r"st(\1)", re.sub(r"\b(r\d+)l\b", r"\1b", text))
        text = re.sub(r"(?<=\w) ?(\{r?[nduz]?-?sae\})", r",\1", text)  # GNU joins it to a register
        operands = [self._operand(operand.strip(), text, mnemonic) for operand in text.split(",") if text]
        if mnemonic == "movsx" and operands[1:] and re.match(r"dword|e[a-z]{2}$|r\d+d$", operands[1]):
            mnemonic = "movsxd"
        if operands[1:] and (sized := re.fullmatch(rf"({_SIZE}) (?!ptr)(.*)", operands[-1])):
            operands[-1] = sized[2]  # NASM lets an immediate give the size of the store
            if operands[0].startswith("["):
                operands[0] = f"{sized[1]} ptr {operands[0]}"
        operands = [re.sub(rf"^{_SIZE} (?!ptr)", "", operand) for operand in operands]
        if operands and operands[0].startswith("to "):
            operands = [operands[0][3:], "st(0)"]
        return f"{mnemonic} {', '.join(operands)}"

    def _operand(self, operand: str, operands: str, mnemonic: str) -> str:
        if wrapped := re.fullmatch(rf"\[({_SIZE} ptr .*)\]", operand):  # GCC's indirect calls and jumps
            operand = wrapped[1]
        parts = _MEMORY.fullmatch(operand)
        assert parts is not None
        size, kind, place = parts.groups()
        if mnemonic == "lea":
            place = place.removeprefix("offset ")
        has_symbol = "{r" not in place and _SYMBOL.search(re.sub(r"\b(?:rel|abs|to) |\{.*", "", place))
        if "[" not in place and not kind and ":" not in place:
            if not has_symbol or place.startswith("offset ") or (self._is_nasm and mnemonic != "lea"):
                is_address = has_symbol and not place.startswith("offset ")
                return f"{size + ' ' if size else ''}{'offset ' if is_address else ''}{place}"
            place = f"[{place}]"
        elif "[" not in place:
            place = re.sub(r"^([c-gs]s:)?(.*)", r"\1[\2]", place, count=1)
        place = re.sub(r"\[ ?(?:(?:byte|dword|abs) )?([c-gs]s:)?", r"\1[", place)
        if "[rel " in place:
            place = place.replace("[rel ", "[rip+")
        elif self._is_relative and has_symbol and not re.search(rf"\b{_REGISTER}\b", place):
            place = place.replace("[", "[rip+", 1)
        if kind == "bcst" and "{1to" not in place:
            widest = max(
                (_VECTOR_BYTES[letter] for letter in re.findall(r"([xyz])mm\d", operands)), default=16
            )
            place += f"{{1to{widest // {'word': 2, 'dword': 4}.get(size, 8)}}}"
        return f"{_SIZES[size]} ptr {place}" if size else place

    def unlinked_target(self, address: int, size: int) -> int | None:
        return address + size if size >= 5 else None

    def aimed(self, code: bytes, address: int, target: int) -> bytes:
        size = 4 if len(code) >= 5 else 1
        return code[:-size] + ((target - address - len(code)) % (1 << 8 * size)).to_bytes(size, "little")


def _prefix_byte(name: str) -> int:
    if name in _PREFIXES:
        return _PREFIXES[name]
    bits = "w" if name == "rex64" else name[4:]
    return 0x40 | sum(1 << "bxrw".index(bit) for bit in set(bits))
