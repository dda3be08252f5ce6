"""A block as the shares of its kinds of instruction, which the MLP baseline reads."""

from typing import ClassVar

import numpy as np

from cyclecast.isa.blocks import Blocks, Integers, members
from cyclecast.isa.instruction import Instruction
from cyclecast.networks.encoding import Batch
from cyclecast.networks.vocabulary import Vocabulary


def _kind(instruction: Instruction) -> str:
    """The mnemonic and the access mode."""
    is_indirect = instruction.load.size or instruction.store.size
    mode = "indirect" if is_indirect else "immediate" if instruction.has_immediate else "direct"
    return f"{instruction.form.partition(' ')[0]} {mode}"


class MixEncoding:
    RESERVED: ClassVar[tuple[str, ...]] = ("<UNK>",)
    UNKNOWN: ClassVar[str] = "<UNK>"
    LONGEST: ClassVar[int | None] = None
    CUTS_BY_LENGTH = False

    @staticmethod
    def words(blocks: Blocks) -> set[str]:
        return {_kind(blocks.instructions[index]) for index in np.unique(blocks.instruction).tolist()}

    def __init__(self, blocks: Blocks, vocabulary: Vocabulary) -> None:
        kinds = np.array(vocabulary.numbers(map(_kind, blocks.instructions)), np.int64)
        self._kinds, self._starts, self.sizes = kinds[blocks.instruction], blocks.starts, blocks.lengths

    def batch(self, chosen: Integers) -> Batch:
        lengths = self.sizes[chosen]
        return {
            "kinds": self._kinds[members(self._starts[chosen], lengths)],
            "owner": np.repeat(np.arange(len(chosen)), lengths),
            "lengths": lengths[:, None].astype(np.float32),
        }
