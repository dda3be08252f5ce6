"""Cutting AArch64 blocks into instructions, describing each distinct encoding once."""

from collections.abc import Sequence

from cyclecast.isa.aarch64.describe import REGISTER_FILES, describe
from cyclecast.isa.arm.batches import BatchDecoder, Field, Named, cut_words
from cyclecast.isa.blocks import Decoded

NOT_TAKEN = bytes.fromhex("1f2003d5")  # nop, which stands in for a branch that falls through
RETURN = bytes.fromhex("c0035fd6")

_FIELDS = (
    Field(0x7C000000, 0x14000000, 0, 26),  # b, bl
    Field(0xFF000000, 0x54000000, 5, 19),  # b.cond
    Field(0x7E000000, 0x34000000, 5, 19),  # cbz, cbnz
    Field(0x7E000000, 0x36000000, 5, 14),  # tbz, tbnz
    Field(0x3B000000, 0x39000000, 10, 12),  # loads and stores with a scaled offset
    Field(0x3B200000, 0x38000000, 12, 9, is_signed=True),  # with an unscaled one
    Field(0x3A000000, 0x28000000, 15, 7, is_signed=True),  # of a pair
    Field(0x1F800000, 0x11000000, 10, 12),  # add, sub, cmp
    Field(0x7FD00000, 0x52800000, 5, 15),  # mov of a small constant
    Field(0x7FD00000, 0x72800000, 5, 15),  # movk
)
_D, _DN, _DNM = (0,), (0, 5), (0, 5, 16)
_NAMED = (
    Named(0xFEC00000, 0xF8800000, ()),  # prefetches, whose first field is no register
    Named(0x3B000000, 0x39000000, _DN),  # loads and stores with a scaled offset
    Named(0x3B200000, 0x38000000, _DN),  # with an unscaled one
    Named(0x3B200C00, 0x38200800, _DNM),  # with an index
    Named(0x3A000000, 0x28000000, (0, 5, 10)),  # of a pair
    Named(0x1F800000, 0x11000000, _DN),  # add, sub, cmp with a constant
    Named(0x1E800000, 0x12000000, _DN),  # logic with one, and bit fields
    Named(0x1F800000, 0x12800000, _D),  # mov, movk
    Named(0x1F000000, 0x10000000, _D),  # adr, adrp
    Named(0x7C000000, 0x34000000, _D),  # cbz, cbnz, tbz, tbnz
    Named(0x1E000000, 0x0A000000, _DNM),  # arithmetic and logic on registers
    Named(0x1FE00000, 0x1A800000, _DNM),  # selects
    Named(0x5FE00000, 0x1AC00000, _DNM),  # divides, and shifts by a register
    Named(0x1F800000, 0x13800000, _DNM),  # extr, ror
    Named(0x1F000000, 0x1B000000, (0, 5, 16, 10)),  # multiplies
    Named(0x5F000000, 0x1F000000, (0, 5, 16, 10)),  # fused ones
    Named(0x5F200800, 0x1E200800, _DNM),  # scalar floats with two sources, and selects
    Named(0x5F207C00, 0x1E204000, _DN),  # with one
    Named(0x5F20FC00, 0x1E200000, _DN),  # conversions
    Named(0x9F200400, 0x0E200400, _DNM),  # vectors with two sources of one size
    Named(0x9F200C00, 0x0E200000, _DNM),  # of different sizes
    Named(0xBF208C00, 0x0E000800, _DNM),  # zip, uzp, trn
)
_decode = BatchDecoder(describe, _FIELDS, _NAMED, REGISTER_FILES)


def decode(codes: Sequence[bytes]) -> Decoded:
    return _decode(cut_words(codes))
