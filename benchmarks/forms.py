"""How many chains and independent copies of common instruction forms a model gets within 5%.

TABLE holds loop labels. A loop that repeats one form is judged, if the call set CALLS uses that form often.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

import cyclecast
from cyclecast.isa import X86_64
from cyclecast.isa.blocks import decode_blocks
from cyclecast.labels.calls import read_calls
from cyclecast.labels.numbers import numbers
from cyclecast.labels.table import read_table

WITHIN, COMMON_SHARE = 0.05, 0.99


def common_forms(calls, cpu):
    """The commonest forms, which together make up COMMON_SHARE of the programs' instructions."""
    counts = Counter()
    for program in read_calls(calls):
        codes = [bytes.fromhex(block.hex) for block in cyclecast.predict(program.binary, cpu).blocks]
        blocks = decode_blocks(codes, X86_64)
        for record, count in zip(blocks.instructions, np.bincount(blocks.instruction), strict=False):
            counts[record.form] += count
    forms, uses = zip(*counts.most_common(), strict=True)
    return set(forms[: np.searchsorted(np.cumsum(uses), COMMON_SHARE * sum(uses)) + 1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", metavar="TABLE", type=Path)
    parser.add_argument("calls", metavar="CALLS", type=Path)
    parser.add_argument("--cpu", required=True)
    parser.add_argument("--worst", type=int, default=0, metavar="N", help="list the N worst")
    arguments = parser.parse_args()
    table, common = read_table(arguments.table), common_forms(arguments.calls, arguments.cpu)
    codes, labels = table.blocks(), np.array(numbers(table.column("cycles")))
    blocks, subjects = decode_blocks(codes, X86_64), {}
    for row in np.flatnonzero(labels > 0).tolist():
        records = blocks.instruction[blocks.starts[row] : blocks.starts[row + 1]]
        forms = {blocks.instructions[record].form for record in records}
        if len(forms) == 1 and forms <= common:
            subjects[row] = forms.pop()
    rows = np.array(list(subjects))
    costs = cyclecast.predict_blocks([codes[row] for row in rows], arguments.cpu, definition="loop")
    errors = np.abs(np.array([cost.cycles or 0 for cost in costs]) / labels[rows] - 1)
    print(f"{len(rows):,} loops of {len(set(subjects.values()))} forms: ", end="")
    print(f"{np.mean(errors <= WITHIN):.1%} within {WITHIN:.0%}, mean error {errors.mean():.1%}")
    for at in np.argsort(-errors)[: arguments.worst]:
        row = rows[at]
        print(f"{labels[row]:7.2f} {costs[at].cycles:7.2f}  {subjects[row]}  {codes[row].hex()}")


if __name__ == "__main__":
    main()
