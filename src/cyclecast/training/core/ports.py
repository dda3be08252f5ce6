"""Which ports each unit and each form uses, from timings of mixes.

Operations that can only go to some set of ports need at least their share of it. A timing is never much under
that bound, but a front end or a scheduler may keep it well above, so the two errors count differently.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations, product
from math import ceil, floor
from operator import or_
from typing import Any

import numpy as np

from cyclecast.core.table import MOST_PORT_SETS, PORT_NAMES, Ports
from cyclecast.corpus.exercises import Timing
from cyclecast.errors import CyclecastError
from cyclecast.isa.exercise import Unit
from cyclecast.isa.instruction import Form
from cyclecast.isa.x86.generate import INTEGER, VECTOR
from cyclecast.isa.x86.units import UNITS, WIDE

_BEAM = 12
_SURE_WIDTH = 0.7  # the share of its width that a front end keeps up in any loop
_SLACK = 1.08  # by which imperfect choice of ports slows a mix
_PREFERENCE = 0.004  # in loss, for each port that is where a unit's ports usually are
_MOST_HIDDEN = 2  # operations
_ALONE = 3  # the weight of a form's timing by itself, against one of a conflict
_ODD_SET, _OPERATION, _BUSY = 0.06, 0.02, 0.12  # what the loss must gain to pay for each of these


def loss(port_bound: Any, issue_bound: Any, cycles: Any) -> Any:
    least = np.log(np.maximum(port_bound, issue_bound) / cycles)
    most = np.log(np.maximum(port_bound * _SLACK, issue_bound / _SURE_WIDTH) / cycles)
    return 4 * np.maximum(least - 0.025, 0) + 0.8 * np.maximum(-most, 0) + 0.2 * np.abs(least)


@dataclass(frozen=True)
class Layout:
    width: int
    filler: str  # the one of FILLERS that takes a whole issue slot
    units: dict[str, int]
    operations: dict[str, int]  # that each unit's blocker sends to it
    closed: int = 0  # to vector operations, while 512-bit ones are in flight

    def demands(self, counts: Mapping[str, float]) -> list[tuple[Any, float]]:
        """The operations of these blockers, with the ports that each may use."""
        return [(self.units[name], count) for name, count in _operations(counts, self.operations).items()]


def _operations(counts: Mapping[str, float], operations: Mapping[str, int]) -> dict[str, float]:
    found: dict[str, float] = defaultdict(float)
    for name, count in counts.items():
        if name in operations:
            found[name] += count * operations[name]
            if also := UNITS[name].also:
                found[also] += count
    return found


def bottleneck(demands: Sequence[tuple[Any, float]]) -> Any:
    """The bound for operations on sets of ports, any of which may be an array of candidates."""
    bound: Any = 0.0
    for size in range(1, len(demands) + 1):
        for chosen in combinations(demands, size):
            union: Any = 0
            for ports, _ in chosen:
                union = union | ports
            bound = np.maximum(bound, sum(count for _, count in chosen) / np.bitwise_count(union))
    return bound


def rates(mixes: Sequence[Timing]) -> dict[str, float]:
    """How many of each blocker run in a cycle."""
    found: dict[str, float] = {}
    for mix in mixes:
        if len(mix.beside) == 1:
            [(name, count)] = mix.beside.items()
            found[name] = max(found.get(name, 0), count / mix.cycles)
    return found


def _quickest(mixes: Sequence[Timing]) -> list[Timing]:
    """Of those that hold the same blockers in the same proportion."""
    best: dict[Any, Timing] = {}
    for mix in sorted(mixes, key=lambda mix: sum(mix.beside.values()) / mix.cycles):
        total = sum(mix.beside.values())
        best[frozenset((name, round(count / total, 3)) for name, count in mix.beside.items())] = mix
    return list(best.values())


def discover(mixes: Sequence[Timing]) -> Layout:
    """Units are placed one at a time, and the few best layouts so far are kept."""
    rate, mixes = rates(mixes), _quickest(mixes)
    if not {INTEGER, VECTOR, "loads", "stores"} <= rate.keys():
        raise CyclecastError("too few exercises were measured to find the core's ports; give it more time")
    real = [(sum(mix.beside.values()) + 1) / mix.cycles for mix in mixes if "nops" not in mix.beside]
    width = ceil(sorted(real)[-min(3, len(real))] - 0.3)
    filler = "nops" if rate.get("nops", 0) < 1.1 * width else "zeroings"
    units = {name: unit for name, unit in UNITS.items() if name in rate or not unit.blockers}
    operations = {name: max(1, round(1 / rate[name])) for name in units if name in rate}
    usable = [mix for mix in mixes if mix.beside.keys() <= operations.keys()]
    beam: list[tuple[float, dict[str, int]]] = [(0.0, {})]
    for name, unit in units.items():
        placed = {name, *beam[0][1]}
        demands = [(_operations(mix.beside, operations), mix) for mix in usable]
        demands = [(each, mix) for each, mix in demands if name in each and each.keys() <= placed]
        most = rate.get(name, 0) * operations.get(name, 1)
        sizes = {max(1, floor(most + 0.3)), ceil(most - 0.1)} - {0} if unit.blockers else {2, 3, 4}
        grown = []
        for cost, layout in beam:
            choices = np.array([each for size in sizes for each in _choices(layout, size)])
            costs = cost + _PREFERENCE * _oddness(choices, unit, layout)
            for each, mix in demands:
                bound = bottleneck([(layout.get(key, choices), count) for key, count in each.items()])
                costs = costs + loss(bound, (sum(mix.beside.values()) + 1) / width, mix.cycles)
            best = np.argsort(costs, kind="stable")[: _BEAM if unit.blockers else None]
            grown += [(costs[at], layout | {name: int(choices[at])}) for at in best]
        grown.sort(key=lambda each: each[0])
        beam = grown[: _BEAM if unit.blockers else 20 * _BEAM]  # the next unit tells these apart
    found = Layout(width, filler, _in_order(beam[0][1]), operations)
    return replace(found, closed=_closed(found, mixes))


def _choices(layout: Mapping[str, int], size: int) -> list[int]:
    """Sets of ports, but for those that differ only in ports that no unit so far tells apart."""
    classes = defaultdict(list)
    for port in range(len(PORT_NAMES)):
        classes[tuple(ports >> port & 1 for ports in layout.values())].append(1 << port)
    found = [(0, 0)]
    for bits in classes.values():
        found = [(s | sum(bits[:n]), k + n) for s, k in found for n in range(min(len(bits), size - k) + 1)]
    return [ports for ports, count in found if count == size]


def _oddness(choices: Any, unit: Unit, layout: Mapping[str, int]) -> Any:
    """Where the issue width hides the answer, a unit lies within its usual one or has ports of its own."""
    usual, used = layout.get(unit.within or "", 0), 0
    for ports in layout.values():
        used |= ports
    odd = np.bitwise_count(choices & ~usual) * bool(usual) + np.bitwise_count(choices & used & ~usual)
    is_new = ~np.isin(choices, list(layout.values()))
    return odd + 0.5 * is_new * bool(usual) + 0.1 * np.bitwise_count(choices)


def _in_order(units: Mapping[str, int]) -> dict[str, int]:
    """With the ports of the first unit first, and no gaps."""
    uses = {port: [-(ports >> port & 1) for ports in units.values()] for port in range(len(PORT_NAMES))}
    first = {port: (used.index(-1), used) for port, used in uses.items() if any(used)}
    order = sorted(first, key=first.__getitem__)
    return {
        name: sum((ports >> old & 1) << new for new, old in enumerate(order)) for name, ports in units.items()
    }


def _closed(layout: Layout, mixes: Sequence[Timing]) -> int:
    """One 512-bit operation among many narrow ones shows whether it takes a port away from them."""
    mixes = [mix for mix in mixes if mix.beside.get(WIDE) == 1]
    vector = layout.units[VECTOR]

    def cost(closed: int) -> float:
        total = 0.15 * bool(closed)
        for mix in mixes:
            demands = [(ports & ~closed or ports, n) for ports, n in layout.demands(mix.beside)]
            bound = bottleneck([*demands, (vector & ~closed or vector, 1)])
            total += loss(bound, (sum(mix.beside.values()) + 1) / layout.width, mix.cycles)
        return total

    return min((0, *_bits(vector)), key=cost)


def _bits(ports: int) -> list[int]:
    return [1 << port for port in range(ports.bit_length()) if ports >> port & 1]


class PortFinder:
    """Finds the micro-operations of forms on one layout."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        named = set(layout.units.values())
        narrow = {ports & ~layout.closed for ports in named}
        made = {each for a, b in product(named, named) for each in (a & b, a & ~b) if a & b}
        vector = [ports for ports in narrow if ports & layout.units[VECTOR]]
        made |= {a | b for a, b in product(vector, vector) if a.bit_count() == b.bit_count() == 1}
        single = {_bits(ports)[0] for ports in named | made if ports}
        self.sets = sorted((named | narrow | made | single) - {0})
        unions = set(self.sets)
        for _ in range(2):
            unions |= {a | b for a, b in product(unions, self.sets) if a & b}
        self._unions = np.array(sorted(unions))
        self._shares = {
            is_wide: np.array([self._share(s, is_wide) for s in self.sets]) for is_wide in (False, True)
        }

    def _share(self, ports: int, is_wide: bool) -> Any:
        """What an operation on these ports adds to the bound of each union."""
        if is_wide and not ports & ~self.layout.units[VECTOR]:
            ports = ports & ~self.layout.closed or ports
        return (self._unions & ports == ports) / np.bitwise_count(self._unions)

    def fit(
        self,
        timings: Sequence[Timing],
        slots: float,
        implied: Mapping[str, int],
        allowed: Collection[int],
        form: Form,
        least: int,
    ) -> tuple[Ports, float]:
        """The operations, and the cycles of a unit that is not pipelined, that explain a form's timings.

        The first timing is of the form alone. `implied` counts its load and its store. There are at `least`
        so many operations besides, on the ports of the `allowed` units.
        """
        layout, shares = self.layout, self._shares[form.is_512_bits]
        union = reduce(or_, allowed, 0)
        places = [at for at, ports in enumerate(self.sets) if not ports & ~union]
        usual = {ports & ~layout.closed for ports in allowed} if form.is_512_bits else allowed
        odd = np.array([0 if self.sets[at] in usual else _ODD_SET for at in places])
        copies, cycles = np.array([[each.copies, each.cycles] for each in timings]).T
        issue = (
            np.array([each.copies * slots + sum(each.beside.values()) + 1 for each in timings]) / layout.width
        )
        others = np.zeros((len(timings), len(self._unions)))
        for row, each in zip(others, timings, strict=True):
            own = {name: count * each.copies for name, count in implied.items()}
            for ports, count in (*layout.demands(each.beside), *layout.demands(own)):
                row += count * shares[self.sets.index(ports)]
        pace, shares = cycles[0] / copies[0], shares[places]
        matters = shares.any(0) | (others == others.max(1, keepdims=True)).any(0)
        shares, others = shares[:, matters], others[:, matters]

        kinds = [frozenset(each.beside) for each in timings]  # each counts alike, however often it was timed
        weights = np.array([_ALONE, *(1 / kinds[1:].count(kind) for kind in kinds[1:])])

        def costs(counts: Any, busy: float) -> Any:
            bound = ((counts @ shares)[:, None] * copies[:, None] + others).max(2)
            error = loss(np.maximum(bound, busy * copies), issue, cycles)
            total = counts.sum(1)
            spare = np.log1p(np.maximum(total - slots, 0)) * 4 + (total > 0) * 0.2 + np.log1p(total) * 0.2
            return (
                np.where(total < least, np.inf, error @ weights)
                + np.minimum(counts, 2) @ odd
                + (counts > 0).sum(1) * _OPERATION / 2
                + _OPERATION * spare
            )

        def search(busy: float) -> tuple[float, Any, float]:
            one = np.eye(len(places))
            full = one * np.maximum(np.rint(pace * np.array([self.sets[at].bit_count() for at in places])), 1)
            counts = np.concatenate((np.zeros((1, len(places))), one, full[full.sum(1) <= most]))
            best, lowest = counts[0], np.inf
            while (found := costs(counts, busy)).min() < lowest - 1e-9:
                best, lowest = counts[found.argmin()], found.min()
                fewer = best - one[best > 0]
                steps = [best + one * step for step in (1, 2, 4, 8) if step <= max(1, 2 * pace)]
                counts = np.concatenate((fewer, *steps, *(each + one for each in fewer)))
                counts = counts[((counts > 0).sum(1) <= MOST_PORT_SETS) & (counts.sum(1) <= most)]
            return lowest + _BUSY * bool(busy), best, busy

        # Microcode that sets the pace hides its ports, and a divider is one operation that holds a unit.
        most = _MOST_HIDDEN if slots >= max(layout.width, 0.9 * pace * layout.width) else np.inf
        holds = {0.0, pace * (pace > 0.9)}
        if form.varies:
            most, holds = min(slots, _MOST_HIDDEN + 1), {max(holds)}
        _, counts, busy = min(map(search, holds), key=lambda found: found[0])
        used = [(self.sets[at], int(count)) for at, count in zip(places, counts, strict=True) if count]
        return tuple(sorted(used, key=lambda each: each[0].bit_count())), float(busy)
