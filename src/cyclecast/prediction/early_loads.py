"""Loads whose wait is not what the tracer's caches say, because those have no clock and follow no wrong path.

A load from a line that is still on its way shows as a hit, but waits with the load that missed. And while a
branch waits for a miss, the core runs on along its guess. If that is wrong but soon rejoins the true path, it
has already started the later misses whose addresses do not depend on the way taken.
"""

from typing import Any

import numpy as np

from cyclecast.analysis.joined import Joined
from cyclecast.compiled import Scan
from cyclecast.core.machine import Floats
from cyclecast.core.pipeline import STALL
from cyclecast.core.table import Core
from cyclecast.isa.blocks import Integers
from cyclecast.isa.instruction import REGISTERS, Read, Write
from cyclecast.isa.operands import Operands

_ADDRESS, _TRACKED = Read.BASE, Write.TRACKED
_LINE = 64  # bytes
_NEARBY = 32  # instructions, within which two loads by the same registers start together
_LONGEST_DETOUR = 16  # blocks that the wrong path and the true one run between them before they meet
_RECENT = 16  # misses
_READY, _WRITER, _DIVERGED = range(3)  # of a register
_KEY, _DISPLACEMENT, _WHEN, _LATENCY = range(4)  # of a recent miss


def _likeliest_successors(joined: Joined) -> Integers:
    """The commonest two of each block, or -1."""
    block, count = joined.paths.block, len(joined.blocks)
    goes_on = np.diff(joined.paths.owner) == 0
    pairs, runs = np.unique((block[:-1] * count + block[1:])[goes_on], return_counts=True)
    source, target = np.divmod(pairs[np.lexsort((-runs, pairs // count))], count)
    rank = np.arange(len(source)) - np.searchsorted(source, source)
    successors = np.full((count, 2), -1)
    successors[source[rank < 2], rank[rank < 2]] = target[rank < 2]
    return successors


def retime_loads(
    joined: Joined, operands: Operands, core: Core, is_load: np.ndarray, fed_by: Integers, stalls: Floats
) -> None:
    """Change the latencies in `stalls`. `fed_by` has the store that each execution loads from, or -1."""
    blocks, paths = joined.blocks, joined.paths
    _retime(
        len(stalls), paths.starts, paths.block, joined.step_starts, _likeliest_successors(joined),
        blocks.starts, blocks.encoding, blocks.displacement, *operands, is_load, fed_by,
        float(core.window), float(core.width), stalls,
        np.zeros((REGISTERS, 3)), np.zeros((_RECENT, 4)), np.zeros(len(stalls), np.int64),
    )  # fmt: skip


@Scan
def _retime(
    path_starts: Any, block: Any, step_starts: Any, successors: Any,
    block_starts: Any, encoding: Any, displacement: Any,
    read_starts: Any, reads: Any, write_starts: Any, writes: Any, is_load: Any, fed_by: Any,
    window: float, width: float, stalls: Any, registers: Any, recent: Any, diverged: Any,
) -> None:  # fmt: skip
    """Its clock counts only misses and mispredictions. A value that the wrong path got wrong has diverged."""

    def rejoin(step: int, end: int, guess: int) -> int:
        """The step at which the wrong path meets the true one, or -1. What it wrote until then diverges."""
        other = successors[block[step - 1], int(successors[block[step - 1], 0] == block[step])]
        wrong, meeting, depth, shortest = other, -1, 0, _LONGEST_DETOUR
        for passed in range(_LONGEST_DETOUR):
            if wrong < 0 or passed >= shortest:
                break
            for later in range(step, min(step + shortest - passed, end)):
                if block[later] == wrong:
                    meeting, depth, shortest = later, passed, later - step + passed
                    break
            wrong = successors[wrong, 0]
        for _ in range(depth):
            for row in range(block_starts[other], block_starts[other + 1]):
                for w in range(write_starts[encoding[row]], write_starts[encoding[row] + 1]):
                    if writes[w, 1] != _TRACKED:
                        registers[writes[w, 0], _DIVERGED] = guess
            other = successors[other, 0]
        return meeting

    now, guess = 0.0, 0
    for path in range(len(path_starts) - 1):
        first, end = path_starts[path], path_starts[path + 1]
        for register in range(REGISTERS):
            registers[register, _READY] = 0
        resumed, reach, rejoined = step_starts[first], 0, 0
        done = guessed = resolved = 0.0
        for step in range(first, end):
            start = step_starts[step]
            if step > first and start < step_starts[step + 1] and stalls[start, STALL.redirect]:
                if done - now > stalls[start, STALL.redirect]:  # the branch waited for a miss
                    guess, guessed, resolved = guess + 1, now, done
                    reach = start + int(min(window, (done - now) * width))
                now, resumed = max(now, done) + stalls[start, STALL.redirect], start
                if start < reach:
                    rejoined = rejoin(step, end, guess)
                    reach *= rejoined >= 0
            for i in range(start, step_starts[step + 1]):
                row = block_starts[block[step]] + i - start
                kind, address, key, done = encoding[row], 0.0, 0, 0.0
                has_diverged = address_diverged = step < rejoined
                for r in range(read_starts[kind], read_starts[kind + 1]):
                    register = reads[r, 0]
                    done = max(done, registers[register, _READY])
                    has_diverged |= registers[register, _DIVERGED] == guess
                    if reads[r, 1] >= _ADDRESS:
                        address = max(address, registers[register, _READY])
                        address_diverged |= registers[register, _DIVERGED] == guess
                        key = (key * 1021 + int(registers[register, _WRITER]) * 61 + register) % (1 << 40)
                if is_load[i]:
                    latency, slot = stalls[i, STALL.load], key % _RECENT
                    if latency:
                        early = max(address, guessed)
                        if i < reach and not address_diverged and early < resolved:
                            latency = min(max(early + latency - max(address, now), 0.0), latency)
                        recent[slot, _KEY], recent[slot, _DISPLACEMENT] = key, displacement[row]
                        recent[slot, _WHEN], recent[slot, _LATENCY] = i, latency
                    elif (
                        recent[slot, _KEY] == key
                        and recent[slot, _WHEN] >= max(i - _NEARBY, resumed)
                        and abs(recent[slot, _DISPLACEMENT] - displacement[row]) < _LINE
                    ):
                        latency = recent[slot, _LATENCY]
                    stalls[i, STALL.load] = latency
                    if latency:
                        done = max(done, max(address, now) + latency)
                    has_diverged |= fed_by[i] >= 0 and diverged[fed_by[i]] == guess
                diverged[i] = guess if has_diverged else -1
                for w in range(write_starts[kind], write_starts[kind + 1]):
                    register = writes[w, 0]
                    registers[register, _WRITER] = i
                    if writes[w, 1] != _TRACKED:
                        registers[register, _READY], registers[register, _DIVERGED] = done, diverged[i]
