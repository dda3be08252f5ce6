"""How far a path's real cycles may lie from its figure, for what the code does not fix."""

from typing import Any

import numpy as np

from cyclecast.compiled import Scan
from cyclecast.core.correction import FORWARDING_SLACK
from cyclecast.core.machine import Floats
from cyclecast.core.pipeline import TOTAL
from cyclecast.core.table import Core

_OPERAND_SPREAD = 0.4  # of the time in divides, which are quicker or slower with their operands
_CHAIN_BOUND = 0.9  # the share of its cycles from which a path waits for its longest chain
_GUESS_CYCLES = 10  # by which the row of a like form may be off
_USUAL_ALIGNMENT, _LINE = 16, 64  # bytes: what `malloc` promises, and a cache line


def widened(low: Floats, high: Floats, cycles: Floats, totals: Floats, core: Core) -> tuple[Floats, Floats]:
    if np.count_nonzero(totals[:, [TOTAL.varying, TOTAL.forwarded, TOTAL.renamed]]):
        forwarded = totals[:, TOTAL.forwarded] + totals[:, TOTAL.renamed] * (core.same_base_forwarding > 1)
        forwarded *= totals[:, TOTAL.chain] > _CHAIN_BOUND * totals[:, TOTAL.cycles]
        varying = np.minimum(
            totals[:, TOTAL.varying] + forwarded * FORWARDING_SLACK / _OPERAND_SPREAD, cycles
        )
        varying *= _OPERAND_SPREAD
        low, high = np.minimum(low, cycles - varying), np.maximum(high, cycles + varying)
    return low, np.maximum(high, badly_placed(totals, core))


def with_guesses(
    low: Floats, high: Floats, cycles: Floats, guesses: Floats, most: float
) -> tuple[Floats, ...]:
    """`guesses` counts the executions that only a like form's row timed. `most` is a factor."""
    spread = np.minimum(1 + guesses * _GUESS_CYCLES / cycles.clip(1e-9), most)
    return np.minimum(low, cycles / spread), np.maximum(high, cycles * spread)


def badly_placed(totals: Floats, core: Core) -> Floats:
    """The cycles of the loads or the stores, if arrays that the file does not place split and alias."""
    cycles, ports = np.empty(len(totals)), max(core.vector_load_ports.bit_count(), 1)
    costs = core.aliasing_replays, core.store_to_same_line, core.split_store + core.store_to_new_line
    _misplace(len(totals), totals, ports, *map(float, costs), cycles)
    return cycles


@Scan
def _misplace(totals: Any, ports: int, replays: float, store: float, split_store: float, cycles: Any) -> None:
    def splits(path: int, general: int, vector: int, lines: int) -> float:
        """The share of accesses that cross a line."""
        size = totals[path, lines] * _LINE / max(totals[path, general] + totals[path, vector], 1e-9)
        return size / _LINE * (size > _USUAL_ALIGNMENT)

    for path in range(len(cycles)):
        loads, stores = totals[path, TOTAL.floating_loads], totals[path, TOTAL.floating_stores]
        split_loads = loads * splits(path, TOTAL.loads, TOTAL.vector_loads, TOTAL.load_bytes)
        split_stores = stores * splits(path, TOTAL.stores, TOTAL.vector_stores, TOTAL.store_bytes)
        loading = (loads + split_loads + min(loads, stores) * replays) / ports
        cycles[path] = max(loading, stores * store + split_stores * split_store)
