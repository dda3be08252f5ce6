"""How far a path's real cycles may lie from its figure, for what the code does not fix."""

import numpy as np

from cyclecast.core.machine import Floats
from cyclecast.core.pipeline import TOTAL
from cyclecast.core.table import Core

_OPERAND_SPREAD = 0.4  # of the time in divides, which are quicker or slower with their operands
_GUESS_CYCLES = 10  # by which the row of a like form may be off
_USUAL_ALIGNMENT, _LINE = 16, 64  # bytes: what `malloc` promises, and a cache line


def widened(low: Floats, high: Floats, cycles: Floats, totals: Floats, core: Core) -> tuple[Floats, Floats]:
    if np.count_nonzero(totals[:, TOTAL.varying]):
        varying = np.minimum(totals[:, TOTAL.varying], cycles) * _OPERAND_SPREAD
        low, high = np.minimum(low, cycles - varying), np.maximum(high, cycles + varying)
    if np.count_nonzero(totals[:, TOTAL.floating_loads : TOTAL.floating_stores + 1]):
        high = np.maximum(high, badly_placed(totals, core))
    return low, high


def with_guesses(
    low: Floats, high: Floats, cycles: Floats, guesses: Floats, most: float
) -> tuple[Floats, ...]:
    """`guesses` counts the executions that only a like form's row timed. `most` is a factor."""
    spread = np.minimum(1 + guesses * _GUESS_CYCLES / cycles.clip(1e-9), most)
    return np.minimum(low, cycles / spread), np.maximum(high, cycles * spread)


def badly_placed(totals: Floats, core: Core) -> Floats:
    """The cycles of the loads or the stores, if arrays that the file does not place split and alias."""

    def splits(floating: int, general: int, vector: int, lines: int) -> Floats:
        size = totals[:, lines] * _LINE / (totals[:, general] + totals[:, vector]).clip(1e-9)
        return totals[:, floating] * size / _LINE * (size > _USUAL_ALIGNMENT)

    loads, stores = totals[:, TOTAL.floating_loads], totals[:, TOTAL.floating_stores]
    split_loads = splits(TOTAL.floating_loads, TOTAL.loads, TOTAL.vector_loads, TOTAL.load_bytes)
    split_stores = splits(TOTAL.floating_stores, TOTAL.stores, TOTAL.vector_stores, TOTAL.store_bytes)
    replays = np.minimum(loads, stores) * core.aliasing_replays
    loading = (loads + split_loads + replays) / max(core.vector_load_ports.bit_count(), 1)
    storing = stores * core.store_to_same_line + split_stores * (core.split_store + core.store_to_new_line)
    return np.maximum(loading, storing)
