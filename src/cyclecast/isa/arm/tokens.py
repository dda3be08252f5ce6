"""Arm instructions as the DeepPM and Ithemal tokenizers read them."""

import re
from collections.abc import Callable, Iterator, Sequence

from cyclecast.isa.blocks import decode_blocks
from cyclecast.isa.instruction import NO_REGISTER, Access, Read

# Capstone prints no # before an address, and a lane in hexadecimal from 10 up.
_ADDRESS = re.compile(r"(?:^|(?<=, ))(\d+)$")
_LANE = re.compile(r"\[(0x\w+)\]")


def token_texts(
    encodings: Sequence[bytes], disassemble: Callable[[bytes], tuple[str, str] | None]
) -> Iterator[str]:
    """Constants are printed without padding, so each is as wide as its value needs."""
    for encoding in encodings:
        mnemonic, operands = disassemble(encoding) or ("(bad)", "")
        operands = _ADDRESS.sub(lambda address: hex(int(address[1])), operands)
        yield f"{mnemonic} {_LANE.sub(lambda lane: f'[{int(lane[1], 16)}]', operands)}".strip()


def record_tokens(encodings: Sequence[bytes], isa: str) -> Iterator[tuple[str, ...]]:
    """Ithemal's form: the opcode, then what it reads and what it writes, implicit operands included.

    A register goes by its number in the records, whatever its width, so the opcode names its first operand's.
    """
    blocks = decode_blocks(encodings, isa, with_branch=True)
    for first, length in zip(blocks.starts.tolist(), blocks.lengths.tolist(), strict=False):
        if not length:  # a Thumb instruction that is valid only after IT
            yield ("<UNK>", "<END>")
            continue
        record, displacement = blocks.described(first), blocks.displacement[first]
        yield (
            record.form.partition(",")[0],
            "<SRCS>",
            *(f"<R{number}>" for number, role in record.reads if role not in (Read.BASE, Read.INDEX)),
            *["<CONST>"] * record.has_immediate,
            *_memory(record.load, displacement),
            "<DSTS>",
            *(f"<R{number}>" for number, _ in record.writes),
            *_memory(record.store, displacement),
            "<END>",
        )


def _memory(access: Access, displacement: int) -> list[str]:
    if not access.size:
        return []
    registers = [f"<R{number}>" for number in (access.base, access.index) if number != NO_REGISTER]
    return [
        "<MEM>",
        *registers,
        *["<CONST>"] * bool(access.offset + access.displaced * displacement),
        "</MEM>",
    ]
