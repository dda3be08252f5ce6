"""Thumb instructions as the DeepPM and Ithemal tokenizers read them."""

from functools import partial

from cyclecast.isa import THUMB
from cyclecast.isa.arm.tokens import record_tokens, token_texts
from cyclecast.isa.thumb.describe import disassemble

texts = partial(token_texts, disassemble=disassemble)
operand_lists = partial(record_tokens, isa=THUMB)
