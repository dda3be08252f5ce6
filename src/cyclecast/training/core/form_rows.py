"""A form's row, straight from the timings of its exercises."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import ceil, floor, log2
from typing import Any

from cyclecast.core.table import INPUTS, NO_WAIT, Core, Row
from cyclecast.corpus.exercises import Timing
from cyclecast.isa.exercise import CONFLICT, ELEMENTS, REPEATS, ROUND_TRIP, SLOTS, STEP, THROUGHPUT
from cyclecast.isa.instruction import Write
from cyclecast.isa.x86.generate import INTEGER, VECTOR
from cyclecast.isa.x86.units import MOVERS, UNITS
from cyclecast.isa.x86.variants import Variant, parent
from cyclecast.training.core.ports import Layout, PortFinder, bottleneck

SLOWEST_MIXED = 12  # cycles; a slower form says nothing about ports
_MAY_NOT_WAIT = ("unneeded", "destination")
_UNEXPLAINED = 1.07  # a pace so far above what its ports and slots allow has another cause
_QUICKEST_HOLD = 0.53  # cycles; a quicker form is more likely held up by imperfect choice of ports
_QUICKER = 0.99  # what a timing may truly have been
_IN_PLACE = {"vector to vector", "x87 to x87"}


def snapped(cycles: float) -> float:
    """To a whole number, if that is within the timer's noise."""
    whole = round(cycles)
    return max(0, whole if abs(cycles - whole) <= 0.3 + 0.02 * cycles else round(cycles, 1))


def closing_latencies(timed: Mapping[str, Sequence[Timing]]) -> dict[str, float]:
    """Of the moves that close chains. Only a round trip can be timed, so how it divides is a convention."""
    found = {STEP: 1.0}
    for subject, timings in timed.items():
        for trip in (each for each in timings if each.kind == ROUND_TRIP):
            here, there = subject.split(" to ")
            total = trip.cycles / trip.copies
            if here == there:
                found[subject] = total if here == "x87" else snapped(total / 2) * (total > 1.5)
            else:
                found[subject] = ceil(snapped(total) / 2)
                if subject == "mask to vector":  # which takes the time of a plain vector operation
                    found[subject] = 1 + (total > 4.5)
                found[f"{there} to {here}"] = snapped(total) - found[subject]
    return found


def link_cycles(timing: Timing, closing: Mapping[str, float]) -> float:
    """What each copy adds to a chain."""
    return (
        timing.cycles - sum(closing.get(what, 0) * n for what, n in timing.beside.items())
    ) / timing.copies


def pace_of(timings: Sequence[Timing]) -> float | None:
    """Cycles for each of its independent copies."""
    return min(
        (each.cycles / each.copies for each in timings if each.kind in (THROUGHPUT, REPEATS)), default=None
    )


def slots_of(timings: Sequence[Timing], width: int) -> float:
    """No loop runs faster than it issues, so each timing sets a limit, and the least is the truth."""
    limits = [
        (_QUICKER * each.cycles * width - sum(each.beside.values()) - 1) / each.copies
        for each in timings
        if each.kind in (THROUGHPUT, SLOTS)
    ]
    return max(1, min(limits, default=1))


def implied(variant: Variant) -> dict[str, int]:
    prefix, record = "vector " * variant.form.is_vector, variant.record
    return {
        prefix + name: 1 for name, access in (("loads", record.load), ("stores", record.store)) if access.size
    }


def differs(variant: Variant, pace: float, parent_pace: float, layout: Layout) -> bool:
    """Whether its parent's row, with a load or a store, would get its throughput wrong."""
    expected = max(parent_pace, bottleneck(layout.demands(implied(variant))))
    slack = 1.25 if variant.is_masked else 1.12  # filling the mask takes a turn, too
    return not 0.88 * expected < pace < slack * expected + 0.5 / layout.width


def shows_ports(variant: Variant, pace: float) -> bool:
    """Whether its conflicts are worth timing."""
    return pace <= SLOWEST_MIXED and not variant.is_x87 and not (variant.only_moves and pace < 1.1)


def like_forms(
    forms: Iterable[Variant], timed: Mapping[str, Sequence[Timing]], width: int
) -> list[list[Variant]]:
    """Forms of one family that time alike when alone, and so are taken to use the same ports."""
    groups = defaultdict(list)
    for each in forms:
        own = timed[each.form.name]
        chained = [t.cycles / t.copies for t in own if t.kind.startswith("latency") and not t.beside]
        timing = round(3 * log2(pace_of(own) or 1)), round(max(chained, default=0)), _whole_slots(own, width)
        kind = frozenset(each.files), frozenset(implied(each)), each.is_masked, each.form.is_512_bits
        groups[each.family, *kind, *timing].append(each)
    return list(groups.values())


