"""Where a repeated block's loads and stores go, and which store each load reads from.

The block runs three times on stand-in values. Unknown registers and memory hold unrelated, aligned numbers;
sums and copies are followed exactly, and any other result is a hash of its inputs. So two addresses come
out close only where the code itself makes them so.
"""

import struct
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from cyclecast.compiled import Scan
from cyclecast.isa.blocks import Blocks, Integers
from cyclecast.isa.instruction import FIRST_SLOT, PROGRAM_COUNTER, REGISTERS, Access, Read, Sum
from cyclecast.isa.operands import Operands
from cyclecast.isa.tabulating import RecordTable

LOAD, STORE = 0, 1
LINE = 64
# How a load meets the latest store that overlaps it.
SAME_OPERAND, SAME_BYTES, SAME_START, INSIDE, PARTIAL = range(5)
OVERLAPS = 5

_COPIES = 3
_STORES_IN_FLIGHT = 128
_MASK = (1 << 46) - 1
_FIRST_ADDRESS_ROLE = Read.BASE
_ACCESS = len(Access._fields)
_SUM = 2 * _ACCESS
_IS_COPY = _SUM + len(Sum._fields)
_HAS_SEVERAL_RESULTS = _IS_COPY + 1
_SEED = _IS_COPY + 2
_pack = struct.Struct(f"={_SEED + 1}q").pack
_facts = RecordTable(
    lambda i: _pack(*i.load, *i.store, *i.sum, i.copies, i.has_several_results, crc32(i.form.encode())),
    np.int64,
)


class Addresses(NamedTuple):
    size: Integers  # (instruction, LOAD or STORE); 0 where there is no such access
    address: Integers  # likewise
    stride: Integers  # likewise: how far the address moves in one iteration
    source: Integers  # (instruction, 3): the store that it loads from or -1, iterations between, overlap


def follow_addresses(blocks: Blocks, operands: Operands) -> Addresses:
    facts, count = _facts(blocks.instructions).reshape(-1, _SEED + 1), len(blocks.instruction)
    size, address, stride = np.zeros((3, count, 2), np.int64)
    found = Addresses(size, address, stride, np.empty((count, 3), np.int64))
    scratch = np.zeros(2 * REGISTERS, np.int64), np.empty((_STORES_IN_FLIGHT, 6), np.int64)
    code = (
        blocks.starts,
        blocks.encoding,
        blocks.instruction,
        blocks.displacement,
        blocks.immediate,
        blocks.end,
    )
    _follow(count, *code, facts, blocks.registers, *operands, *found, *scratch)
    return found


