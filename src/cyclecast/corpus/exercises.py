"""Exercises of x86-64 forms as tables, and what their timings say when they are read back."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cyclecast.errors import CyclecastError
from cyclecast.isa.exercise import Exercise
from cyclecast.isa.x86.variants import Variant, parent
from cyclecast.labels.table import Table

COLUMNS = ("hex", "kind", "subject", "copies", "beside", "cycles", "spread")


class Timing(NamedTuple):
    """An exercise's cycles for one iteration."""

    kind: str
    copies: int
    beside: Mapping[str, int]
    cycles: float


def exercise_table(exercises: Sequence[Exercise]) -> Table:
    return Table(
        {
            "hex": [each.code.hex() for each in exercises],
            "kind": [each.kind for each in exercises],
            "subject": [each.subject for each in exercises],
            "copies": [each.copies for each in exercises],
            "beside": [", ".join(f"{n} {what}" for what, n in each.beside.items()) for each in exercises],
        }
    )


def timings(labels: Table) -> dict[str, list[Timing]]:
    """By subject. That of a mix of blockers is the empty text."""
    found = defaultdict(list)
    if missing := [name for name in COLUMNS if labels.column(name) is None]:
        raise CyclecastError(f"{labels.name} is not a table of exercises: it has no column '{missing[0]}'")
    for _, kind, subject, copies, text, cycles, _ in zip(
        *(labels.column(n) or () for n in COLUMNS), strict=True
    ):
        parts = (part.split(" ", 1) for part in (text or "").split(", ") if part)
        if cycles:
            beside = {what: int(count) for count, what in parts}
            found[subject or ""].append(Timing(kind, int(copies), beside, float(cycles)))
    return found


def by_importance(known: dict[str, Variant]) -> Iterable[list[Variant]]:
    """Common forms, other vector forms, those with memory for a register or with a mask, and relics."""
    tiers = defaultdict(list)
    for variant in known.values():
        has_parent = parent(variant, known) is not None
        if not (
            variant.form.varies and variant.uses_memory and has_parent
        ):  # the timer's memory is no divisor
            tiers[
                variant.is_relic, variant.is_masked and has_parent, has_parent, not variant.is_common
            ].append(variant)
    return [tiers[key] for key in sorted(tiers)]