def _whole_slots(timings: Sequence[Timing], width: int) -> int:
    return floor(slots_of(timings, width) + 0.35)


class RowReader:
    def __init__(
        self,
        layout: Layout,
        core: Core,
        bypasses: Mapping[tuple[str, str], float],
        closing: Mapping[str, float],
        timed: Mapping[str, Sequence[Timing]],
    ) -> None:
        self._layout, self._core, self._bypasses, self._closing = layout, core, bypasses, closing
        self._timed, self._finder = timed, PortFinder(layout)
        self.rows: dict[str, Row] = {}
        self._served: dict[str, Row] = {}  # also the forms for which their parent's row will do

    def read(self, forms: Iterable[Variant], known: dict[str, Variant]) -> None:
        """Their parents must have been read."""
        timed, own = self._timed, []
        for each in forms:
            name, inherited = each.form.name, self._served.get(parent(each, known) or "")
            if (pace := pace_of(timed.get(name, ()))) is None:
                continue
            if each.form.repeats:
                self.rows[name] = self._string_row(each, timed[name])
            elif any(timing.kind == SLOTS for timing in timed[name]):
                own.append(each)
            elif inherited:
                row = self._served[name] = self._with_latencies(inherited, each, pace, inherited)
                gaps = (abs(row.latency_from(way) - inherited.latency_from(way)) for way in INPUTS)
                if max(gaps) > 0.6 and not each.uses_memory:
                    self.rows[name] = row
        for group in like_forms(own, timed, self._layout.width):
            has_conflicts = any(t.kind == CONFLICT for each in group for t in timed[each.form.name])
            if not has_conflicts and all(shows_ports(v, pace_of(timed[v.form.name]) or 0) for v in group):
                continue  # time ran out, and its ports would be a guess
            resources = self._resources(group)
            for each in group:
                name, inherited = each.form.name, self._served.get(parent(each, known) or "")
                self.rows[name] = self._with_latencies(resources, each, pace_of(timed[name]) or 0, inherited)
        self._served |= self.rows

    def _resources(self, group: Sequence[Variant]) -> Row:
        """The slots and units of some like forms."""
        layout, variant = self._layout, group[0]
        timings = [timing for each in group for timing in self._timed[each.form.name]]
        alone = sorted((t for t in timings if t.kind == THROUGHPUT), key=lambda t: t.cycles / t.copies)
        typical = alone[(len(alone) - 1) // 2]
        pace = typical.cycles / typical.copies
        issued = (typical.cycles * layout.width - sum(typical.beside.values()) - 1) / typical.copies
        slots = _whole_slots(self._timed[variant.form.name], layout.width)
        if slots >= max(layout.width, 0.7 * issued):  # microcode starts on a cycle of its own
            slots = round(issued)
        row, accesses = Row(slots, source="measured"), layout.demands(implied(variant))
        if variant.is_x87:
            return self._on_x87(row, variant, typical)
        if variant.mnemonic.startswith("prefetch"):
            return row._replace(ports=((layout.units["loads"], 1),))
        if variant.only_moves and pace < 2.3 * bottleneck(accesses):
            return row
        if pace > SLOWEST_MIXED:
            unit = layout.units[VECTOR if variant.form.is_vector else INTEGER]
            return row._replace(ports=((unit, 1),), busy=round(pace, 1))
        evidence = [typical, *(each for each in timings if each.kind == CONFLICT)]
        is_work = (
            slots > 2
            or (variant.uses_memory and not variant.only_moves)
            or self._with_latencies(row, variant, pace, None).latency >= 1
            or (issued > 1.3 * slots and not variant.form.is_vector and not variant.uses_memory)
        )
        allowed = self._possible_ports(variant)
        used, busy = self._finder.fit(evidence, slots, implied(variant), allowed, variant.form, int(is_work))
        if issued / layout.width > _UNEXPLAINED * max(
            bottleneck([*used, *accesses]), slots / layout.width, busy
        ):
            if not used and not accesses:  # some cores rename fewer vector instructions than they issue
                return row._replace(slots=round(issued, 1))
            busy = pace if pace > _QUICKEST_HOLD else 0
        return row._replace(ports=used, busy=round(busy, 2 if busy < 1 else 1))

    def _possible_ports(self, variant: Variant) -> set[int]:
        """Sharing a register file's read port with a mover is not the use of its unit."""
        is_vector, has_general = variant.form.is_vector, "general" in variant.files
        uses_flags = any(role == Write.FLAGS for _, role in variant.record.writes)
        sides = {INTEGER} if has_general or not is_vector else set()
        sides |= {VECTOR} if is_vector else set()
        crosses = has_general or uses_flags or "mask" in variant.files or variant.record.store.size
        allowed = set()
        for name, ports in self._layout.units.items():
            is_near = {name, UNITS[name].within} & sides and (crosses or name not in MOVERS)
            if is_near or (variant.decoded.is_vsib and name in implied(variant)):
                allowed.add(ports)
        return allowed

    def _on_x87(self, row: Row, variant: Variant, alone: Timing) -> Row:
        """It runs among pushes and pops, whose own pace that of `fld st` gives."""
        push = next((each for each in self._timed.get("fld st", ()) if each.kind == THROUGHPUT), alone)
        step, pace = push.cycles / (push.copies + sum(push.beside.values())), alone.cycles / alone.copies
        own = pace - step * sum(alone.beside.values()) / alone.copies
        if own < step / 2:
            return row
        is_multiply = any(word in variant.mnemonic for word in ("mul", "div", "sqrt"))
        name = "floating-point multiplies" if is_multiply else "floating-point additions"
        ports = self._layout.units.get(name, self._layout.units[VECTOR])
        busy = pace if own > 4 * step else own if own > 1.5 / ports.bit_count() else 0
        return row._replace(ports=((ports, 1),), busy=round(busy, 1))

    def _with_latencies(self, row: Row, variant: Variant, pace: float, parent: Row | None) -> Row:
        found: dict[str, dict[str, float]] = defaultdict(dict)
        for each in self._timed[variant.form.name]:
            result, _, name = each.kind.partition(" from ")
            if name:
                cycles = link_cycles(each, self._closing) - self._bypassed(variant, each, name == "memory")
                cycles -= self._load(variant) if name == "memory" else 0
                is_free = name in _MAY_NOT_WAIT and cycles < max(0.7, 1.2 * pace + 0.1)
                cycles = NO_WAIT if is_free else snapped(cycles) if cycles > 0.6 else 0
                found[result][name] = max(cycles, found[result].get(name, NO_WAIT))
        inputs = found["latency"]
        needed = [cycles for name, cycles in inputs.items() if name not in _MAY_NOT_WAIT]
        if parent:
            inputs = {name: cycles for name, cycles in parent.inputs if name != "destination"} | inputs
            latency = parent.latency or max(needed, default=0)
        elif needed or variant.only_moves or not (row.ports or row.busy):
            latency = max(needed, default=0)
        else:
            latency = max(snapped(pace), 1, *inputs.values())
        if variant.decoded.has_lock_prefix:  # its chains also went through the word that it changes
            inputs["memory"] = max(0, snapped(pace - self._core.forwarding))
        if row.ports and not variant.only_moves:
            latency = max(latency, 1)
        later: dict[str, Any] = {
            result: round(cycles - inputs[name], 1)
            for result in ("other_result", "flags_result")
            for name, cycles in found[result].items()
            if inputs.get(name, NO_WAIT) >= 0
        }
        usual = Row(latency=latency).latency_from
        own = tuple((name, inputs[name]) for name in INPUTS if inputs.get(name, usual(name)) != usual(name))
        return row._replace(latency=round(latency, 1), inputs=own, **later)

    def _bypassed(self, variant: Variant, chain: Timing, from_memory: bool) -> float:
        """The cycles of each link that go on passing values to and from the moves that close it."""
        if not any(" to " in what for what in chain.beside) or chain.beside.keys() & _IN_PLACE:
            return 0
        domain, bypass = variant.form.domain, self._bypasses.get
        return bypass((domain, "vector"), 0) + bypass(("vector", domain), 0) * (not from_memory)

    def _load(self, variant: Variant) -> float:
        core = self._core
        latency = core.vector_load_latency if variant.form.is_vector else core.load_latency
        return latency + core.wide_load * (variant.record.load.size > 16)

    def _string_row(self, variant: Variant, timings: Sequence[Timing]) -> Row:
        """What it costs to start. The core's figures give the rest."""
        short, core = min(timings, key=lambda each: each.beside[ELEMENTS]), self._core
        each = core.cycles_per_string_step
        if variant.form.repeats == 2:
            each = core.cycles_per_string_byte * variant.form.element_size
        start = max(1, round((short.cycles - each * short.beside[ELEMENTS]) / short.copies))
        return Row(self._layout.width, ((self._layout.units[INTEGER], 1),), start, start, source="measured")
