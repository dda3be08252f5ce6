"""Which limit sets a body's pace, and how its cycles fall to its instructions."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from cyclecast.analysis.dependencies import CONSUMER, KIND, PRODUCER, RETIREMENT_KIND
from cyclecast.explanation.accounts import ATOMIC, Diagnosis
from cyclecast.explanation.probing import chains, limits
from cyclecast.explanation.probing.bodies import Body
from cyclecast.explanation.probing.core import Core
from cyclecast.explanation.probing.prober import Floats, Prober, Reading, Sketch
from cyclecast.explanation.result import Bound, Cause, Link

_EXPLAINS = 0.8  # of the figure: a limit below this is not the bottleneck
_TIE = 0.92  # limits this close are equal, as far as a network can tell
_ALL = 0.94  # of the figure: a limit above this is taken to be all of it
_LONG_CHAIN = 16  # cycles: a shorter one fills no out-of-order window
_SINGLE_ISSUE = 1.3  # instructions a cycle
_MOST_STALLS = 16  # probed in one body, as each probe is a copy of it
_LEAST_STALL = 0.3  # cycles

Questions = dict[Hashable, tuple[Prober, Sketch]]


def diagnose(core: Core, bodies: Sequence[Body], figures: Sequence[float]) -> list[Diagnosis]:
    """`figures` are the cycles to account for. All probes of all bodies run together, for speed."""
    studies = [_Study(core, body, figure) for body, figure in zip(bodies, figures, strict=True)]
    queues: dict[Prober, list[tuple[_Study, Hashable, Sketch]]] = {}
    for study in studies:
        for key, (prober, sketch) in study.questions().items():
            queues.setdefault(prober, []).append((study, key, sketch))
    for prober, queue in queues.items():
        for (study, key, _), reading in zip(queue, prober([sketch for *_, sketch in queue]), strict=True):
            study.answers[key] = reading
    return [study.conclusion() for study in studies]


class _Study:
    def __init__(self, core: Core, body: Body, figure: float) -> None:
        self._core, self._body, self._figure = core, body, figure
        self._everything = tuple(range(len(body.records)))
        self._is_serial = core.width < _SINGLE_ISSUE
        self._members = {} if self._is_serial else limits.members_by_kind(core, body)
        self._cycle = chains.slowest_cycle(body.sketch, body.reading)
        self._is_chained = bool(self._cycle) and body.reading.chain >= _EXPLAINS * body.reading.cycles
        if core.is_in_order and not self._is_chained:
            self._cycle = []  # its network may charge waits to resources, which leaves chains too short
        is_stall = np.isin(body.sketch.edges[:, KIND], (chains.UNFORWARDED, RETIREMENT_KIND))
        self._is_unforwarded = bool(is_stall[self._cycle].any())
        self._without_cycle = body.sketch.with_edges(
            (body.reading.critical == 0) & ~(is_stall & self._is_unforwarded)
        )
        self.answers: dict[Any, Reading] = {}

    def questions(self) -> Questions:
        core, body = self._core, self._body
        own = core.prober(body.definition)
        asked: Questions = {
            kind: (core.unrolled, sketch)
            for kind, sketch in limits.unit_probes(core, body, self._members).items()
        }
        if self._is_chained:
            asked["next chain"] = own, self._without_cycle
            for edge, sketch in chains.latency_probes(body, self._cycle).items():
                asked["latency", edge] = core.unrolled, sketch
        else:
            asked["independent"] = own, body.sketch.independent(self._everything)
        if self._is_serial:
            for index, record in enumerate(body.records):
                if not record.is_branch:
                    asked["alone", index] = core.unrolled, body.plain.independent([index])
        elif core.is_in_order and not self._is_chained:
            edges = body.sketch.edges
            suspicion = body.reading.load[edges[:, PRODUCER]] + body.reading.load[edges[:, CONSUMER]]
            for edge in np.argsort(-suspicion * (body.reading.latency > 0))[:_MOST_STALLS].tolist():
                is_other = (edges[:, :2] != edges[edge, :2]).any(1)
                if is_other[:edge].all():  # two instructions may be joined twice
                    asked["stall", edge] = own, body.sketch.with_edges(is_other)
        return asked

    def _answers(self, topic: str) -> Mapping[int, Reading]:
        return {
            key[1]: each for key, each in self.answers.items() if isinstance(key, tuple) and key[0] == topic
        }

    def conclusion(self) -> Diagnosis:
        body = self._body
        bounds = [] if self._is_serial else self._throughput_bounds()
        best = max((bound.cycles for bound in bounds), default=0.0)
        tightest = next((bound for bound in bounds if bound.cycles >= _TIE * best), None)
        links: list[Link] = []
        if self._is_serial:
            bottleneck, shares = self._whole("serial", "one instruction at a time"), self._one_by_one()
        elif self._is_chained and body.reading.chain >= _TIE * best:
            bottleneck, links, shares = self._chained(bounds)
        elif tightest and best >= _EXPLAINS * self._figure and not self._stalls_matter():
            bottleneck, shares = tightest, self._spread(tightest.instructions, tightest.cycles)
        elif self._waits():
            bottleneck, links, shares = self._stalled() if self._core.is_in_order else self._windowed()
        else:
            bottleneck, links, shares = self._mixed()
        if bottleneck.cause == "units" and bottleneck.instructions == self._everything:
            bottleneck.cycles = self._figure  # there is no other work to contend with
        if self._cycle and bottleneck.cause not in ("chain", "forwarding") and bottleneck.name != ATOMIC:
            bounds.append(self._chain_bound(body.sketch, body.reading, "a dependency chain"))
        rows = body.sketch.edges[body.sketch.edges[:, KIND] == chains.UNFORWARDED, :2].tolist()
        return Diagnosis(bottleneck, _others(bounds, bottleneck), links, shares, list(map(tuple, rows)))

    def _throughput_bounds(self) -> list[Bound]:
        """In order of preference."""
        body, count = self._body, len(self._body.records)
        units = limits.unit_bounds(body, self._members, self.answers)
        width = Bound(
            cause="width", name="issue width", cycles=count / self._core.width, instructions=self._everything
        )
        narrow = sum(
            len(bound.instructions) < 0.75 * count or "operations" not in bound.name for bound in units
        )
        units.sort(key=lambda bound: len(bound.instructions) >= 0.75 * count and "operations" in bound.name)
        bounds = [*units[:narrow], width, *units[narrow:]]
        if body.is_loop:
            cycles, last = self._core.taken_branch, (len(body.texts) - 1,)
            bounds.insert(0, Bound(cause="branch", name="the taken branch", cycles=cycles, instructions=last))
        for bound in bounds:
            bound.cycles = self._limited(bound.cycles)
        return bounds

    def _limited(self, cycles: float) -> float:
        return round(self._figure if cycles > _ALL * self._figure else cycles, 4)

    def _whole(self, cause: Cause, name: str) -> Bound:
        return Bound(cause=cause, name=name, cycles=self._figure, instructions=self._everything)

    def _chain_bound(self, sketch: Sketch, reading: Reading, name: str) -> Bound:
        members = sketch.edges[chains.slowest_cycle(sketch, reading), CONSUMER].tolist()
        return Bound(
            cause="chain", name=name, cycles=self._limited(reading.chain), instructions=tuple(members)
        )

    def _chained(self, bounds: list[Bound]) -> tuple[Bound, list[Link], Floats]:
        body, edges = self._body, self._cycle
        bound = self._chain_bound(body.sketch, body.reading, "a dependency chain")
        span = round(1 / float(body.reading.critical[edges[0]]))
        probed = {edge: reading.chain for edge, reading in self._answers("latency").items()}
        cycles = chains.latencies(body, edges, span * bound.cycles, probed)
        if (following := self.answers["next chain"]).chain:
            bounds.append(self._chain_bound(self._without_cycle, following, "another chain"))
        atomic = next((each for each in bounds if each.name == ATOMIC), None)
        if atomic and bound.instructions[int(np.argmax(cycles))] in atomic.instructions:
            atomic.cycles = self._figure  # it would cost as much on addresses that differ
            return atomic, [], self._spread(atomic.instructions, atomic.cycles)
        if self._is_unforwarded:
            bounds[:] = [each for each in bounds if each.name != limits.ACCESSES]  # which holds the stall too
            bound.cause, bound.name = "forwarding", "a store-forwarding stall"
        shares = self._spread((), bound.cycles)
        shares[list(bound.instructions)] += np.array(cycles) / span
        return (
            bound,
            [chains.link(self._core, body, *step) for step in zip(edges, cycles, strict=True)],
            shares,
        )

    def _waits(self) -> bool:
        free = self.answers.get("independent")
        return bool(free and len(self._body.sketch.edges) and free.cycles < 0.88 * self._body.reading.cycles)

    def _stalls_matter(self) -> bool:
        return self._core.is_in_order and self._waits()

    def _stalled(self) -> tuple[Bound, list[Link], Floats]:
        """On an in-order core, a stall is as long as the block gets faster without that dependency."""
        body = self._body
        waiting = body.reading.cycles - self.answers["independent"].cycles
        saved = {
            edge: body.reading.cycles - each.cycles for edge, each in sorted(self._answers("stall").items())
        }
        saved = {edge: cycles for edge, cycles in saved.items() if cycles > _LEAST_STALL}
        scale = waiting / max(waiting, sum(saved.values()))
        links = [chains.link(self._core, body, edge, scale * saved[edge], is_latency=False) for edge in saved]
        shares = self._spread((), scale * sum(saved.values()), self.answers["independent"].load)
        for link in links:
            shares[link.consumer] += link.cycles
        members = tuple(dict.fromkeys(link.consumer for link in links))
        return Bound(cause="stalls", name="stalls", cycles=self._figure, instructions=members), links, shares

    def _windowed(self) -> tuple[Bound, list[Link], Floats]:
        """No chain is carried for long, but one within an iteration is too long for the core to overlap."""
        body, edges = self._body, chains.longest_path(self._body)
        length = float(body.reading.latency[edges].sum()) * self._core.latency_unit(body.definition)
        is_unforwarded = chains.UNFORWARDED in body.sketch.edges[edges, KIND]
        if length < _LONG_CHAIN and not is_unforwarded:
            return self._mixed()
        cycles = chains.latencies(body, edges, length, {})
        links = [chains.link(self._core, body, *step) for step in zip(edges, cycles, strict=True)]
        waiting = body.reading.cycles - self.answers["independent"].cycles
        shares = self._spread((), waiting)
        shares[[link.consumer for link in links]] += waiting * np.array(cycles) / length
        members = (links[0].producer, *(link.consumer for link in links))
        bound = self._whole("window", "the out-of-order window")
        if is_unforwarded:
            bound.cause, bound.name = "forwarding", "a store-forwarding stall"
        bound.instructions = members
        return bound, links, shares

    def _mixed(self) -> tuple[Bound, list[Link], Floats]:
        return self._whole("mix", "the mix of instructions"), [], self._spread((), 0)

    def _one_by_one(self) -> Floats:
        shares = np.zeros(len(self._body.texts))
        for index, reading in self._answers("alone").items():
            shares[index] = reading.cycles
        if self._body.is_loop:
            shares[-1] = max(self._figure - shares.sum(), 1)
        return shares * self._figure / shares.sum()

    def _spread(self, members: Sequence[int], taken: float, load: Floats | None = None) -> Floats:
        """`taken` cycles go to `members`, if any are named, and the rest to all, by their load."""
        weights = np.zeros(len(self._body.texts))
        weights[: len(self._everything)] = self._body.reading.load if load is None else load
        shares = weights * max(self._figure - taken, 0) / weights.sum()
        if chosen := list(members):
            shares[chosen] += taken * (weights[chosen] + 1e-9) / (weights[chosen] + 1e-9).sum()
        return shares


def _others(bounds: list[Bound], bottleneck: Bound) -> list[Bound]:
    """The tightest first, without a kind of work that only restates a narrower one."""

    def restates(wide: Bound, narrow: Bound) -> bool:
        is_within = wide.cause == narrow.cause == "units" and set(narrow.instructions) <= set(
            wide.instructions
        )
        holds_bottleneck = narrow is bottleneck and narrow.instructions != wide.instructions
        return is_within and (holds_bottleneck or narrow.cycles >= _TIE * wide.cycles)

    kept = [bottleneck]
    for bound in sorted(bounds, key=lambda bound: len(bound.instructions)):
        if bound is not bottleneck and not any(restates(bound, other) for other in kept):
            kept.append(bound)
    return sorted(kept[1:], key=lambda bound: -bound.cycles)
