"""Throughput limits: what each kind of work in a body would cost on its own.

The network's resources are learned and have no names, and it spreads one port's load over several of them.
So a limit is found by pricing the instructions of one kind alone.
"""

from collections.abc import Mapping
from functools import cache
from types import ModuleType

from cyclecast.explanation.accounts import ATOMIC
from cyclecast.explanation.probing.bodies import Body
from cyclecast.explanation.probing.core import Core
from cyclecast.explanation.probing.prober import Reading, Sketch
from cyclecast.explanation.result import Bound
from cyclecast.isa.instruction import Instruction

_LOADS, _STORES, ACCESSES = "loads", "stores", "loads and stores"
_STANDS_OUT = 0.9  # of the busiest resource's load, on at most half of the instructions


@cache
def kinds_of(glossary: ModuleType, record: Instruction) -> tuple[str, ...]:
    work = glossary.kinds_of_work(record)
    if work == (ATOMIC,) or record.is_branch:
        return work
    accesses = (_LOADS,) * bool(record.load.size) + (_STORES,) * bool(record.store.size)
    return *accesses, *work, *(ACCESSES,) * bool(accesses)


def members_by_kind(core: Core, body: Body) -> dict[str, list[int]]:
    members: dict[str, list[int]] = {}
    for index, record in enumerate(body.records):
        for kind in kinds_of(core.glossary, record):
            members.setdefault(kind, []).append(index)
    if not (_LOADS in members and _STORES in members):
        members.pop(ACCESSES, None)
    return members


def unit_probes(core: Core, body: Body, members: Mapping[str, list[int]]) -> dict[str, Sketch]:
    probes = {kind: body.plain.independent(chosen) for kind, chosen in members.items()}
    for kind in probes.keys() & {_LOADS, ACCESSES}:  # leave out the work that comes with a load
        for row, index in enumerate(members[kind]):
            record = body.records[index]
            if (kind == _LOADS or not record.store.size) and (code := core.glossary.plain_load(record)):
                probes[kind].traits[row] = core.sketch(code).traits[0]
                if record.store.size:
                    probes[kind].context[row] = core.sketch(code).context[0]
    return probes


def unit_bounds(body: Body, members: Mapping[str, list[int]], alone: Mapping[str, Reading]) -> list[Bound]:
    """The narrowest first, so that of two equal bounds the one that says more comes first."""
    load, bounds = body.reading.load, []
    for kind, chosen in members.items():
        cycles, part = alone[kind].cycles, float(load[chosen].sum() / load.sum())
        # A divide's cost depends on where its operands come from, which is lost when it stands alone.
        if part > _STANDS_OUT and 2 * len(chosen) <= len(load) and kind not in (_LOADS, _STORES, ACCESSES):
            cycles = max(cycles, part * body.reading.busy)
        bounds.append(Bound(cause="units", name=kind, cycles=cycles, instructions=tuple(chosen)))
    return sorted(bounds, key=lambda b: (len(b.instructions), b.name not in (_LOADS, _STORES)))
