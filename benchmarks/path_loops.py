"""`predict` on loops of several blocks and on functions, against their cycles in traces of held-out programs.

    python benchmarks/path_loops.py TRACES PROGRAMS [--model DIR]

PROGRAMS is the folder that `cyclecast trace` made the table from. A loop's iteration or a call counts if
it took the likely path and had no miss or misprediction, as static figures assume. With sampled labels, which
are means over the run, that must hold for nearly all executions of its blocks.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np

from cyclecast.analysis.paths import KIND, SPLIT, STEP
from cyclecast.labels.table import read_table
from cyclecast.labels.traces import SAMPLED, read_traces
from cyclecast.prediction import api, steps

LEAST_PASSES = 20
WAYS = "as predicted", "by the path network alone", "as a sum of single blocks"


def passes(run, blocks):
    """The cycles of each clean pass through these blocks, one after another."""
    paths = run.paths
    is_dirty = np.zeros(len(paths.block), bool)
    is_dirty[paths.events[paths.events[:, KIND] < SPLIT, STEP]] = True
    addresses, ends = (
        paths.addresses[paths.block],
        (paths.addresses + list(map(len, paths.codes)))[paths.block],
    )
    found, counted = [], np.zeros(len(addresses), bool)
    for first in np.flatnonzero(addresses == blocks[0].address):
        step, at = first, None
        for block in blocks:  # the trace's blocks are cut only where it entered them
            if at is None or at != block.address or at == ends[step - 1]:
                if step == len(addresses) or addresses[step] != block.address:
                    break
                step += 1
            at = block.address + len(block.code)
            while step < len(addresses) and ends[step - 1] < at and addresses[step] == ends[step - 1]:
                step += 1
        else:
            if not is_dirty[first:step].any() and paths.owner[first] == paths.owner[step - 1]:
                found.append(run.cycles[first:step].sum())
                counted[first:step] = True
    is_typical = counted.any() and counted.sum() >= 0.9 * np.isin(paths.block, paths.block[counted]).sum()
    found = [cycles for cycles in found if not np.isnan(cycles)]
    return found if is_typical or run.method != SAMPLED else []


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("traces", type=Path)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    traces, errors = read_traces(read_table(arguments.traces)), {"loops": [], "calls": []}
    traces = traces.take(traces.splits == arguments.split)
    request = api.Request(cpu=traces.cpu, model=arguments.model)
    for name, build in sorted(set(zip(traces.programs, traces.builds, strict=True))):
        run = traces.take((traces.programs == name) & (traces.builds == build))
        program, model = api.load(arguments.programs / f"{name}.{build}", request)
        hot = set(run.paths.addresses[run.paths.block].tolist())
        program.functions = [f for f in program.functions if any(block.address in hot for block in f.blocks)]
        for block in (block for function in program.functions for block in function.blocks):
            block.callee_address = None
        results = [api.predict_program(program, model, request)]
        for uses_paths in (True, False):
            with (
                patch.object(api, "overlaps_blocks", return_value=uses_paths),
                patch.object(steps, "plain_loops", return_value=[]),
            ):
                results.append(api.predict_program(program, model, request))
        for function in program.functions:
            headers = {loop.header for loop in function.loops}
            wanted = [
                ("loops", loop.path, headers - {loop.header})
                for loop in function.loops
                if len(loop.blocks) > 1
            ]
            for kind, path, others in [*wanted, ("calls", function.path, headers)]:
                blocks = [function.blocks[index] for index in path]
                if others.isdisjoint(path) and not any(block.callee for block in blocks):
                    figures = [
                        next(
                            c
                            for c in getattr(r, "loops" if kind == "loops" else "functions")
                            if getattr(c, "header" if kind == "loops" else "address") == blocks[0].address
                        ).cycles
                        for r in results
                    ]
                    if len(cycles := passes(run, blocks)) >= LEAST_PASSES and np.mean(cycles) >= 1:
                        errors[kind].append([abs((figure or 0) / np.mean(cycles) - 1) for figure in figures])
    print(f"{traces.cpu}, {traces.source} labels; mean (median) error")
    for kind, rows in errors.items():
        if rows:
            figures = zip(WAYS, np.mean(rows, 0), np.median(rows, 0), strict=True)
            print(
                f"  {len(rows)} {kind}:",
                ", ".join(f"{way} {mean:.1%} ({median:.1%})" for way, mean, median in figures),
            )


if __name__ == "__main__":
    main()
