"""A function's instructions, decoded when first asked for, and a limit on the work done on them."""

from functools import reduce
from operator import or_
from typing import Any

from cyclecast.analysis.program import Block
from cyclecast.isa.semantics import Meaning, Semantics


class OutOfWorkError(Exception):
    pass


class Code:
    def __init__(self, semantics: Semantics, blocks: list[Block], work: int) -> None:
        self.semantics, self.blocks = semantics, blocks
        self._work = work
        self._decoded: dict[int, tuple[list[Any], list[int], int]] = {}
        self._meanings: dict[tuple[int, int], Meaning] = {}

    def spend(self, work: int) -> None:
        self._work -= work
        if self._work < 0:
            raise OutOfWorkError

    def writes(self, block: int) -> list[int]:
        """A mask for each instruction."""
        return (self._decoded.get(block) or self._decode(block))[1]

    def written(self, block: int) -> int:
        return (self._decoded.get(block) or self._decode(block))[2]

    def meaning(self, block: int, index: int) -> Meaning:
        found = self._meanings.get((block, index))
        if found is None:
            instruction = (self._decoded.get(block) or self._decode(block))[0][index]
            found = self._meanings[block, index] = self.semantics.meaning(instruction)
        return found

    def _decode(self, block: int) -> tuple[list[Any], list[int], int]:
        instructions, masks = self.semantics.decode(self.blocks[block].address, self.blocks[block].code)
        decoded = self._decoded[block] = instructions, masks, reduce(or_, masks, 0)
        return decoded
