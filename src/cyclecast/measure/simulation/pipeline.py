"""Superscalar cores, in order and out of order, run over a block's dependency edges."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.addresses import LINE, STORE, Addresses, follow_addresses
from cyclecast.analysis.dependencies import (
    CONSUMER,
    FIRST_MEMORY_KIND,
    ITERATIONS,
    KIND,
    PRODUCER,
    Edges,
    find_edges,
)
from cyclecast.compiled import Scan
from cyclecast.isa.blocks import Blocks, Integers
from cyclecast.isa.instruction import Instruction, Read, Write
from cyclecast.isa.operands import tabulate_operands
from cyclecast.measure.simulation.corrections import CONTENTION_POWER, NEW_LINE
from cyclecast.measure.simulation.execution import Execution, Simulated
from cyclecast.measure.simulation.llvm import Scheduled, ask_llvm
from cyclecast.measure.simulation.memories import LATE_FETCH, LATE_RESULT, MEMORY_USE, REDIRECT

Floats = NDArray[np.float64]

ISSUE = "issue"
_FETCH = "fetch"
_SETTLING_INSTRUCTIONS = {False: 48, True: 600}  # by whether the core has a window to fill
_PERIOD = 12  # copies that are timed, or a multiple: issue patterns repeat every 1, 2, 3, 4 or 6
_HISTORY = 4  # copies whose times are kept; a load's store is at most three back
_ANSWERS: dict[str, dict[tuple[str, ...], Scheduled | None]] = {}  # LLVM's, by CPU and traits


@dataclass
class Timing:
    """Times count from the cycle in which the instruction issues."""

    latency: float
    use: dict[str, float]  # for each kind of unit, ISSUE among them: the cycles between two of these
    other_results: dict[int, float] = field(default_factory=dict)  # Write: its latency, where that differs
    needed_at: dict[int, float] = field(default_factory=dict)  # Read: when, where that is not 0
    leads: bool = False  # it must be the first instruction of its cycle
    can_run_early: bool = False  # operands that are ready a cycle early make its result a cycle early


class Pipeline(NamedTuple):
    cpu: str
    timing: Callable[[Instruction, Scheduled | None], Timing | None]
    least_latency: float
    forwarding: float  # from a store to the load that reads it, without the load's own latency
    taken_spacing: float  # the fewest cycles between two taken branches
    window: int = 0  # instructions in flight; 0 for a core that issues in order

    def __call__(self, execution: Execution, _wait_states: int) -> Simulated:
        blocks = execution.blocks
        found, kind_of = self._timings(blocks)
        untimed = np.flatnonzero(np.array([timing is None for timing in found], bool)[kind_of])
        timings = [timing or Timing(1, {ISSUE: 1}) for timing in found]
        cycles, each = np.zeros(len(blocks)), np.zeros(len(blocks.instruction))
        if len(blocks.instruction):
            self._fill(cycles, each, execution, timings, kind_of[blocks.instruction])
        return Simulated(cycles, frozenset(untimed.tolist()), each)

    def _fill(
        self, cycles: Floats, each: Floats, execution: Execution, timings: list[Timing], kind: Integers
    ) -> None:
        blocks = execution.blocks
        operands = tabulate_operands(blocks)
        addresses = follow_addresses(blocks, operands)
        kind = kind + len(timings) * _stays_in_line(blocks, addresses)
        timings = timings + [replace(timing, use=timing.use | {NEW_LINE: 0}) for timing in timings]
        units = [ISSUE, _FETCH, *sorted({unit for timing in timings for unit in timing.use} - {ISSUE})]
        use = np.array([[timing.use.get(unit, 0) for unit in units] for timing in timings], np.float64)
        flags = np.array([(timing.leads, timing.can_run_early) for timing in timings], bool)
        settling = _SETTLING_INSTRUCTIONS[bool(self.window)]
        copies = _PERIOD * (1 + settling // (_PERIOD * blocks.lengths.clip(1))) * execution.repeats
        _run(
            int(blocks.lengths @ (1 + 2 * copies)) // 4,
            *(blocks.starts, copies, kind, execution.is_taken, use, flags),
            *self._latencies(blocks, find_edges(blocks, operands, addresses), timings, kind),
            *(np.array([timing.latency for timing in timings], np.float64), float(self.taken_spacing)),
            *(self.window, np.zeros((_HISTORY, blocks.lengths.max())), np.zeros(self.window + 1)),
            *(
                np.zeros((len(kind), 4)) if execution.stalls is None else execution.stalls,
                np.zeros(len(units)),
            ),
            *(cycles, each),
        )

    def _timings(self, blocks: Blocks) -> tuple[list[Timing | None], Integers]:
        """LLVM is asked once for all the instructions that differ only in their registers and constants."""
        used, firsts = np.unique(blocks.instruction, return_index=True)
        kind_of = np.zeros(len(blocks.instructions), np.int64)
        kinds: dict[tuple[str, ...], tuple[int, Instruction, bytes]] = {}
        for index, encoding in zip(used.tolist(), blocks.encoding[firsts].tolist(), strict=True):
            instruction = blocks.instructions[index]
            example = len(kinds), instruction, blocks.encodings[encoding]
            kind_of[index] = kinds.setdefault(instruction.traits, example)[0]
        answers = _ANSWERS.setdefault(self.cpu, {})
        # LLVM would apply an IT instruction to the unrelated ones that follow it here.
        asked = {
            traits: code
            for traits, (_, instruction, code) in kinds.items()
            if traits not in answers and not instruction.form.startswith("it ")
        }
        if asked:
            answers.update(zip(asked, ask_llvm(list(asked.values()), blocks.isa, self.cpu), strict=True))
        timings = [
            self.timing(instruction, answers.get(traits)) for traits, (_, instruction, _) in kinds.items()
        ]
        return timings or [None], kind_of

    def _latencies(
        self, blocks: Blocks, edges: Edges, timings: list[Timing], kind: Integers
    ) -> tuple[Any, ...]:
        """Where each instruction's edges start; then each edge's producer, copies back and latency."""
        rows = edges.rows.astype(np.int64)
        first = np.repeat(blocks.starts[:-1], np.diff(edges.starts))
        producer, consumer = rows[:, PRODUCER] + first, rows[:, CONSUMER] + first
        ready = np.array([[t.other_results.get(w, t.latency) for w in range(Write.COUNT)] for t in timings])
        needed = np.array([[t.needed_at.get(r, 0) for r in range(Read.COUNT)] for t in timings])
        read, write = np.divmod(rows[:, KIND] % FIRST_MEMORY_KIND, Write.COUNT)
        latency = np.maximum(ready[kind[producer], write] - needed[kind[consumer], read], self.least_latency)
        latency = np.where(rows[:, KIND] < FIRST_MEMORY_KIND, latency, self.forwarding).astype(np.float64)
        starts = np.searchsorted(consumer, np.arange(len(kind) + 1))
        return starts, rows[:, PRODUCER].copy(), rows[:, ITERATIONS].copy(), latency


def _stays_in_line(blocks: Blocks, addresses: Addresses) -> NDArray[np.bool_]:
    """Which instructions store to the cache line of the store before, which may be in the copy before."""
    stores = np.flatnonzero(addresses.size[:, STORE])
    owner, index = np.searchsorted(blocks.starts, stores, side="right"), np.arange(len(stores))
    is_first = index == np.searchsorted(owner, owner)
    before = stores[np.where(is_first, np.searchsorted(owner, owner, side="right"), index) - 1]
    earlier = addresses.address[before, STORE] - addresses.stride[before, STORE] * is_first
    stays = np.zeros(len(blocks.instruction), bool)
    stays[stores] = np.abs(addresses.address[stores, STORE] - earlier) <= LINE // 2
    return stays


@Scan
def _run(
    starts: Any, copies: Any, kind: Any, is_taken: Any, use: Any, flags: Any,
    edge_starts: Any, producer: Any, back: Any, edge_latency: Any, latency: Any, taken_spacing: float,
    window: int, issued: Any, retired: Any, stalls: Any, free: Any, cycles: Any, each: Any,
) -> None:  # fmt: skip
    """Each block's copies settle, then as many again are timed; with 0 copies, it is timed once from rest.

    `free` holds when each kind of unit can next be used, in fractions of a cycle where there are several.
    """
    units = len(free)

    def operands_ready(i: int, copy: int) -> float:
        ready = -2.0
        for edge in range(edge_starts[i], edge_starts[i + 1]):
            if back[edge] <= copy:
                ready = max(
                    ready, issued[(copy - back[edge]) % _HISTORY, producer[edge]] + edge_latency[edge]
                )
        return ready

    def issue_in_order(i: int, ready: float) -> float:
        cycle = max(-(-ready // 1), -(-free[0] // 1) if flags[kind[i], 0] else free[0] // 1)
        for unit in range(units):
            if use[kind[i], unit] > 0:  # its share of the unit must fit in what is left of the cycle
                cycle = max(cycle, -((1.001 - free[unit] - min(use[kind[i], unit], 1.0)) // 1))
        if is_taken[i]:
            cycle = max(cycle, free[1])
            free[1] = cycle + taken_spacing
        for unit in range(units):
            if use[kind[i], unit] > 0:
                free[unit] = max(free[unit], cycle) + use[kind[i], unit]
        if is_taken[i]:
            free[0] = max(free[0], cycle + 1)
        return cycle

    def issue_out_of_order(i: int, ready: float, room: float, stretch: float) -> float:
        # Units queue work in the order of dispatch, so one that waits for operands holds up no other.
        dispatch = max(free[0], room, free[1] if is_taken[i] else 0.0)
        if is_taken[i]:
            free[1] = dispatch + taken_spacing
        free[0] = dispatch + use[kind[i], 0] * stretch
        cycle = max(ready, dispatch)
        for unit in range(2, units):
            if use[kind[i], unit] > 0:
                cycle = max(cycle, free[unit])
                free[unit] = max(free[unit], dispatch) + use[kind[i], unit] * stretch
        return cycle

    def contention(first: int, last: int) -> float:
        busiest = total = 1e-9
        for unit in range(units):
            load = 0.0
            for i in range(first, last):
                load += use[kind[i], unit]
            busiest, total = max(busiest, load), total + load**CONTENTION_POWER
        return total ** (1 / CONTENTION_POWER) / busiest

    for block in range(len(starts) - 1):
        first, last = starts[block], starts[block + 1]
        if first == last:
            continue
        stretch = contention(first, last) if window else 1.0
        for unit in range(units):
            free[unit] = 0.0
        for slot in range(window):
            retired[slot] = 0.0
        clock = settled = resolved = memory_free = 0.0
        slot = 0
        for copy in range(max(1, 2 * copies[block])):
            if copy == copies[block]:
                settled = clock
            for i in range(first, last):
                ready, late, before = operands_ready(i, copy), stalls[i, LATE_RESULT], clock
                if stalls[i, REDIRECT]:
                    free[0] = max(free[0], resolved + stalls[i, REDIRECT])
                free[0] += stalls[i, LATE_FETCH]
                if stalls[i, MEMORY_USE]:
                    ready = max(ready, memory_free)
                if window:
                    cycle = issue_out_of_order(i, ready, retired[slot], stretch)
                    clock = retired[slot] = max(clock, cycle + latency[kind[i]] + late)
                    slot = (slot + 1) % window
                else:
                    cycle = issue_in_order(i, ready)
                    clock = -(-free[0] // 1)
                issued[copy % _HISTORY, i - first] = cycle + late - (flags[kind[i], 1] and ready < cycle)
                if stalls[i, MEMORY_USE]:
                    memory_free = max(memory_free, free[0]) + stalls[i, MEMORY_USE]
                resolved, each[i] = cycle, clock - before
        cycles[block] = (clock - settled) / max(1, copies[block])
