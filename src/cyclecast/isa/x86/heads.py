"""What iced-x86 has said about instructions so far, in arrays that compiled scans can read.

An instruction's head is its bytes up to its constants. It settles the length, the record and where the
constants lie, so iced-x86 is asked once for each head. No head starts with another, so a trie finds them.
"""

import struct

import iced_x86 as iced
import numpy as np

from cyclecast.isa.instruction import SLOTS, Instruction
from cyclecast.isa.x86.sharing import shared_record, with_filler

LONGEST = 15  # bytes in an instruction
# A head's facts. Its registers follow them.
RECORD_NUMBER, DISPLACEMENT_AT, DISPLACEMENT_SIZE, SCALE, IMMEDIATE_AT, IMMEDIATE_SIZE = range(6)
FIRST_REGISTER = 6

_ROW = struct.Struct(f"={FIRST_REGISTER + SLOTS}i")
_NODE = 256  # entries, one for each next byte
_MOST_ENTRIES = _NODE << 17


class Heads:
    def __init__(self) -> None:
        self.records: list[Instruction] = []
        self.facts = np.zeros((64, FIRST_REGISTER + SLOTS), np.int32)
        # An entry is 0 if unknown, else where the next node starts, or -(16 × a head's index + the length).
        self.trie = np.zeros(32 * _NODE, np.int32)
        self.count = 0
        self._free = _NODE
        self._numbers: dict[int, int] = {}  # by a record's identity

    def learn(self, code: bytes) -> bool:
        """Add the instruction that `code` starts with, if it is one."""
        decoder = iced.Decoder(64, code)
        decoded = decoder.decode()
        if not decoded:
            return False
        at, length = decoder.get_constant_offsets(decoded), len(decoded)
        displacement_at, displacement_size = at.displacement_offset, at.displacement_size
        immediate_at, immediate_size = at.immediate_offset, at.immediate_size + at.immediate_size2  # `enter`
        first = displacement_at if displacement_size else immediate_at
        ends_in_constants = first + displacement_size + immediate_size == length  # or in an operand or opcode
        scale = 1
        if decoded.encoding != iced.EncodingKind.LEGACY:  # whose constants may be scaled, or hold a register
            decoded = with_filler(code, at)
            scale = decoded.memory_displacement if displacement_size == 1 else 1
        record, registers = shared_record(decoded, code, at)
        if id(record) not in self._numbers:
            self.records.append(record)
            self._numbers[id(record)] = len(self.records) - 1
        index, self.count = self.count, self.count + 1
        if index >= len(self.facts):
            self.facts = np.concatenate((self.facts, np.zeros_like(self.facts)))
        layout = displacement_at, displacement_size, scale, immediate_at, immediate_size
        _ROW.pack_into(self.facts.data, index * _ROW.size, self._numbers[id(record)], *layout, *registers)
        self._insert(code[: first if ends_in_constants else length], -(16 * index + length))
        return True

    def _insert(self, head: bytes, leaf: int) -> None:
        if self._free + LONGEST * _NODE > len(self.trie):
            grown = np.zeros(min(4 * len(self.trie), _MOST_ENTRIES), np.int32)
            if len(grown) > len(self.trie):
                grown[: len(self.trie)] = self.trie
                self.trie = grown
            else:  # only made-up code has so many heads; they are learned again as they come
                self.trie, self._free = grown, _NODE
        trie, node = self.trie.data, 0
        for byte in head[:-1]:
            if not trie[node + byte]:
                self._free += _NODE
                trie[node + byte] = self._free - _NODE
            node = trie[node + byte]
        trie[node + head[-1]] = leaf
