"""The changes to a table that a fit tries."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from cyclecast.core.pipeline import TOTAL
from cyclecast.core.table import DOMAINS, INPUTS, MOST_PORT_SETS, NO_WAIT, Row


class Figure(NamedTuple):
    """How one of the core's figures may move. Only paths with some of `shown_by` say anything about it."""

    least: float
    most: float
    step: float
    shown_by: int = TOTAL.instructions
    is_exact: bool = False  # a timing or a guide gives it, and a fit would only bend it

    def beside(self, value: float) -> list[float]:
        steps = (value + n * max(self.step, 0.25) for n in (-1, 0, 1))
        return [round(each, 4) for each in steps if self.least <= each <= self.most]

    def near(self, value: float) -> list[float]:
        steps = (value + n * self.step for n in (-4, -2, -1, 1, 2, 4))
        scaled = (round(value * factor / self.step) * self.step for factor in (0.6, 1.6))
        # A figure may do nothing until it is large enough to be a bottleneck.
        leaps = (
            round((self.least + (self.most - self.least) * n / 4) / self.step) * self.step for n in (1, 2, 3)
        )
        found = (*steps, *scaled, *leaps)
        return sorted({round(min(max(n, self.least), self.most), 4) for n in found} - {value})


# The issue width and the sets of ports are measured directly, or published.
FIGURES = {
    "port_choice": Figure(0, 3, 1),
    "vector_port_choice": Figure(0, 3, 1),
    "waits_for_store_addresses": Figure(0, 1, 1),
    "splits_indexed": Figure(0, 1, 1, TOTAL.indexed),
    "branch_ends_issue": Figure(0, 1, 0.25),
    "uncrowded_vector": Figure(0, 96, 12, TOTAL.domains + DOMAINS.index("vector")),
    "result_conflict": Figure(0, 4, 0.25, TOTAL.conflicts),
    "taken_branch": Figure(0.5, 3, 0.25),
    "changed_branch": Figure(0, 2, 0.125, TOTAL.changed_branches),
    "call_or_return": Figure(0, 3, 0.25, TOTAL.changed_branches),
    "fetch_width": Figure(4, 16, 1),
    "line_crossing": Figure(0, 2, 0.25, TOTAL.line_crossings),
    "loop_buffer": Figure(0, 160, 16),
    "load_latency": Figure(3, 7, 1, is_exact=True),
    "indexed_load": Figure(0, 1, 1, TOTAL.indexed),
    "vector_load_latency": Figure(4, 10, 1, is_exact=True),
    "wide_load": Figure(0, 2, 1, is_exact=True),
    "load_of_512_bits": Figure(0, 2, 0.0625, TOTAL.wide_loads),
    "store_blocks_loads": Figure(0, 2, 0.125, TOTAL.wide_stores),
    "forwarding": Figure(2, 14, 0.5, TOTAL.forwarded),
    "same_word_forwarding": Figure(0, 14, 0.5, TOTAL.forwarded),
    "same_operand_forwarding": Figure(0, 14, 0.5, TOTAL.renamed),
    "same_base_forwarding": Figure(0, 14, 0.5, TOTAL.renamed),
    "vector_forwarding": Figure(2, 14, 0.5, TOTAL.forwarded),
    "failed_forwarding": Figure(6, 30, 1, TOTAL.failed_forwards),
    "failed_forwarding_wait": Figure(0, 24, 1, TOTAL.failed_forwards),
    "aliased_store": Figure(0, 4, 0.25, TOTAL.replays),
    "aliasing_reach": Figure(2, 128, 4, TOTAL.aliases),
    "aliasing": Figure(0, 20, 1, TOTAL.aliases),
    "aliasing_replays": Figure(0, 1, 0.25, TOTAL.replays),  # the load is issued once more
    "split_aliasing_replays": Figure(0, 8, 0.5, TOTAL.split_aliases),
    "store_delay": Figure(0, 40, 2, TOTAL.aliases),
    "split_load": Figure(0, 12, 1, TOTAL.split_loads),
    "store_to_same_line": Figure(0.25, 2, 0.05, TOTAL.new_lines),
    "store_to_new_line": Figure(0.25, 3, 0.125, TOTAL.new_lines),
    "store_of_512_bits": Figure(0.5, 4, 0.25, TOTAL.wide_stores),
    "store_to_fresh_line": Figure(0, 2, 0.25, TOTAL.fresh_lines),
    "narrow_store": Figure(0, 2, 0.25, TOTAL.narrow_stores),
    "cycles_per_string_byte": Figure(0.004, 0.1, 0.002, TOTAL.string_bytes),
    "split_store": Figure(0, 6, 0.25, TOTAL.split_stores),
    "scheduler": Figure(16, 200, 8),
    "vector_scheduler": Figure(0, 240, 24),
    "memory_scheduler": Figure(0, 200, 16),
    "window": Figure(96, 800, 32, is_exact=True),
    "load_queue": Figure(32, 320, 16, is_exact=True),
    "store_queue": Figure(24, 160, 8, is_exact=True),
    "retire_width": Figure(4, 16, 2),
    "dispatch_delay": Figure(1, 9, 1),
    "foreseen_branches": Figure(8, 2000, 16, TOTAL.exits),
    "misprediction": Figure(10, 22, 2, TOTAL.exits),
    "empty_call": Figure(0, 40, 1, TOTAL.exits),
}
# Each of these can stand in for the others, so they are also moved together.
LINKED = (
    ("taken_branch", "call_or_return", "line_crossing", "changed_branch"),
    ("aliasing_reach", "aliased_store", "aliasing_replays"),
    ("store_to_same_line", "store_to_new_line", "store_to_fresh_line"),
)
BYPASS = Figure(0, 1, 1)


