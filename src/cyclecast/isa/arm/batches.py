"""Decoding many blocks at once, when each instruction has been turned into a number."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from cyclecast.compiled import Scan
from cyclecast.isa.arm.records import Described
from cyclecast.isa.blocks import (
    DISPLACEMENT,
    ENCODING_FACTS,
    IMMEDIATE,
    RECORD,
    START,
    STOP,
    Decoded,
    Integers,
    offsets,
)
from cyclecast.isa.instruction import FIRST_SLOT, SLOTS, Instruction, with_registers

_NAMED = 4  # the most register fields in an instruction
_REGISTER_BITS = 31
_FIRST_SPECIAL = 30  # a link register, a stack pointer or a zero, which a description depends on
_UNIT_FACTS = 2 + 2 * SLOTS
_pack = struct.Struct(f"={_UNIT_FACTS}q").pack


class Field(NamedTuple):
    """In encodings where `bits & mask == match`, a constant of `width` bits that starts at bit `low`."""

    mask: int
    match: int
    low: int
    width: int
    is_signed: bool = False


class Named(NamedTuple):
    """Where `bits & mask == match`, fields of five bits that start at `lows` name all the registers."""

    mask: int
    match: int
    lows: tuple[int, ...]


class Cut(NamedTuple):
    """Blocks cut into instructions."""

    data: bytes  # the instructions, end to end
    keys: Integers  # each instruction's bytes, little-endian, and above bit 32 whatever else describes it
    sizes: Integers
    counts: Integers  # for each block
    leftovers: dict[int, int]  # block: the offset of a last instruction that is cut short


def cut_words(codes: Sequence[bytes]) -> Cut:
    counts, spare = np.divmod(np.fromiter(map(len, codes), np.int64, len(codes)), 4)
    leftovers = {block: 4 * counts.item(block) for block in spare.nonzero()[0].tolist()}
    data = b"".join([code[: len(code) & ~3] for code in codes] if leftovers else codes)
    keys = np.frombuffer(data, "<u4").astype(np.int64)
    return Cut(data, keys, np.full(len(keys), 4), counts, leftovers)


class BatchDecoder:
    """Describes only units: instructions whose constants are 1, and whose registers are the first few."""

    def __init__(
        self,
        describe: Callable[[int], Described | None],
        fields: Sequence[Field],
        named: Sequence[Named] = (),
        register_files: Sequence[int] = (),
    ) -> None:
        """The first of `named` that matches counts. `register_files` holds each kind of register's first."""
        self._describe = describe
        self._fields = np.array(fields, np.int64)
        rows = [(mask, match, len(lows), *lows, *[0] * (_NAMED - len(lows))) for mask, match, lows in named]
        self._named = np.array(rows, np.int64).reshape(-1, 3 + _NAMED)
        self._stand_ins = {
            first + field: (first, field) for first in register_files for field in range(_NAMED)
        }
        self._slotted: dict[Instruction, Instruction] = {}
        self._unit = lru_cache(maxsize=1 << 18)(self._describe_unit)

    def __call__(self, cut: Cut) -> Decoded:
        sequence, firsts = _number_distinct(cut.keys)
        units, factors = cut.keys[firsts], np.empty((len(firsts), 1 + _NAMED), np.int64)
        _factor(len(units), self._fields, self._named, units, factors)
        unit_of, unit_firsts = _number_distinct(units)
        found = list(map(self._unit, units[unit_firsts].tolist()))
        counts, undecoded, positions = cut.counts, cut.leftovers, offsets(cut.sizes)
        if None in found:
            is_known = np.array([unit is not None for unit in found])
            found, is_kept = list(filter(None, found)), is_known[unit_of]
            sequence, counts, stops = _up_to_unknown(sequence, counts, positions, is_kept)
            undecoded, firsts, factors = undecoded | stops, firsts[is_kept], factors[is_kept]
            unit_of = (np.cumsum(is_known) - 1)[unit_of[is_kept]]

        records, rows = zip(*found, strict=True) if found else ((), ())
        record_of, record_firsts = _number_distinct(np.fromiter(map(id, records), np.int64, len(records)))
        unit_facts = np.frombuffer(b"".join(rows), np.int64).reshape(-1, _UNIT_FACTS)
        facts = np.empty((len(firsts), ENCODING_FACTS), np.int64)
        registers = np.zeros((len(firsts), SLOTS), np.uint8)
        _expand(len(firsts), firsts, positions, factors, unit_of, unit_facts, record_of, facts, registers)
        instructions = list(map(records.__getitem__, record_firsts.tolist()))
        return Decoded(cut.data, instructions, facts, registers, sequence, counts, undecoded)

    def _describe_unit(self, unit: int) -> tuple[Instruction, bytes] | None:
        """Its record, and packed: its constants, then each slot's register file and field."""
        described = self._describe(unit >> 1)
        if described is None:
            return None
        record, displacement, immediate = described
        fillers = [0] * (2 * SLOTS)
        if unit & 1:
            held = dict.fromkeys(number for number, _ in record.reads + record.writes)
            stand_ins = [number for number in held if number in self._stand_ins]
            record = with_registers(record, {number: FIRST_SLOT + k for k, number in enumerate(stand_ins)})
            record = self._slotted.setdefault(record, record)
            fillers[: 2 * len(stand_ins)] = chain.from_iterable(map(self._stand_ins.__getitem__, stand_ins))
        return record, _pack(displacement, immediate, *fillers)


