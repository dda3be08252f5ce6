"""Whether a mnemonic, as any disassembler spells it, is that of some AArch64 bytes."""

from cyclecast.isa.aarch64.describe import disassemble
from cyclecast.isa.arm.spellings import Spellings, names_other_registers

_SPELLINGS = Spellings(
    "b|bc",
    "hint|sys[lp]?|msr|mrs",
    "mov orr add movz movn dup dupm ins umov cpy sel and fmov fdup fcpy mova movi",
    "movs orrs ands",
    "cmp subs negs",
    "cmn adds",
    "tst ands",
    "neg sub",
    "ngc sbc",
    "ngcs sbcs",
    "mvn orn not",
    "mul madd",
    "mneg msub",
    "smull smaddl",
    "umull umaddl",
    "smnegl smsubl",
    "umnegl umsubl",
    "csinc cset cinc",
    "csinv csetm cinv",
    "csneg cneg",
    "ubfm lsl lsr ubfiz ubfx uxtb uxth",
    "sbfm asr sbfiz sbfx sxtb sxth sxtw",
    "bfm bfc bfi bfxil",
    "lsl lslv",
    "lsr lsrv",
    "asr asrv",
    "ror rorv extr",
    "rev rev64",
    "prfm prfum rprfm",
    "clrbhb clearbhb",
    "sshll sxtl",
    "sshll2 sxtl2",
    "ushll uxtl",
    "ushll2 uxtl2",
    *(f"{kind}r{size} {kind}ur{size}" for kind in ("ld", "st") for size in ("", "b", "h", "sb", "sh", "sw")),
)


def agrees(code: bytes, text: str) -> bool | None:
    """None where the decoder does not know the bytes."""
    if len(code) % 4:
        return False
    if not (decoded := disassemble(code[:4])):
        return None
    verdict = _SPELLINGS.agree(_joined(text.partition(" ")[0]), _joined(decoded[0]))
    return verdict and not names_other_registers(text, decoded[1])


def _joined(mnemonic: str) -> str:
    """b.ne is also written bne."""
    name, _, suffix = mnemonic.lower().partition(".")
    return name + suffix if name in ("b", "bc") else name
