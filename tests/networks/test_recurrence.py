from random import Random

import numpy as np
import pytest

from cyclecast.networks.recurrence import DEPTH, IS_CRITICAL, solve_recurrence


def solve(count, edges):
    """Edges are (producer, consumer, latency), and span an iteration unless they point forward."""
    edges = sorted(edges, key=lambda edge: edge[1])
    producer, consumer, latency = (np.array(column) for column in zip(*edges, strict=True))
    batch = {
        "owner": np.zeros(count, np.int64),
        "lengths": np.array([[count]], np.float32),
        "starts": np.array([0, count]),
        "edge_starts": np.array([0, len(edges)]),
        "producer": producer,
        "consumer": consumer,
        "iterations": (producer >= consumer).astype(np.int64),
    }
    solved = solve_recurrence(batch, latency.astype(np.float32), np.zeros(1, np.float32))
    return float(solved["critical"] @ latency), solved["timing"]


def slowest_cycle(count, edges):
    """By trying every simple cycle."""

    def extend(start, node, visited, latency, iterations):
        for producer, consumer, step in edges:
            spanned = iterations + (producer >= consumer)
            if producer == node and consumer == start:
                yield (latency + step) / spanned
            elif producer == node and consumer > start and consumer not in visited:
                yield from extend(start, consumer, visited | {consumer}, latency + step, spanned)

    return max((mean for start in range(count) for mean in extend(start, start, {start}, 0, 0)), default=0)


def test_a_long_feeder_does_not_count_towards_the_cycle():
    chain, timing = solve(3, [(0, 1, 40), (1, 2, 1), (2, 2, 3)])
    assert chain == 3
    assert timing[:, IS_CRITICAL].tolist() == [0, 0, 1]
    assert timing[:, DEPTH].tolist() == [0, 40, 41]


def test_a_cycle_over_two_iterations_costs_half_each():
    assert solve(3, [(2, 1, 2), (1, 0, 3), (0, 2, 4)])[0] == pytest.approx(4.5)


def test_agrees_with_brute_force_on_random_graphs():
    random, shares = Random(0), []
    for _ in range(400):
        count = random.randint(1, 7)
        edges = [
            (random.randrange(count), random.randrange(count), random.uniform(0.1, 5))
            for _ in range(count + 3)
        ]
        found, exact = solve(count, edges)[0], slowest_cycle(count, edges)
        assert found <= exact + 1e-4  # it is always a real cycle
        shares.append(found / exact if exact else 1)
    # Ten iterations cannot always tell two cycles apart when they are nearly as slow.
    assert np.mean(np.array(shares) > 0.9999) > 0.97
    assert min(shares) > 0.85
