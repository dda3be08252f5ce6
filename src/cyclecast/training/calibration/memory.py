"""What this machine's misses and mispredictions cost, from timings of the kernels in memory.c.

python -m cyclecast.training.calibration.memory > memory.json
"""

import math
import mmap
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import msgspec

from cyclecast.core.memory import (
    BRANCH,
    CLASHING,
    INDIRECT_BRANCH,
    PATTERNS,
    RANDOM,
    geometry_figures,
    past_cache,
    past_tlb,
)
from cyclecast.corpus.compiling import BUNDLED, Build, Toolchain
from cyclecast.errors import CyclecastError
from cyclecast.measure.host.calls import TIMER, time_calls
from cyclecast.measure.host.contention import WidthGate
from cyclecast.measure.host.pace import pinned
from cyclecast.measure.host.runner import host_stubs
from cyclecast.tracing.machine import Machine, host_machine

_STEPS = 2048  # accesses or branches in one call
_PAGE = 4096  # as the tracer has it
_RUN_BYTES = 128  # of code between two jumps
_OVERFLOW = 4  # times its size, at which a cache that does not quite evict the oldest still misses
_MOST_BYTES, _MOST_CODE_BYTES = 1 << 29, 1 << 23
_KEPT_ROUNDS = 5
_CODE_LEVELS = 2  # code that misses further out would take too long to build


class Timings(msgspec.Struct, frozen=True):
    machine: Machine
    cycles: dict[str, float]  # for one access, line of code or branch, by the kernel's name


class _Kernel(NamedTuple):
    name: str
    macro: str
    arguments: tuple[object, ...]
    steps: int = _STEPS


class _AnyWidth(WidthGate):
    """A busy sibling thread adds little to a miss, so such a reading is better than none."""

    def observe(self, probe: float) -> None:
        pass


def measure_memory(gate: WidthGate | None = None, deadline: float = math.inf) -> dict[str, float]:
    """The `memory` of this machine's table. `deadline` is a time.monotonic() value."""
    return memory_figures(time_memory(gate, deadline))


def read_memory(path: Path) -> dict[str, float]:
    """The same from timings that were saved."""
    try:
        return memory_figures(msgspec.json.decode(path.read_bytes(), type=Timings))
    except msgspec.DecodeError as error:
        raise CyclecastError(f"{path} holds no timings of memory: {error}") from None


def _power_of_two(size: float) -> int:
    return 1 << round(math.log2(size))


def footprints(machine: Machine) -> list[int]:
    """Bytes that miss no cache, then the first, and so on: each lies midway between two caches' sizes."""
    sizes = [kibibytes << 10 for kibibytes, _ in machine.caches]
    between = (math.sqrt(inner * outer) for inner, outer in pairwise(sizes))
    return [min(_power_of_two(size), _MOST_BYTES) for size in (sizes[0] / 3, *between, sizes[-1] * _OVERFLOW)]


def _page_counts(machine: Machine) -> list[int]:
    """For each translation buffer, pages that overflow it."""
    return [1 << int(math.log2(entries * _OVERFLOW)) for entries in machine.pages]


