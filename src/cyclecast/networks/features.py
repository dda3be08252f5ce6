"""What an instruction's constants and addresses say about it, as numbers from a fixed set."""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.addresses import LINE, LOAD, STORE, Addresses
from cyclecast.compiled import Scan
from cyclecast.isa.blocks import Blocks
from cyclecast.isa.tabulating import record_test

_IMMEDIATE_EDGES = (
    *(-(2**31), -(2**15), -128, -1, 0, 1, 2, 4, 8, 9, 13, 16, 17, 25, 32, 33, 64, 128, 256, 2**15, 2**31),
)
_SIZE_EDGES = (2, 4, 8, 16, 32, 64)
_STRIDE_EDGES = (1, 9, 33, 64, 65, 257, 1 << 20)
_SIZES, _PLACEMENTS, _NEIGHBOURS = 7, 20, 8
_STRIDES = 2 * (len(_STRIDE_EDGES) + 1)

# Each column of the result has a range of its own; 0 is "nothing to say".
_RANGES = [2 * (len(_IMMEDIATE_EDGES) + 2), *[_SIZES * _PLACEMENTS, _STRIDES * _NEIGHBOURS] * 2]
_FIRSTS = tuple(accumulate(_RANGES, initial=1))
CONTEXT_WORDS = _FIRSTS[-1]


def _placements() -> NDArray[np.int8]:
    """By size class, offset in the line and stride: how often an access straddles a line, and half a line."""
    size = np.array([1, *_SIZE_EDGES], np.int16)[:, None, None]
    # An address that moves by 2^k × odd visits every offset that is congruent to it modulo 2^k.
    step, offset = (
        (1 << np.arange(7, dtype=np.int16))[None, None, :],
        np.arange(LINE, dtype=np.int16)[None, :, None],
    )

    def straddling(boundary: int) -> NDArray[np.floating]:
        period = np.minimum(step, boundary)
        return np.minimum((offset % period + size - 1) // period * period / boundary, 1)

    lines = np.searchsorted([0, 0.13, 0.3, 0.9], straddling(LINE))
    halves = np.where(straddling(32) > 0, 3, (straddling(size.clip(1, 4)) > 0) * 2)  # type: ignore[arg-type]
    return (lines * 4 + np.maximum(halves, straddling(size) > 0)).astype(np.int8)  # type: ignore[arg-type]


_TRAILING_ZEROS = np.array([6] + [(n & -n).bit_length() - 1 for n in range(1, LINE)])
_PLACEMENT = _placements().take(_TRAILING_ZEROS, axis=2)
_has_immediate = record_test(lambda record: record.has_immediate)


def describe_context(blocks: Blocks, addresses: Addresses) -> NDArray[np.int32]:
    """For each instruction: its constants, then the placement and pattern of its load and of its store."""
    words = np.zeros((len(blocks.instruction), len(_RANGES)), np.int32)
    constants = _has_immediate(blocks.instructions), blocks.immediate, blocks.displacement
    _describe(len(words), blocks.starts, blocks.instruction, *constants, *addresses[:3], _PLACEMENT, words)
    return words


@Scan
def _describe(
    starts: Any, instruction: Any, has_immediate: Any, immediate: Any, displacement: Any,
    sizes: Any, addresses: Any, strides: Any, placements: Any, words: Any,
) -> None:  # fmt: skip
    def rank(edges: tuple[int, ...], value: int) -> int:
        passed = 0
        for edge in edges:
            if edge > value:
                break
            passed += 1
        return passed

    def neighbour(size: int, address: int, stride: int, size_before: int, before: int) -> int:
        """How an access lies to the one before it."""
        gap = address - before
        # A moving pair shares a line on some passes only, so there the gap says more than this pass's lines.
        if address // LINE == before // LINE if stride % LINE == 0 else abs(gap) < LINE // 2:
            touches = gap == size_before or gap == -size
            return 0 if gap == 0 else 1 + 2 * touches + (address // 32 == before // 32)
        return 5 if address % LINE // 8 == before % LINE // 8 else 6 + (abs(gap) < 4096)

    for i in range(len(instruction)):
        constant = rank(_IMMEDIATE_EDGES, immediate[i]) + 1 if has_immediate[instruction[i]] else 0
        words[i, 0] = _FIRSTS[0] + 2 * constant + (displacement[i] != 0)
    for block in range(len(starts) - 1):
        for side, column in ((LOAD, 1), (STORE, 3)):
            first, last = starts[block], starts[block + 1] - 1
            while last >= first and not sizes[last, side]:
                last -= 1
            if last < first:
                continue
            # A block's first access follows the last of the pass before.
            size_before, before = sizes[last, side], addresses[last, side] - strides[last, side]
            for i in range(first, last + 1):
                if sizes[i, side]:
                    size, address, stride = sizes[i, side], addresses[i, side], strides[i, side]
                    size_class = rank(_SIZE_EDGES, size)
                    placement = placements[size_class, address % LINE, stride % LINE]
                    stride_class = rank(_STRIDE_EDGES, abs(stride)) * 2 + (stride % 512 == 0)
                    pattern = neighbour(size, address, stride, size_before, before)
                    words[i, column] = _FIRSTS[column] + size_class * _PLACEMENTS + placement
                    words[i, column + 1] = _FIRSTS[column + 1] + stride_class * _NEIGHBOURS + pattern
                    size_before, before = size, address
