"""Label tables and call sets as the sets of examples that a core model is fitted to."""

from collections.abc import Collection, Sequence

import numpy as np

from cyclecast.labels.calls import TimedProgram
from cyclecast.labels.numbers import numbers
from cyclecast.labels.table import Table
from cyclecast.training.core.examples import Examples, block_examples, call_examples, loop_examples

EXERCISES = "forms"  # in a `part` column
_CALLS_SHARE, _EXERCISES_SHARE = 5, 1.5  # beside 1 for any other set, as users' code is most like the calls
_MOST_IN_SET = 30_000  # more add little, and each takes 20 kB


def lessons(
    isa: str,
    calls: Sequence[TimedProgram] = (),
    exercises: Table | None = None,
    tables: Sequence[Table] = (),
    excluded: Collection[str] = (),
) -> list[Examples]:
    """Each `part` of each table is a set, without the `excluded` programs and the rows with no label."""
    sets = [call_examples(calls)._replace(share=_CALLS_SHARE)] if calls else []
    for table in (exercises, *tables) if exercises else tables:
        cycles, programs = np.array(numbers(table.column("cycles") or ())), table.words("program", fold=False)
        parts = np.full(len(table), EXERCISES) if table is exercises else table.words("part")
        make = loop_examples if table.only("definition") == "loop" else block_examples
        for part in np.unique(parts).tolist():
            rows = np.flatnonzero((parts == part) & (cycles > 0) & ~np.isin(programs, list(excluded)))
            if part != EXERCISES:
                rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_IN_SET])
            if len(rows):
                made = make(table.blocks(rows.tolist()), cycles[rows], programs[rows], isa)
                sets.append(
                    made._replace(are_exercises=True, share=_EXERCISES_SHARE) if part == EXERCISES else made
                )
    return [each for each in sets if len(each.labels)]
