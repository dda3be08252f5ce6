"""Cutting A32 blocks into instructions, describing each distinct encoding once."""

from collections.abc import Sequence

from cyclecast.isa.a32.describe import describe
from cyclecast.isa.arm.batches import BatchDecoder, Field, cut_words
from cyclecast.isa.blocks import Decoded

NOT_TAKEN = bytes.fromhex("00f020e3")  # nop, which stands in for a branch that falls through
RETURN = bytes.fromhex("1eff2fe1")

_FIELDS = (
    Field(0x0E000000, 0x0A000000, 0, 24),  # b, bl, blx
    Field(0xFF200000, 0xE5000000, 0, 12),  # loads and stores with an offset
)
_decode = BatchDecoder(describe, _FIELDS)


def decode(codes: Sequence[bytes]) -> Decoded:
    return _decode(cut_words(codes))
