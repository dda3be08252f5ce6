"""Whether a mnemonic, as any disassembler spells it, is that of some Thumb bytes."""

from cyclecast.isa.arm.spellings import AARCH32, names_other_registers
from cyclecast.isa.thumb.describe import disassemble

_FIRST_WIDE = 0xE8  # the upper byte of a 32-bit instruction's first half is at least this


def agrees(code: bytes, text: str) -> bool | None:
    """None where the decoder does not know the bytes."""
    if len(code) < 2 or len(code) != (4 if code[1] >= _FIRST_WIDE else 2):
        return False
    if not (decoded := disassemble(code)):
        return None
    # An IT instruction above may have given it a condition that its bytes do not show.
    verdicts = [AARCH32.agree(name, decoded[0]) for name, _ in AARCH32.readings(text.partition(" ")[0])]
    is_same = any(verdicts) and not names_other_registers(text, decoded[1])
    return is_same or (None if None in verdicts or not disassemble.is_canonical(code) else False)