def _rounded(cycles: float) -> float:
    return round(cycles)


def row_changes(
    row: Row, inputs: Collection[str], port_sets: Collection[int], gaps: Collection[float]
) -> Iterator[Row]:
    """`inputs` are those that the form has. `gaps` are the cycles that some figures lack, for each use."""
    named = [name for name in INPUTS if name in inputs]
    is_compound = sum(count for _, count in row.ports) > 1  # one operation waits alike for every input
    steps = {-1, 1, *(_rounded(gap) for gap in gaps)} - {0}
    for step in sorted(steps | ({-0.1, 0.1} if not row.ports else set())):
        is_possible = row.ports or row.slots > 1 or ("copies" in inputs and row.latency + step < 1)
        if is_possible and row.latency + step >= bool(row.ports):
            yield row._replace(latency=row.latency + step)
        for name in named if len(named) > 1 and is_compound else ():
            if (latency := row.latency_from(name)) != NO_WAIT and latency + step >= 0:
                yield _with_input(row, name, latency + step)
    for name in sorted({"unneeded", "destination", "merged"}.intersection(inputs)):
        yield _with_input(row, name, row.latency if row.latency_from(name) == NO_WAIT else NO_WAIT)
    if row.slots > 6:
        fewer = tuple((ports, (count + 1) // 2) for ports, count in row.ports)
        yield row._replace(slots=row.slots // 2, ports=fewer, busy=row.busy / 2)
    for step in (-1, 1):
        if row.slots + step >= 1 and (
            row.slots > 1 or len(row.ports) > 1 or row.throughput > 1 or row.source == "derived"
        ):
            yield row._replace(slots=row.slots + step)
        for result in ("other_result", "flags_result"):
            if result in inputs and row.latency + getattr(row, result) + step >= 0:
                yield row._replace(**{result: getattr(row, result) + step})
    busy = {0, row.busy * 0.8, row.busy * 1.2, *(row.throughput + gap for gap in gaps)}
    for cycles in sorted(
        {round(cycles * 4) / 4 for cycles in busy if cycles >= 1 or not cycles} - {row.busy}
    ):
        yield row._replace(busy=cycles)
    yield from _port_changes(row, inputs, port_sets)


def is_about_latency(row: Row, other: Row) -> bool:
    """Whether a change leaves the slots and units alone, or only has a move eliminated."""
    return (row.slots, row.busy) == (other.slots, other.busy) and other.ports in (row.ports, ())


def _with_input(row: Row, name: str, latency: float) -> Row:
    return row._replace(inputs=tuple((dict(row.inputs) | {name: latency}).items()))


def _port_changes(row: Row, inputs: Collection[str], port_sets: Collection[int]) -> Iterator[Row]:
    def moved(*changes: tuple[int, int]) -> Row:
        used = dict(row.ports)
        for ports, count in changes:
            used[ports] = used.get(ports, 0) + count
        kept = tuple((ports, count) for ports, count in used.items() if count)[:MOST_PORT_SETS]
        return row._replace(ports=kept, latency=row.latency if row.ports else max(row.latency, 1))

    for ports, _ in row.ports:
        if (fewer := moved((ports, -1))).ports:
            yield fewer
        elif "copies" in inputs:  # a core may not manage to eliminate every move
            yield from (fewer._replace(latency=latency, inputs=()) for latency in (0, 0.2))
        yield from (moved((ports, -1), (other, 1)) for other in port_sets if other != ports and other & ports)
    own = sum({1 << bit for ports, _ in row.ports for bit in range(ports.bit_length()) if ports >> bit & 1})
    if own or "memory" not in inputs or row.slots > 1:  # a plain load or store has no port of its own
        yield from (moved((other, 1)) for other in port_sets if other & own or not own)