def _up_to_unknown(
    sequence: Integers, counts: Integers, positions: Integers, is_known: Any
) -> tuple[Integers, Integers, dict[int, int]]:
    """The sequence and counts with each block stopped at its first unknown encoding, and those offsets."""
    starts, owner = offsets(counts), np.repeat(np.arange(len(counts)), counts)
    unknown = np.flatnonzero(~is_known[sequence])
    blocks, first = np.unique(owner[unknown], return_index=True)
    stops, counts = unknown[first], counts.copy()
    counts[blocks] = stops - starts[blocks]
    is_kept = np.arange(len(owner)) - starts[owner] < counts[owner]
    places = zip(blocks.tolist(), (positions[stops] - positions[starts[blocks]]).tolist(), strict=True)
    return (np.cumsum(is_known) - 1)[sequence[is_kept]], counts, dict(places)


def _number_distinct(keys: Integers) -> tuple[Integers, Integers]:
    """Each key's number, and where each number first occurs."""
    numbers, firsts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    hashed = np.zeros(2 << len(keys).bit_length(), np.int32)
    return numbers, firsts[: _number(len(keys) // 4, keys, numbers, firsts, hashed)]


@Scan
def _number(keys: Any, numbers: Any, firsts: Any, hashed: Any) -> int:
    distinct = 0
    for i in range(len(keys)):
        slot = (keys[i] ^ keys[i] >> 21) * 0x9E3779B1 >> 24 & (len(hashed) - 1)
        while hashed[slot] and keys[firsts[hashed[slot] - 1]] != keys[i]:
            slot = (slot + 1) & (len(hashed) - 1)
        if not hashed[slot]:
            firsts[distinct], distinct = i, distinct + 1
            hashed[slot] = distinct
        numbers[i] = hashed[slot] - 1
    return distinct


@Scan
def _factor(fields: Any, named: Any, units: Any, factors: Any) -> None:
    """Turn keys into twice their units, plus one if registers were renamed, and note what was taken out."""
    for i in range(len(units)):
        key = unit = units[i]
        factors[i, 0], is_renamed = 1, 0
        for row in range(len(fields)):
            if key & fields[row, 0] == fields[row, 1]:
                low, width = fields[row, 2], fields[row, 3]
                value = key >> low & (1 << width) - 1
                if value:  # zero can be an alias
                    unit -= value - 1 << low
                    factors[i, 0] = value - (value >> width - 1 << width) * fields[row, 4]
                break
        for row in range(len(named)):
            if key & named[row, 0] == named[row, 1]:
                for field in range(named[row, 2]):
                    low, same, is_renamed = named[row, 3 + field], 0, 1
                    factors[i, 1 + field] = number = key >> low & _REGISTER_BITS
                    if number < _FIRST_SPECIAL:
                        while factors[i, 1 + same] != number:
                            same += 1
                        unit += same - number << low
                break
        units[i] = 2 * unit + is_renamed


@Scan
def _expand(
    firsts: Any, positions: Any, factors: Any, unit_of: Any, unit_facts: Any, record_of: Any,
    facts: Any, registers: Any,
) -> None:  # fmt: skip
    """Put each encoding's own constants and registers back."""
    for i in range(len(firsts)):
        unit = unit_of[i]
        facts[i, START], facts[i, STOP] = positions[firsts[i]], positions[firsts[i] + 1]
        facts[i, DISPLACEMENT] = unit_facts[unit, 0] * factors[i, 0]
        facts[i, IMMEDIATE], facts[i, RECORD] = unit_facts[unit, 1] * factors[i, 0], record_of[unit]
        for slot in range(SLOTS):
            if not unit_facts[unit, 2 + 2 * slot]:
                break
            registers[i, slot] = (
                unit_facts[unit, 2 + 2 * slot] + factors[i, 1 + unit_facts[unit, 3 + 2 * slot]]
            )
