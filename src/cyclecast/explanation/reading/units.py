"""What to call a set of ports.

A table names a unit for its usual work, and may give one set of ports several names. Such a name misleads
where other work is all that the unit gets, so the name is chosen by the instructions that go there.
"""

from functools import cache
from typing import NamedTuple

from cyclecast.core.table import CoreTable, port_set_text

BRANCHES, LOADS, STORES, STORE_ADDRESSES = "branches", "loads", "stores", "store addresses"

Kinds = tuple[str, ...]  # of an operation's work, the narrowest first

BRANCHING: Kinds = BRANCHES, "integer operations"

_MEMORY = {LOADS, STORES, STORE_ADDRESSES}
_STEM = 5  # letters that two words for one kind of work share


class Names(NamedTuple):
    unit: str
    work: str  # that fills it


class Units:
    def __init__(self, table: CoreTable) -> None:
        self._names: dict[int, list[str]] = {}
        for name, ports in table.units.items():
            self._names.setdefault(ports, []).append(name)
        self._names.setdefault(table.core.taken_branch_ports, ["taken branches"])
        self.names = cache(self._chosen)

    def _chosen(self, ports: int, kinds: frozenset[Kinds]) -> Names:
        if (first := {each[0] for each in kinds}) <= _MEMORY:
            name = first.pop() if len(first) == 1 else "loads and stores" if LOADS in first else STORES
            return Names(name, name)
        names, stems = self._names.get(ports, []), _stems(" ".join(kind for each in kinds for kind in each))
        shared = [kind for kind in min(kinds) if all(kind in each for each in kinds)]
        narrow = [kind for kind in shared if not _is_broad(kind)]
        unnamed = f"work on {port_set_text(ports)}"
        if len(names) > 1:
            common = [name for name in names if all(_stems(name) <= _stems(" ".join(each)) for each in kinds)]
            pair = [" and ".join(sorted(first))] * (len(first) == 2 and not any(map(_is_broad, first)))
            name = (*narrow, *common, *pair, *shared, unnamed)[0]
            return Names(name, name)
        fitting = [name for name in names if _stems(name) & stems]
        return Names((*fitting, *shared, unnamed)[0], (*narrow, *fitting, *shared, unnamed)[0])


def _is_broad(kind: str) -> bool:
    return kind.endswith(" operations")


def _stems(words: str) -> set[str]:
    return {word[:_STEM] for word in words.split()} - {"opera", "and", "or"}
