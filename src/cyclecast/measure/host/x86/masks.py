"""Finding the pages of masked loads and stores.

An access whose mask is empty raises no fault, so its page would stay unmapped, and the core would spend
hundreds of cycles on each one. The same block without its masks runs first, and faults as usual.
"""

from collections.abc import Callable
from dataclasses import replace

from iced_x86 import Decoder, EncodingKind, Mnemonic, OpKind

from cyclecast.measure.host.job import Plan

_MASKED_MOVES = {Mnemonic.VMASKMOVPS, Mnemonic.VMASKMOVPD, Mnemonic.VPMASKMOVD, Mnemonic.VPMASKMOVQ}
_VEX, _EVEX = 0xC4, 0x62
_MASK_AND_ZEROING, _WIDE, _VPERMILPS = 0x87, 0x80, 0x0C


def unmasked(block: bytes) -> bytes:
    """Each masked access becomes a plain one of the same length and address."""
    code = bytearray(block)
    for each in Decoder(64, block):
        uses_memory = any(each.op_kind(operand) == OpKind.MEMORY for operand in range(each.op_count))
        if each.mnemonic in _MASKED_MOVES:
            start = code.index(_VEX, each.ip)
            code[start + 2] &= ~_WIDE
            code[start + 3] = _VPERMILPS
        elif each.encoding == EncodingKind.EVEX and uses_memory and not each.is_vsib:
            code[code.index(_EVEX, each.ip) + 3] &= ~_MASK_AND_ZEROING
    return bytes(code)


def scouted(plan: Callable[[bytes], Plan], block: bytes) -> Plan:
    planned, plain = plan(block), unmasked(block)
    if plain == block:
        return planned
    scouts = (replace(job, fewer=job.more) for job in plan(plain).jobs)
    return replace(
        planned, jobs=[replace(job, scout=scout) for job, scout in zip(planned.jobs, scouts, strict=True)]
    )