def _kernels(machine: Machine) -> Iterator[_Kernel]:
    line = 1 << machine.line_bits
    for level, size in enumerate(footprints(machine)):
        for pattern in PATTERNS:
            for cost in ("latency", "transfer", "store"):
                spacing = _PAGE if pattern == CLASHING else line
                arguments = cost.upper(), pattern.upper(), size // spacing, spacing
                yield _Kernel(f"{pattern} {cost} in {size >> 10} KiB", "ACCESSES", arguments)
        if level <= _CODE_LEVELS:
            lines = min(size, _MOST_CODE_BYTES) // line
            rounds = max(_STEPS // lines, 1)
            runs = lines * line // _RUN_BYTES
            yield _Kernel(f"fetch in {size >> 10} KiB", "FETCHES", (runs, rounds), lines * rounds)
    for count in _page_counts(machine):
        for cost in ("latency", "transfer"):
            for layout, spacing in (("packed lines", line), ("pages", _PAGE + line)):
                yield _Kernel(
                    f"{cost} in {count} {layout}", "ACCESSES", (cost.upper(), "RANDOM", count, spacing)
                )
    for is_indirect, kind in enumerate(("branch", "indirect branch")):
        yield _Kernel(f"steady {kind}", "BRANCHES", (is_indirect, 0))
        yield _Kernel(f"random {kind}", "BRANCHES", (is_indirect, -1))


def _program(machine: Machine, kernels: list[_Kernel]) -> str:
    line = 1 << machine.line_bits
    size = max(footprints(machine)[-1], *(count * (_PAGE + line) for count in _page_counts(machine)))
    constants = {"STEPS": _STEPS, "LINE": line, "PAGE": _PAGE, "ARENA_BYTES": size + -size % mmap.PAGESIZE}
    lines = [f"#define {name} {value}" for name, value in constants.items()]
    lines.append(Path(__file__).with_name("memory.c").read_text())
    lines += [f"{k.macro}(k{n}, {', '.join(map(str, k.arguments))})" for n, k in enumerate(kernels)]
    entries = "".join(f'{{"{kernel.name}", k{n}}}, ' for n, kernel in enumerate(kernels))
    lines.append(f"struct {{ const char *name; uint64_t (*run)(void); }} kernels[] = {{{entries}{{0}}}};")
    return "\n".join(lines)


def time_memory(
    gate: WidthGate | None = None, deadline: float = math.inf, machine: Machine | None = None
) -> Timings:
    """A kernel that had no steady reading by the deadline is left out."""
    host_stubs()  # refuses a host that cannot be measured
    machine = machine or host_machine()
    kernels = list(_kernels(machine))
    with tempfile.TemporaryDirectory(prefix="cyclecast-") as folder:
        source = Path(folder, "memory.c")
        source.write_text(_program(machine, kernels))
        program = Toolchain(Path(folder), TIMER).compile(source, Build(BUNDLED, is_pie=False))
        with pinned():
            calls = time_calls(program, gate, deadline=deadline)
            if len(calls) < len(kernels):
                calls = time_calls(program, _AnyWidth(), deadline=deadline) | calls
    return Timings(machine, {k.name: round(calls[k.name] / k.steps, 2) for k in kernels if k.name in calls})


def page_cost(machine: Machine, costs: list[float], size: int) -> float:
    """The mean for a random access among `size` bytes. `costs` are those past each translation buffer."""
    missing = [max(1 - entries * _PAGE / size, 0) for entries in machine.pages]
    steps = (outer - inner for inner, outer in pairwise([0, *costs]))
    return sum(share * step for share, step in zip(missing, steps, strict=True))


def memory_figures(timings: Timings) -> dict[str, float]:
    machine, cycles = timings.machine, timings.cycles
    if untimed := [kernel.name for kernel in _kernels(machine) if kernel.name not in cycles]:
        raise CyclecastError(f"there is no timing of '{untimed[0]}'; the machine may have been too busy")
    sizes, figures, paging = footprints(machine), dict[str, float](), dict[str, list[float]]()

    for cost in ("latency", "transfer"):
        costs = paging[cost] = [0.0] * len(machine.pages)
        for level, count in enumerate(_page_counts(machine)):
            packed = cycles[f"{cost} in {count} packed lines"]
            packed -= page_cost(machine, costs, count << machine.line_bits)
            costs[level:] = [max(cycles[f"{cost} in {count} pages"] - packed, *costs)] * len(costs[level:])
            figures[past_tlb(f"page {cost}", level + 1)] = costs[level]

    for pattern in PATTERNS:
        for cost in ("latency", "transfer", "store"):
            hit, *missed = (cycles[f"{pattern} {cost} in {size >> 10} KiB"] for size in sizes)
            for level, (size, taken) in enumerate(zip(sizes[1:], missed, strict=True), 1):
                if pattern == RANDOM:  # the other patterns' figures keep their page misses
                    taken -= page_cost(machine, paging.get(cost, paging["transfer"]), size)
                # A transfer overlaps the loop's own work, where the other costs come on top of it.
                figures[past_cache(f"{pattern} {cost}", level)] = taken - hit * (cost != "transfer")

    hit, *fetches = (cycles[f"fetch in {size >> 10} KiB"] for size in sizes[: _CODE_LEVELS + 1])
    latencies = [max(figures[past_cache("random latency", level)], 1) for level in range(1, len(sizes))]
    for level, latency in enumerate(latencies):  # further out, fetch hides the same share of the latency
        timed = min(level, len(fetches) - 1)
        figures[past_cache("fetch", level + 1)] = (fetches[timed] - hit) * latency / latencies[timed]

    for name, kind in ((BRANCH, "branch"), (INDIRECT_BRANCH, "indirect branch")):
        figures[name] = 2 * (cycles[f"random {kind}"] - cycles[f"steady {kind}"])  # half are guessed right
    return geometry_figures(machine) | {name: round(max(value, 0), 2) for name, value in figures.items()}


def _main() -> None:
    """For a model that is to be kept. A shared cache changes from second to second, so medians count."""
    rounds = [time_memory() for _ in range(_KEPT_ROUNDS)]
    names = dict.fromkeys(name for each in rounds for name in each.cycles)
    cycles = {name: median_low(each.cycles[name] for each in rounds if name in each.cycles) for name in names}
    print(msgspec.json.format(msgspec.json.encode(Timings(rounds[0].machine, cycles))).decode())


if __name__ == "__main__":
    _main()
