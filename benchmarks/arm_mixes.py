"""Error against a table of blocks measured on a Cortex-A core: the model, its simulator and llvm-mca.

Only the rows whose `split` is "test" are judged, where the table has such a column.
"""

import argparse
from pathlib import Path

import arm_cards
import llvm_mca
import numpy as np

import cyclecast
from cyclecast.labels.numbers import numbers
from cyclecast.labels.table import read_table
from cyclecast.measure.simulation.simulate import Simulator

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", type=Path)
parser.add_argument("--cpu", default="cortex-a72")
arm_cards.add_arguments(parser)
arguments = parser.parse_args()

table, folder = read_table(arguments.table), arguments.models / arguments.cpu
rows = [row for row, split in enumerate(table.column("split") or ["test"] * len(table)) if split == "test"]
everything = table.blocks()
codes, measured = [everything[row] for row in rows], np.array(numbers(table.column("cycles")))[rows]
predictions = {
    "model": [block.cycles for block in cyclecast.predict_blocks(codes, model=folder)],
    "simulator": Simulator(arguments.cpu).blocks(codes).values,
    "llvm-mca 22": llvm_mca.steady_state(codes, arguments.cpu, "aarch64"),
}
print(f"{len(codes)} rows of {arguments.table.name}, {arguments.cpu}")
for name, predicted in predictions.items():
    errors = np.abs(np.array(predicted, float) / measured - 1)
    print(f"{name:>12}: mean error {errors.mean():.1%}, median {np.median(errors):.1%}")
if arguments.record:
    arm_cards.record(folder, "unrolled", arguments.record, predictions["model"], measured)
