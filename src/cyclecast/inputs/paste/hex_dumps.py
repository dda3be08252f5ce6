"""Hex as programs print it and as source code holds it."""

import re

from cyclecast.errors import CyclecastError
from cyclecast.inputs.hex import parse_hex
from cyclecast.inputs.paste.statements import LineError

_COMMENT = re.compile(r"//.*|#.*|/\*(?:(?!/\*).)*?\*/|;.*")
_DECLARATION = re.compile(
    r"^[^=\"'(){;]{0,100}= *(?:vec!|&|new byte\[\]|\[\]byte)?(?= *(?:$|[\[{(\"'`]|b[\"'y]|[0-9a-fA-F ]{4,}$))"
    r"|^\s*Code:|\b(?:bytes(?:\.fromhex)?|bytearray)\("
)
_LENGTH = re.compile(r"unsigned int \w+_len = \d+;")  # the last line of xxd -i
_WRAPPING = re.compile(r"\bb(?=[\"'])|[\"'`\[\]{}()<>+]|\\$|(?<=[0-9a-f]{2})(?:h|u8)\b", re.IGNORECASE)
_HEX = re.compile(r"(?:0x|\\x|[0-9a-f\s,:-])*+", re.IGNORECASE)
_ASSEMBLY = re.compile(  # that has only the letters of hex
    r"\s*+(?:\w+:\s*$|(?:add|adc|dec|fadd|fabd|bcc|b)\s|d[bd]\s+(?:0x|\w+ ?,|\w{3}\b)|.*\s(?:b|bcc)\s+\w)",
    re.IGNORECASE,
)
_ONE_DIGIT = re.compile(r"0x([0-9a-f])\b", re.IGNORECASE)
_BYTES_LITERAL = re.compile(r"b(['\"])(?:[ -\[\]-~]|\\x[0-9a-fA-F]{2}|\\[ntr\\'\"])*+")
_DUMPS = (
    r"([0-9a-f]{7,8}):((?: [0-9a-f]{2,4})+)(?:  .*)?",  # xxd
    r"([0-9a-f]{6,8})((?:  ?[0-9a-f]{2}\b)*)(?: +[|>].*)?",  # hexdump -C, od -t x1
    r" ([0-9a-f]{4,16})((?: [0-9a-f]{2,8}){1,4})  .*",  # objdump -s
    r" *+([0-9a-f]{4,16}):\s((?: ?[0-9a-f]{2}\b)+)",  # a boot loader's, or objdump with its text cut off
    r"0x([0-9a-f]+)(?: <.*>)?:((?:\s+0x[0-9a-f]{2})+)",  # gdb's x/xb, lldb
    r"0x([0-9a-f]{4,16}):((?: [0-9a-f]{2})+)(?:  .*)?",  # lldb's memory read, OpenOCD's mdb
)
_DECIMAL_LIST = re.compile(r"\s*[\[{(]+(?:\s*+(?:0|[1-9]\d*+)\s*+(?:,|(?=[\]})])))++[\s\]})]+")
_ADDRESSED = re.compile(r"\s*+(?:0x)?[0-9a-f]{4,16}:\s", re.IGNORECASE)
_DUMP_HEADING = re.compile(r"Contents of section |.*: +file format ")


def pasted_bytes(lines: list[str]) -> bytes | None:
    """The bytes, if hex is all that the lines hold."""
    written = [line for line in lines if line and not _DUMP_HEADING.match(line)]
    if not written:
        return None
    if dumped := _dumped(written):
        return dumped
    only = written[0].strip()
    if len(written) == 1 and _BYTES_LITERAL.fullmatch(only) and only[1] == only[-1]:
        return only[2:-1].encode().decode("unicode_escape").encode("latin-1")  # Python prints letters as such
    cleaned = []
    for line in lines:
        line = _WRAPPING.sub(" ", _DECLARATION.sub("", _COMMENT.sub("", _LENGTH.sub("", line))))
        if not _HEX.fullmatch(line) or _ASSEMBLY.match(line):
            return None
        cleaned.append(re.sub("[:-]", " ", _ONE_DIGIT.sub(r"0\1", line)))
    if addressed := next(filter(_ADDRESSED.match, written), None):
        raise LineError(
            lines.index(addressed) + 1,
            "this dump has gaps, or words whose byte order is not known; dump bytes",
        )
    if _DECIMAL_LIST.fullmatch(" ".join(_DECLARATION.sub("", _COMMENT.sub("", line)) for line in written)):
        raise LineError(
            lines.index(written[0]) + 1, "these numbers may be decimal; write them in hex, with 0x"
        )
    try:
        return parse_hex(" ".join(cleaned)) if "".join(cleaned).strip() else None
    except CyclecastError as error:
        digits = (re.findall("[0-9a-f]+", line.lower().replace("0x", " ")) for line in cleaned)
        odd = (number for number, groups in enumerate(digits, 1) if any(len(group) % 2 for group in groups))
        raise LineError(next(odd, 1), str(error)) from None


def _dumped(lines: list[str]) -> bytes | None:
    """A dump's offsets count its bytes, which tells it from a listing and from plain hex."""
    for pattern in _DUMPS:
        data, start = bytearray(), None
        for line in lines:
            if not (match := re.fullmatch(pattern, line)) or len(match[2].replace(" ", "")) % 2 > (
                "x" in match[2]
            ):
                break
            start = int(match[1], 16) if start is None else start
            if len(data) not in (int(match[1], 16) - start, _octal(match[1])):
                break
            data += parse_hex(match[2]) if match[2] else b""
        else:
            is_plain = pattern == _DUMPS[1] and len(lines) == 1 and "|" not in lines[0] and start
            is_listing = pattern == _DUMPS[0] and not _shows(lines[0], bytes(data))
            if data and not is_plain and not is_listing:
                return bytes(data)
    return None


def _octal(digits: str) -> int | None:
    return int(digits, 8) if re.fullmatch("[0-7]{7}", digits) else None


def _shows(line: str, data: bytes) -> bool:
    """Whether what follows the hex is the same bytes as characters."""
    shown = line.partition("  ")[2].strip()
    return shown in "".join(chr(byte) if 32 <= byte < 127 else "." for byte in data[:256])
