"""Keeping a fair sample of a trace's windows in bounded memory."""

import heapq
import random
from collections.abc import Iterable

from cyclecast.tracing.shared import HAS_NEW_BLOCK, REGULAR, Window


class _Reservoir:
    """Priority sampling (Duffield, Lund and Thorup, 2007): the weights of those kept stand for all."""

    def __init__(self, size: int) -> None:
        self._size, self._random = size, random.Random(0)
        self._heap: list[tuple[float, int, Window]] = []
        self._threshold = 0.0

    def offer(self, order: int, window: Window) -> None:
        heapq.heappush(self._heap, (window.weight / (1 - self._random.random()), order, window))
        if len(self._heap) > self._size:
            self._threshold = max(self._threshold, heapq.heappop(self._heap)[0])

    def kept(self) -> dict[int, Window]:
        return {order: w._replace(weight=max(w.weight, round(self._threshold))) for _, order, w in self._heap}


def sample_windows(windows: Iterable[Window], size: int) -> list[Window]:
    """In order. Those still marked regular are the fair sample; the rest hold blocks that it may lack."""
    regular, rare, first = _Reservoir(size), _Reservoir(8 * size), {}
    for order, window in enumerate(windows):
        (regular if window.flags & REGULAR else rare).offer(order, window)
        if window.flags & HAS_NEW_BLOCK:
            first[order] = window._replace(flags=0, weight=1)
    return [window for _, window in sorted((first | rare.kept() | regular.kept()).items())]
