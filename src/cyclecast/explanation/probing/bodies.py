"""Straight code as an explanation needs it: text, records and registers, beside the network's reading."""

from collections.abc import Sequence
from dataclasses import dataclass

from cyclecast.explanation.probing.core import Core
from cyclecast.explanation.probing.prober import Reading, Sketch
from cyclecast.isa.blocks import decode_blocks
from cyclecast.isa.instruction import Instruction
from cyclecast.isa.operands import Operands, tabulate_operands
from cyclecast.labels.kinds import Definition

Uses = list[tuple[int, int]]  # (register, role)


@dataclass(slots=True)
class Body:
    texts: Sequence[str]  # these run on to a final branch that the network does not see
    records: list[Instruction]
    is_loop: bool
    definition: Definition
    sketch: Sketch
    plain: Sketch  # for the unrolled network, which prices parts of the body
    reading: Reading
    _encodings: list[int]
    _operands: Operands

    def reads(self, instruction: int) -> Uses:
        first, last = self._operands.read_starts[self._encodings[instruction] :][:2]
        return self._operands.reads[first:last].tolist()

    def writes(self, instruction: int) -> Uses:
        first, last = self._operands.write_starts[self._encodings[instruction] :][:2]
        return self._operands.writes[first:last].tolist()


def read_bodies(
    core: Core, codes: Sequence[bytes], texts: Sequence[Sequence[str]], is_loop: bool
) -> list[Body]:
    """Each of `codes` must be a block that has a figure, and is more than an unrolled branch."""
    if not codes:
        return []
    definition: Definition = "loop" if is_loop and core.has_loop_labels else "unrolled"
    blocks = decode_blocks(codes, core.isa, with_branch=definition == "loop")
    prober, operands = core.prober(definition), tabulate_operands(blocks)
    sketches = prober.sketches(blocks)
    plain = sketches if definition == "unrolled" else core.unrolled.sketches(blocks)
    bodies = []
    for index, reading in enumerate(prober(sketches)):
        rows = slice(*blocks.starts[index : index + 2])
        records = [blocks.instructions[record] for record in blocks.instruction[rows].tolist()]
        views = sketches[index], plain[index], reading
        bodies.append(
            Body(texts[index], records, is_loop, definition, *views, blocks.encoding[rows].tolist(), operands)
        )
    return bodies
