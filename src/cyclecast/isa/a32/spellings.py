"""Whether a mnemonic, as any disassembler spells it, is that of some A32 bytes."""

from cyclecast.isa.a32.describe import disassemble
from cyclecast.isa.arm.spellings import AARCH32, names_other_registers


def agrees(code: bytes, text: str) -> bool | None:
    """None where the decoder does not know the bytes."""
    if len(code) % 4:
        return False
    decoded = disassemble(code[:4])
    verdict = decoded and AARCH32.agree(text.partition(" ")[0], decoded[0])
    verdict = verdict and decoded and not names_other_registers(text, decoded[1])
    return None if verdict is False and not disassemble.is_canonical(code[:4]) else verdict
