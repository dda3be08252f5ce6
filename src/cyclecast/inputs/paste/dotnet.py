""".NET's assembly, as its JIT and BenchmarkDotNet print it, in the words of an assembler."""

import re

_JIT_METHOD = re.compile(r"; Assembly listing for method (.+?)(?: \([\w -]+\))?")
_BENCHMARK_METHOD = re.compile(r"; ([^\s\"(]+\([^\"]*\))")
_SHARPLAB_METHOD = re.compile(r"([^\s;(]++\(.*\))")
_ROW = re.compile(
    r"\s*(?:IN\w{4}: (?:[0-9A-F]{6} )?|(L[0-9a-f]{4}: ))?((?:[0-9A-F]{2})+\s+)?([a-z][\w.]*)\s*([^;]*)(.*)"
)
_LABEL = re.compile(r"\s*(G_M\w+):")
_DATA = re.compile(r"(?:RWD\d+)?\s+d[bwdq]\s")
_REGISTER = r"(?:[re](?:[a-d]x|[sd]i|[sb]p)|r\d\d?)\b"
_CALLED = re.compile(
    rf"(?P<pointer>\[{_REGISTER}[^\]]*\]).*|\[(?P<slot>[A-Za-z<_].*)\]|(?P<direct>[A-Za-z<_].*\).*)"
)
_STATIC = re.compile(r"\[(?:reloc )?@(\w+)\]|\[\(reloc (\w+)\)\]")
_NEGATIVE = re.compile(r"\+0x([89A-F][0-9A-F]{7})\]")
_BARE_NUMBER = re.compile(r"(?<![\w.{#])\d[0-9A-F]*(?![\w.])")
_ABSOLUTE = re.compile(r"\[(0x[0-9A-Fa-f]{9,})\]")
_WIDENING = ("vpmovzx", "vpmovsx", "vcvtps2pd", "vcvtdq2pd", "vcvtph2ps", "vpbroadcast", "vbroadcast")


def in_usual_words(lines: list[str], text: str) -> list[str]:
    """The lines, each under its own number."""
    # BenchmarkDotNet writes hex with no mark, so that 100 is 256.
    is_benchmark = not re.search(r"G_M\d+_IG\d|; Assembly listing for method|@RWD| L0000: ", text)
    method = _BENCHMARK_METHOD if is_benchmark else _SHARPLAB_METHOD if " L0000: " in text else _JIT_METHOD
    has_bytes = not is_benchmark and any((row := _ROW.fullmatch(line)) and row[2] for line in lines)
    label = "<{}>:" if has_bytes else '"{}":'  # as in a listing with no addresses, or in source
    usual = []
    for line in lines:
        if named := method.fullmatch(line) or _LABEL.match(line):
            line = label.format(named[1].replace('"', ""))
        elif _DATA.match(line) or (is_benchmark and line.startswith("#")):
            line = ""
        elif (row := _ROW.fullmatch(line)) and not row[4].startswith(":"):
            code, mnemonic, operands = (row[2] or "") * has_bytes, row[3], row[4].strip()
            is_padding = mnemonic == "align" and not code
            line = (
                "" if is_padding else f" {row[1] or ''}{code}{_instruction(mnemonic, operands, is_benchmark)}"
            )
            line += row[5] if "-" in row[5] and "MCA" in row[5] else ""
        usual.append(line)
    return usual


def _instruction(mnemonic: str, operands: str, is_benchmark: bool) -> str:
    mnemonic = mnemonic.removeprefix("tail.").removeprefix("rex.")
    mnemonic = mnemonic.replace("vpcmpfalse", "vpcmpneq")  # the JIT misnames this one
    if mnemonic in ("call", "jmp", "bl", "b") and (called := _CALLED.fullmatch(operands)):
        if called["slot"]:
            return f'{mnemonic} qword ptr [rip+"{called["slot"]}"@gotpcrel]'
        if called["direct"]:
            return f'{mnemonic} "{called["direct"].removeprefix("near ptr ")}"'
        operands = f"qword ptr {called['pointer']}"
    if is_benchmark:
        operands = re.sub(r"offset (.+)", "7F0000000000", operands)  # some type's address
        return f"{mnemonic} " + _ABSOLUTE.sub(r"[rip+at_\1]", _BARE_NUMBER.sub(r"0x\g<0>", operands))
    if re.match(r"[xwbhsdq]\d", operands):  # AArch64
        operands = re.sub(r"\[@?(RWD\d+|G_M\w+)\]", r"\1", re.sub(r"(?<=\w) (?=LSL )", ", ", operands))
    if mnemonic.startswith(_WIDENING):  # the JIT gives the source the destination's width
        operands = re.sub(
            r"^([yz]mm\d+, )([yz])(?=mm\d+$)", lambda m: m[1] + _narrower(mnemonic, m[1][0]), operands
        )
    if mnemonic.startswith("vextract") and not re.search(
        r", (?:0x)?\d+$", operands
    ):  # it leaves out the lane
        operands += ", 1"
    operands = operands.replace(
        "0xD1FFAB1E", "0x51FFAB1E"
    )  # it stands for any constant, but fits no signed one
    operands = _NEGATIVE.sub(lambda unsigned: f"-{(1 << 32) - int(unsigned[1], 16)}]", operands)
    operands = _ABSOLUTE.sub(r"[rip+at_\1]", operands)
    operands = _STATIC.sub(lambda place: f"[rip+at_{place[1] or place[2]}]", operands)
    operands = re.sub(r"^[re]dx:[re]ax, |\(reloc (\w+)\)", r"\1", operands)
    return f"{mnemonic} {operands}"


def _narrower(mnemonic: str, destination: str) -> str:
    is_doubled = mnemonic.endswith(("xbw", "xwd", "xdq")) or mnemonic.startswith("vcvt")
    return "y" if destination == "z" and is_doubled else "x"