@Scan
def _follow(
    starts: Any, encoding: Any, instruction: Any, displacement: Any, immediate: Any, end: Any,
    facts: Any, registers: Any, read_starts: Any, reads: Any, write_starts: Any, writes: Any,
    sizes: Any, address: Any, stride: Any, source: Any, values: Any, stores: Any,
) -> None:  # fmt: skip
    """`values` holds each register's value, and then the stand-in that it starts a block with."""

    def scramble(value: int) -> int:
        value = ((value ^ (value >> 23)) * 0x2545F4914F6D) & _MASK
        return (((value ^ (value >> 21)) * 0x3C79AC492BA7) & _MASK) >> 8 << 8

    def named(kind: int, number: int) -> int:
        return number if number < FIRST_SLOT else registers[kind, number - FIRST_SLOT]

    def locate(i: int, record: int, column: int) -> tuple[int, int]:
        """The address, and a number for the registers that make it."""
        base, index = named(encoding[i], facts[record, column + 1]), facts[record, column + 2]
        index = index and named(encoding[i], index)
        if base == PROGRAM_COUNTER:  # each target has a line of its own, as when it was measured
            at = scramble((end[i] + displacement[i]) & _MASK)
        else:
            at = values[base] + values[index] * facts[record, column + 3]
            at += facts[record, column + 4] + displacement[i] * facts[record, column + 5]
        return at & _MASK, base * REGISTERS + index

    for block in range(len(starts) - 1):
        first, last = starts[block], starts[block + 1]
        has_access = False
        for i in range(first, last):
            kind, load_size, store_size = (
                encoding[i],
                facts[instruction[i], 0],
                facts[instruction[i], _ACCESS],
            )
            for r in range(read_starts[kind], read_starts[kind + 1]):
                register = reads[r, 0]
                if not values[REGISTERS + register]:
                    values[REGISTERS + register] = scramble(register + 977)
                values[register] = values[REGISTERS + register]
            sizes[i, LOAD], sizes[i, STORE] = load_size, store_size
            source[i, 0] = source[i, 1] = source[i, 2] = -1
            has_access = has_access or load_size > 0 or store_size > 0
        stored = 0
        for copy in range(_COPIES if has_access else 0):
            for i in range(first, last):
                kind, record = encoding[i], instruction[i]
                inputs = 0
                for r in range(read_starts[kind], read_starts[kind + 1]):
                    if reads[r, 1] < _FIRST_ADDRESS_ROLE:
                        inputs = (inputs * 31 + values[reads[r, 0]]) & _MASK

                size = facts[record, 0]
                if size:
                    at, operand = locate(i, record, 0)
                    stride[i, LOAD], address[i, LOAD] = at - address[i, LOAD], at
                    loaded, source[i, 0] = scramble(at ^ 0x5BD1E995), -1
                    for age in range(min(stored, _STORES_IN_FLIGHT)):
                        s = (stored - 1 - age) % _STORES_IN_FLIGHT
                        gap = at - stores[s, 0]
                        if -size < gap < stores[s, 1]:
                            if gap < 0 or gap + size > stores[s, 1]:
                                overlap, loaded = PARTIAL, scramble(loaded ^ stores[s, 2])
                            elif gap > 0:
                                overlap, loaded = INSIDE, scramble(loaded ^ stores[s, 2])
                            elif size < stores[s, 1]:
                                overlap, loaded = SAME_START, stores[s, 2]
                            else:
                                overlap = SAME_OPERAND if stores[s, 5] == operand else SAME_BYTES
                                loaded = stores[s, 2]
                            source[i, 0], source[i, 1] = stores[s, 3], copy - stores[s, 4]
                            source[i, 2] = overlap
                            break
                    inputs = (inputs * 31 + loaded) & _MASK

                result = inputs
                if not facts[record, _IS_COPY]:
                    result = scramble((inputs + facts[record, _SEED] + immediate[i] * 8191) & _MASK)
                if facts[record, _ACCESS]:
                    at, operand = locate(i, record, _ACCESS)
                    stride[i, STORE], address[i, STORE] = at - address[i, STORE], at
                    s = stored % _STORES_IN_FLIGHT
                    stores[s, 0], stores[s, 1], stores[s, 2] = at, facts[record, _ACCESS], result
                    stores[s, 3], stores[s, 4], stores[s, 5] = i, copy, operand
                    stored += 1

                target, total = facts[record, _SUM], 0
                if target:
                    target, left = named(kind, target), named(kind, facts[record, _SUM + 1])
                    if left == PROGRAM_COUNTER:
                        total = scramble((end[i] + displacement[i]) & _MASK)
                    else:
                        total = values[named(kind, facts[record, _SUM + 2])] * facts[record, _SUM + 3]
                        total += values[left] + immediate[i] * facts[record, _SUM + 4]
                        total += displacement[i] * facts[record, _SUM + 5]
                for w in range(write_starts[kind], write_starts[kind + 1]):
                    values[writes[w, 0]] = result
                    if facts[record, _HAS_SEVERAL_RESULTS]:
                        result = scramble(result + 1)
                if target:
                    values[target] = (total + facts[record, _SUM + 6]) & _MASK
