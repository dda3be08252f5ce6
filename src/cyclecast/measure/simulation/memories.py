"""The caches and predictors of the simulated cores, and what a miss or a misprediction costs there.

Sizes are those of an STM32H7, a Raspberry Pi 3 and a Raspberry Pi 4. The cycles are round figures for such
boards, which nothing here has measured.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis import paths
from cyclecast.analysis.joined import Joined
from cyclecast.analysis.paths import AMOUNT, KIND
from cyclecast.tracing.machine import Machine

LATE_RESULT, LATE_FETCH, REDIRECT, MEMORY_USE = range(4)  # the columns of an instruction's stalls


class Memory(NamedTuple):
    machine: Machine = Machine()
    latencies: tuple[float, ...] = ()  # beyond a hit, by the levels missed
    spacings: tuple[float, ...] = ()  # likewise: the fewest cycles between two such misses
    page_walks: tuple[float, ...] = ()
    redirect: float = 0  # from a mispredicted branch to the next instruction
    prefetches: bool = False

    def stalls(self, joined: Joined) -> NDArray[np.float64]:
        """For each executed instruction."""
        costs = np.zeros((len(paths.EVENT_NAMES), 5, 4))
        missed = slice(1, 1 + len(self.latencies))
        costs[paths.MISPREDICTED, :, REDIRECT] = self.redirect
        costs[paths.FETCH_MISS, missed, LATE_FETCH] = costs[paths.LOAD_MISS, missed, LATE_RESULT] = (
            self.latencies
        )
        costs[paths.STREAM_LOAD, missed, LATE_RESULT] = self.spacings if self.prefetches else self.latencies
        for kind in (paths.LOAD_MISS, paths.STORE_MISS, paths.STREAM_LOAD, paths.STREAM_STORE):
            costs[kind, missed, MEMORY_USE] = self.spacings
        costs[paths.PAGE_MISS, 1 : 1 + len(self.page_walks), LATE_RESULT] = self.page_walks
        costs[paths.SPLIT, :, LATE_RESULT] = 1
        events, places = joined.placed_events()
        stalls = np.zeros((len(joined.rows), 4))
        np.add.at(stalls, places, costs[events[:, KIND], events[:, AMOUNT].clip(0, 4)])
        return stalls


MEMORIES = {
    "cortex-m7": Memory(Machine(((16, 4),), (16, 2), 5, (), True), (14,), (12,), (), 7),
    "cortex-a53": Memory(
        Machine(((32, 4), (512, 16)), (32, 2), 6, (16, 512), True, (8,), 12),
        (13, 160),
        (6, 50),
        (2, 30),
        8,
        True,
    ),
    "cortex-a72": Memory(
        Machine(((32, 2), (1024, 16)), (48, 3), 6, (32, 1024), True, (4, 10, 24), 12),
        (17, 200),
        (5, 28),
        (7, 40),
        15,
        True,
    ),
}
