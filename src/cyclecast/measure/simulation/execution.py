"""What a simulator is given: decoded instructions, and which of their branches are taken."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.joined import Joined
from cyclecast.errors import CyclecastError
from cyclecast.isa.blocks import Blocks, Integers, decode_blocks, offsets
from cyclecast.isa.instruction import PROGRAM_COUNTER, Access, Instruction

Trace = Sequence[tuple[int, bytes]]  # the address and encoding of each executed instruction


class Execution(NamedTuple):
    blocks: Blocks
    is_taken: NDArray[np.bool_]  # for each instruction of each block
    lands_badly: NDArray[np.bool_]  # likewise: it jumps to an instruction that straddles two words
    repeats: bool  # each block runs back to back for ever, not once
    stalls: NDArray[np.float64] | None = None  # for each instruction, where its trace had events; see Memory


class Simulated(NamedTuple):
    values: NDArray[np.float64]  # for each block
    untimed: frozenset[int] = frozenset()  # indexes of the distinct instructions that have no timing
    each: NDArray[np.float64] | None = (
        None  # of a block that runs once: the cycles that each instruction adds
    )


def mnemonic(instruction: Instruction) -> str:
    """Without its data type."""
    return instruction.form.partition(" ")[0].partition(".")[0]


def words(access: Access) -> int:
    return -(-access.size // 4)


def reads_flash(instruction: Instruction) -> bool:
    """Only data that lies among the code is known to be in flash."""
    return bool(instruction.load.size) and instruction.load.base == PROGRAM_COUNTER


def repeated(blocks: Blocks) -> Execution:
    """Any branch left in a body is its last instruction, and is taken."""
    is_branch = np.array([i.is_branch for i in blocks.instructions], bool)[blocks.instruction]
    return Execution(blocks, is_branch, np.zeros_like(is_branch), repeats=True)


def along(joined: Joined, stalls: NDArray[np.float64]) -> Execution:
    """Each path as one block, which runs once."""
    last = joined.step_starts[1:] - 1
    blocks, is_taken = joined.as_blocks(), np.zeros(len(joined.rows), bool)
    is_taken[last[joined.is_taken & (np.diff(joined.step_starts) > 0)]] = True
    sizes = np.array(list(map(len, blocks.encodings)))[blocks.encoding]
    return Execution(blocks, is_taken, _lands_badly(blocks.end - sizes, sizes, is_taken), False, stalls)


def _lands_badly(addresses: Integers, sizes: Integers, is_taken: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return is_taken & np.append((addresses % 4 + sizes > 4)[1:], False)


def traced(trace: Trace, isa: str) -> Execution:
    """The trace as one block. A branch at its very end counts as taken."""
    if not trace:
        raise CyclecastError("the trace is empty")
    addresses, encodings = np.array([address for address, _ in trace]), [code for _, code in trace]
    alone = decode_blocks(encodings, isa, with_branch=True)
    if len(strange := np.flatnonzero(alone.lengths != 1)):
        raise CyclecastError(f"the trace's bytes at {addresses[strange[0]]:#x} are not one {isa} instruction")
    is_branch = repeated(alone).is_taken
    # An IT instruction changes those after it, so they are decoded again in runs.
    cuts = sorted({0, *(np.flatnonzero(is_branch) + 1).tolist(), *range(0, len(trace), 50_000), len(trace)})
    runs = decode_blocks([b"".join(encodings[a:b]) for a, b in pairwise(cuts)], isa, True)
    sizes, count = np.array(list(map(len, encodings))), np.array([len(trace)])
    is_taken = is_branch & np.append(addresses[1:] != (addresses + sizes)[:-1], True)
    blocks = replace(runs, starts=offsets(count), counts=count, end=sizes.cumsum())
    return Execution(blocks, is_taken, _lands_badly(addresses, sizes, is_taken), repeats=False)
