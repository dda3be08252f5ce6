"""32-bit Arm assembly text in unified syntax, for Thumb and A32."""

import re

from cyclecast.isa.assembly import AssemblySyntax, Spelled, Transfer, named_transfer

_CONDITION = "(?:eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"
_REGISTER = r"(?:r\d\d?|s[plb]|lr|pc|[if]p)"
_WIDTH = r"(?:\.[wn])?"
_TRANSFER = re.compile(
    rf"(?P<indirect>blx{_CONDITION}? {_REGISTER}$)|(?P<branch>b{_CONDITION}{_WIDTH} |cbn?z [^,]*, ?)"
    rf"|(?P<call>blx?{_CONDITION}?{_WIDTH} )|(?P<jump>b(?:al)?{_WIDTH} )"
    rf"|(?P<stop>bx lr|(?:pop|ldm(?:ia|fd)?){_WIDTH} .*pc ?\}}|udf|ldr{_WIDTH} pc, ?\[sp)"
    rf"|(?P<table>tb[bh]{_WIDTH} |bx |(?:ldr|mov|add){_WIDTH} pc,)"
    rf"|(?P<address>(?:adr|v?ldr)[\w.]* (?:(?:{_REGISTER}|[sd]\d\d?), ?)++(?![ \[=]))",
    re.IGNORECASE,
)
_BARE_IMMEDIATE = re.compile(r"\b(lsl|lsr|asr|ror) (?=\d)")
_ONE_OF_A_PAIR = re.compile(r"r(\d+), ?(?=[\[_])")
_ALWAYS_WIDE = re.compile(
    r"(?:mul|(?:adc|sbc|orn|ror|teq)\S* .*#|(?:ldr|str|pld)\S* .*(?:#-|\]!|\],))"
)  # clang takes no .w
_PAIR_NAMES = {"sl": "r10", "fp": "r11", "ip": "r12"}
APPLICATION_FEATURES = ("neon", "fp-armv8", "crypto", "crc", "hwdiv", "hwdiv-arm", "dotprod", "fullfp16")


class ArmSyntax(AssemblySyntax):
    comment = r"^#|@|(?<=\s)# "
    reserved = re.compile(rf"{_REGISTER}|[sdq]\d\d?|[lar][so][lr]|asl|rrx|{_CONDITION}|[acs]psr\w*|fpscr")
    needs_near_symbols = True

    def transfer(self, instruction: str) -> Transfer:
        return named_transfer(_TRANSFER.match(instruction))

    def spell(self, instruction: str, size: int | None) -> Spelled:
        mnemonic, _, operands = instruction.partition(" ")
        mnemonic = mnemonic.lower()
        if mnemonic[:4] in ("ldrd", "strd"):  # GNU leaves out the second register
            first, comma, rest = operands.partition(",")
            if single := _ONE_OF_A_PAIR.match(_PAIR_NAMES.get(first, first) + comma + rest):
                operands = f"{first}, r{int(single[1]) + 1},{rest}"
        if mnemonic.startswith("vmov") and (encoded := re.fullmatch(r"([sd]\d+, ?#)(\d+)", operands)):
            operands = encoded[1] + _float_immediate(mnemonic, encoded[2], size)
        if _ALWAYS_WIDE.match(f"{mnemonic} {operands}"):
            mnemonic = mnemonic.removesuffix(".w")
        return Spelled(f"{mnemonic} {_BARE_IMMEDIATE.sub(lambda shift: f'{shift[0]}#', operands)}")


def _float_immediate(mnemonic: str, digits: str, size: int | None) -> str:
    """objdump shows the eight bits that encode the number."""
    if ".f" not in mnemonic:
        return digits
    if size is None:
        return f"{digits}.0"
    bits = int(digits[:3])
    return str((-1) ** (bits >> 7) * (16 + (bits & 15)) / 16 * 2.0 ** ((bits >> 4 & 7 ^ 4) - 3))


def target(triple: str, features: tuple[str, ...]) -> list[str]:
    return ["-triple", triple, *(word for name in features for word in ("-target-feature", f"+{name}"))]
