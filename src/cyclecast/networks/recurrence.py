"""The max-plus recurrence between the bounds network's two halves, shared by training and prediction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cyclecast.compiled import Scan
from cyclecast.networks.encoding import Batch

# Each instruction's timing, in cycles unless it is a flag.
DEPTH, HEIGHT, GROWTH, WAIT, IS_CRITICAL = range(5)
TIMINGS = 5

_ITERATIONS = 10
_PACED_ITERATIONS = 3


def solve_recurrence(batch: Batch, latency: NDArray[np.float32], pace: NDArray[np.float32]) -> Batch:
    """Find each block's slowest dependency cycle, given each edge's latency and each block's resource bound.

    `critical` weighs the edges so that a block's weighted latencies add up to the cycle's cost per
    iteration; through that sum the gradient reaches the edges on the cycle.
    """
    count = len(batch["owner"])
    critical, timing = np.zeros(len(latency), np.float32), np.zeros((count, TIMINGS), np.float32)
    longest = int(np.maximum.reduce(batch["lengths"], None))
    scratch = (
        np.zeros((_ITERATIONS, longest)),
        np.zeros((_ITERATIONS, longest), np.int64),
        np.zeros(longest, np.int64),
    )
    graph = (batch[name] for name in ("starts", "edge_starts", "producer", "consumer", "iterations"))
    _solve(count, *graph, latency.astype(np.float64), pace.astype(np.float64), critical, timing, *scratch)
    return {"critical": critical, "timing": timing}


@Scan
def _solve(
    starts: Any, edge_starts: Any, producer: Any, consumer: Any, iterations: Any, latency: Any, pace: Any,
    critical: Any, timing: Any, ready: Any, cause: Any, visited: Any,
) -> None:  # fmt: skip
    def run(first: int, count: int, edges: range, passes: int, interval: float) -> None:
        """When each result is ready and which edge held it up, if instructions enter `interval` apart."""
        for k in range(passes):
            for i in range(count):
                ready[k, i], cause[k, i] = (k * count + i) * interval, -1
            for e in edges:
                if iterations[e] <= k:
                    time, i = ready[k - iterations[e], producer[e] - first] + latency[e], consumer[e] - first
                    if time > ready[k, i]:
                        ready[k, i], cause[k, i] = time, e

    for block in range(len(starts) - 1):
        first, count = starts[block], starts[block + 1] - starts[block]
        edges = range(edge_starts[block], edge_starts[block + 1])
        if len(edges) == 0:
            continue
        passes, paced_passes = 1, 1  # all are alike, unless an edge leads from one to the next
        for e in edges:
            if iterations[e]:
                passes, paced_passes = _ITERATIONS, _PACED_ITERATIONS
                break
        run(first, count, edges, passes, 0.0)
        node, fastest = 0, 0.0
        for i in range(count):
            growth = (ready[passes - 1, i] - ready[(passes - 1) // 2, i]) / (_ITERATIONS // 2)
            timing[first + i, DEPTH], timing[first + i, GROWTH], visited[i] = ready[0, i], growth, -1
            if growth > fastest:
                node, fastest = i, growth

        # Walk back from the result that falls behind fastest until an instruction comes round again.
        k = passes - 1
        while visited[node] < 0 and cause[k, node] >= 0:
            visited[node], e = k, cause[k, node]
            node, k = producer[e] - first, k - iterations[e]
        chain = 0.0
        if visited[node] >= 0:
            share, stop, k = 1 / (visited[node] - k), k, visited[node]
            while timing[first + node, IS_CRITICAL] == 0 and k >= stop:
                e = cause[k, node]
                critical[e], timing[first + node, IS_CRITICAL] = share, 1.0
                chain += share * latency[e]
                node, k = producer[e] - first, k - iterations[e]

        for e in range(edge_starts[block + 1] - 1, edge_starts[block] - 1, -1):
            height = timing[consumer[e], HEIGHT] + latency[e]
            if iterations[e] == 0 and height > timing[producer[e], HEIGHT]:
                timing[producer[e], HEIGHT] = height

        interval = max(chain, pace[block]) / count
        run(first, count, edges, paced_passes, interval)
        for i in range(count):
            entry = ((paced_passes - 1) * count + i) * interval
            timing[first + i, WAIT] = ready[paced_passes - 1, i] - entry
