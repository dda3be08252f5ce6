from collections import defaultdict
from statistics import median

import numpy as np
import pytest
from lawful_traces import lawful_traces

from cyclecast.labels.pairs import own_paths, pairs_of
from cyclecast.labels.splits import hold_out_traces


def window(paths, step, context):
    first = max(step - context, paths.starts[paths.owner[step]])
    return tuple(
        paths.codes[block] + bytes([paths.addresses[block] // 64]) for block in paths.block[first : step + 1]
    )


@pytest.mark.parametrize("context", [0, 1, 3, 20])
def test_a_label_is_the_median_over_the_occurrences_of_its_pair(context):
    traces, seen = lawful_traces(3, blocks=3, steps=60), defaultdict(list)
    traces.cycles[:] += np.random.default_rng(0).random(len(traces.cycles))
    for step in np.flatnonzero(~np.isnan(traces.cycles)):
        seen[traces.paths.owner[step], window(traces.paths, step, context)].append(traces.cycles[step])
    pairs = pairs_of(traces, context, per_block=1000)
    keys = [(traces.paths.owner[step], window(traces.paths, step, context)) for step in pairs.rows]
    assert dict(zip(keys, pairs.values, strict=True)) == {key: median(each) for key, each in seen.items()}
    assert len(keys) == len(seen)


def test_a_cap_keeps_every_block_before_it_keeps_a_second_context():
    traces = lawful_traces(1, blocks=8, steps=400)
    assert len(pairs_of(traces, 3, per_block=5)) == 40
    assert len(set(traces.paths.block[pairs_of(traces, 3, per_block=5, most=8).rows])) == 8


def test_pairs_keep_their_contexts_when_other_paths_are_dropped():
    traces = lawful_traces()
    pairs = pairs_of(traces, 3, 2, most=5)
    paths, steps = own_paths(pairs)
    assert len(paths) <= 5
    assert [window(paths, step, 9) for step in steps] == [window(traces.paths, row, 9) for row in pairs.rows]


def test_all_builds_of_a_program_are_held_out_together():
    kept, held_out, method = hold_out_traces(lawful_traces(20, steps=5, builds=("O0", "O3")), "validation")
    assert method.startswith("by program") and set(kept.programs).isdisjoint(held_out.programs)
    assert (len(kept), len(held_out)) == (36, 4)
