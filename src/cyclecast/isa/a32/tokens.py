"""A32 instructions as the DeepPM and Ithemal tokenizers read them."""

from functools import partial

from cyclecast.isa import A32
from cyclecast.isa.a32.describe import disassemble
from cyclecast.isa.arm.tokens import record_tokens, token_texts

texts = partial(token_texts, disassemble=disassemble)
operand_lists = partial(record_tokens, isa=A32)
