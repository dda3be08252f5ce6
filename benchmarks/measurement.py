"""How accurate, repeatable and fast `cyclecast measure` is on this machine.

Usage: python benchmarks/measurement.py TABLE [--definition loop]
"""

import argparse
import os
import random
import time
from pathlib import Path

import numpy as np
from iced_x86 import Decoder

from cyclecast.core.card import LONG
from cyclecast.host import host_cpu
from cyclecast.labels.numbers import numbers
from cyclecast.labels.table import Table, read_table
from cyclecast.measure.campaign import Settings, measure_table
from cyclecast.measure.host.cores import choose_cores

CHAINS = {"add": ("4801d8", 1), "imul": ("480fafc0", 3)}
REPEATED_BLOCKS = 2000


def cycles_of(table: Table) -> np.ndarray:
    return np.array(numbers(table.column("cycles") or []))


def disagreement(table: Table, found: np.ndarray, reference: np.ndarray) -> str:
    errors = np.abs(found / reference - 1)
    is_long = np.array([sum(1 for _ in Decoder(64, block)) >= LONG for block in table.blocks()])
    groups = {"all": errors, "short": errors[~is_long], "long": errors[is_long]}
    means = [f"{name} {np.nanmean(group):.2%}" for name, group in groups.items() if np.isfinite(group).any()]
    return f"{', '.join(means)}; {np.isfinite(errors).sum():,} of {len(table):,} blocks have both labels"


def known_chains(settings: Settings) -> None:
    measured = measure_table(Table({"hex": [code for code, _ in CHAINS.values()]}), settings)
    for (name, (_, latency)), cycles in zip(CHAINS.items(), cycles_of(measured), strict=True):
        print(f"{name} chain: {cycles:.3f} cycles, {abs(cycles / latency - 1):.2%} off (target 2%)")


def two_runs(table: Table, settings: Settings) -> None:
    codes = table.column("hex") or []
    sample = Table({"hex": random.Random(0).sample(codes, min(REPEATED_BLOCKS, len(codes)))})
    start, cpu_start = time.perf_counter(), sum(os.times()[:4])
    first, second = (cycles_of(measure_table(sample, settings)) for _ in range(2))
    seconds, cpu_seconds = time.perf_counter() - start, sum(os.times()[:4]) - cpu_start
    print(f"two runs differ by: {disagreement(sample, first, second)} (target 1.5%)")
    print(f"labelled: {np.isfinite([first, second]).mean():.1%} (target 90%)")
    print(
        f"speed: {2 * len(sample) / seconds:.0f} blocks/s on {len(choose_cores())} core(s), "
        f"{2 * len(sample) / cpu_seconds:.0f} blocks per second of CPU time (target 100 on two cores)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--definition", default="unrolled")
    arguments = parser.parse_args()
    table, settings = read_table(arguments.table), Settings(arguments.definition)
    print(f"{host_cpu().name}, {settings.definition}, {settings.passes} passes")
    known_chains(settings)
    two_runs(table, settings)
    if table.column("cycles"):
        agreement = disagreement(table, cycles_of(measure_table(table, settings)), cycles_of(table))
        print(f"against the table's labels: {agreement} (target 2.5%, if they are this CPU's)")


if __name__ == "__main__":
    main()
