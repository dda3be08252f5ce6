"""Cutting Thumb blocks into instructions, describing each distinct encoding once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cyclecast.compiled import Scan
from cyclecast.isa.arm.batches import BatchDecoder, Cut, Field
from cyclecast.isa.blocks import Decoded
from cyclecast.isa.thumb.describe import FIRST_WIDE, IN_IT_BLOCK, describe

NOT_TAKEN = bytes.fromhex("00bf")  # nop, which stands in for a branch that falls through
RETURN = bytes.fromhex("7047")

# The second halfword of a 32-bit instruction is the upper half of its key.
_FIELDS = (
    Field(0x8000F800 | 1 << 28, 0x8000F000 | 1 << 28, 16, 11),  # b.w, bl
    Field(0xFF80, 0xF880, 16, 12),  # loads and stores with a 12-bit offset
    Field(0xFF60, 0xE940, 16, 8),  # ldrd, strd
    Field(0x0E00FF20, 0x0A00ED00, 16, 8),  # vldr, vstr
    Field(0xD000FA00, 0x8000F000, 16, 11),  # b.w on a condition up to vc
    Field(0xD000FB00, 0x8000F200, 16, 11),  # up to lt
    Field(0xD000FB80, 0x8000F300, 16, 11),  # gt, le
    Field(0xE000, 0x6000, 6, 5),  # 16-bit loads and stores of words and bytes
    Field(0xF000, 0x8000, 6, 5),  # of halfwords
    Field(0xF000, 0x9000, 0, 8),  # on the stack
    Field(0xF800, 0x4800, 0, 8),  # of literals
    Field(0xE000, 0x2000, 0, 8),  # mov, cmp, add, sub
    Field(0xF800, 0xA800, 0, 8),  # add to sp
    Field(0xF500, 0xB100, 3, 5),  # cbz, cbnz
    Field(0xF800, 0xE000, 0, 11),  # b
    Field(0xF800, 0xD000, 0, 8),  # on a condition up to vc
    Field(0xFC00, 0xD800, 0, 8),  # up to lt
)
_decode = BatchDecoder(describe, _FIELDS)


def decode(codes: Sequence[bytes]) -> Decoded:
    return _decode(cut(codes))


def cut(codes: Sequence[bytes]) -> Cut:
    data, lengths = b"".join(codes), np.fromiter(map(len, codes), np.int64, len(codes))
    found, (counts, whole) = np.empty((2, len(data) // 2), np.int64), np.zeros((2, len(codes)), np.int64)
    count = _cut(len(data) // 3, np.frombuffer(data, np.uint8), lengths, found, counts, whole)
    leftovers = {block: whole.item(block) for block in (whole < lengths).nonzero()[0].tolist()}
    if leftovers:
        data = b"".join([code[: leftovers.get(block)] for block, code in enumerate(codes)])
    return Cut(data, found[0, :count], found[1, :count], counts, leftovers)


@Scan
def _cut(data: Any, lengths: Any, found: Any, counts: Any, whole: Any) -> int:
    """Finds keys and sizes, and how many of each block's bytes are whole instructions."""
    count = end = 0
    for block in range(len(lengths)):
        start = at = end
        end, states = start + lengths[block], 0  # a byte for each of the coming instructions
        while at + 2 <= end:
            key, size = data[at] + 256 * data[at + 1], 2
            if key >= FIRST_WIDE:
                if at + 4 > end:
                    break
                key, size = key + 65536 * (data[at + 2] + 256 * data[at + 3]), 4
            found[0, count], found[1, count] = key | (states & 255) << 32, size
            at, count, states = at + size, count + 1, states >> 8
            counts[block] += 1
            for later in range(4 if key & 0xFF00 == 0xBF00 else 0):  # an IT instruction, or a hint
                if key << later & 0xF:
                    state = IN_IT_BLOCK + (key >> 4 & 0xE | key << later >> 4 & 1)
                    states = states & ~(255 << 8 * later) | state << 8 * later
        whole[block] = at - start
    return count
