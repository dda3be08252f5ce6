"""Traces of small random x86-64 programs, with a context effect that a test knows."""

import random
from itertools import pairwise

import numpy as np
from lawful import COSTS

from cyclecast.analysis.paths import BlockPaths
from cyclecast.labels.traces import Traces

DIVIDE = "f20f5ec1"
JUMP = "7500"
WAIT = 6.0  # what a block pays when the one before it ends in a divide


def cost(block, before):
    own = 1 + sum(COSTS[instruction][0] for instruction in block)
    return own + WAIT * (bool(before) and before[-1] == DIVIDE)


def lawful_traces(programs=10, blocks=24, steps=150, builds=("O3",), seed=0, method="simulated"):
    """One path for each build of each program. Half of the blocks end in a divide."""
    generator, paths, cycles = random.Random(seed), [], []
    others = [instruction for instruction in COSTS if instruction != DIVIDE]
    for _ in range(programs * len(builds)):
        bodies = [
            [*generator.choices(others, k=generator.randint(1, 6)), *[DIVIDE] * (index % 2)]
            for index in range(blocks)
        ]
        run = generator.choices(range(blocks), k=steps)
        paths.append([(0x1000 + 64 * index, bytes.fromhex("".join(bodies[index]) + JUMP)) for index in run])
        cycles += [np.nan, *(cost(bodies[now], bodies[last]) for last, now in pairwise(run))]
    return Traces(
        BlockPaths.of(paths),
        np.array(cycles),
        np.repeat([f"program{index}" for index in range(programs)], len(builds)),
        np.tile(builds, programs),
        np.full(len(paths), ""),
        "x86-64",
        "toy",
        "simulated",
        method,
    )
