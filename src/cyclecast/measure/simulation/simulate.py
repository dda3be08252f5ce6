"""Labelling blocks, tables and executed traces with a simulator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.joined import join
from cyclecast.analysis.paths import BlockPaths
from cyclecast.errors import CyclecastError
from cyclecast.isa import AARCH64, THUMB, backend
from cyclecast.isa.blocks import decode_blocks
from cyclecast.isa.instruction import lacking_extensions
from cyclecast.labels.kinds import COLUMNS, Definition
from cyclecast.labels.table import Table
from cyclecast.measure.columns import check_runs_on, relabelled
from cyclecast.measure.simulation.cortex_a import CORTEX_A53, CORTEX_A72
from cyclecast.measure.simulation.cortex_m7 import CORTEX_M7
from cyclecast.measure.simulation.energy import EnergyCosts, energy
from cyclecast.measure.simulation.execution import (
    Execution,
    Simulated,
    Trace,
    along,
    mnemonic,
    repeated,
    traced,
)
from cyclecast.measure.simulation.memories import MEMORIES, Memory
from cyclecast.measure.simulation.pipeline import Pipeline
from cyclecast.measure.simulation.single_issue import CORTEX_M0, CORTEX_M4, SingleIssue
from cyclecast.memory import collector_paused
from cyclecast.text import listed
from cyclecast.tracing.machine import Machine

MAX_WAIT_STATES = 63
_CORES: dict[str, tuple[str, SingleIssue | Pipeline]] = {
    "cortex-m0": (THUMB, CORTEX_M0),
    "cortex-m4": (THUMB, CORTEX_M4),
    "cortex-m7": (THUMB, CORTEX_M7),
    "cortex-a53": (AARCH64, CORTEX_A53),
    "cortex-a72": (AARCH64, CORTEX_A72),
}
CPUS = tuple(_CORES)
_SLEEPS_OR_TRAPS = {"wfi", "wfe", "svc", "hvc", "smc", "bkpt", "brk", "hlt", "udf", "trap", "eret", "drps"}
_CHUNK_BLOCKS = 200_000


class Labels(NamedTuple):
    values: NDArray[np.float64]  # NaN where there is a reason
    reasons: dict[int, str]


@dataclass(frozen=True)
class Simulator:
    """It gives cycles, or with `energy_costs` nJ."""

    cpu: str
    wait_states: int = 0
    energy_costs: EnergyCosts | None = None

    def __post_init__(self) -> None:
        if self.cpu not in _CORES:
            raise CyclecastError(f"there is no simulator of '{self.cpu}', only of {listed(CPUS)}")
        if not 0 <= self.wait_states <= MAX_WAIT_STATES:
            raise CyclecastError(f"wait states are a number from 0 to {MAX_WAIT_STATES}")
        if self.wait_states and self.energy_costs:
            raise CyclecastError("wait states do not change modelled energy; put their effect in the costs")
        if self.wait_states and not isinstance(_CORES[self.cpu][1], SingleIssue):
            raise CyclecastError(
                f"{self.cpu} is simulated with caches that always hit, so has no wait states"
            )

    @property
    def isa(self) -> str:
        return _CORES[self.cpu][0]

    def blocks(self, codes: Sequence[bytes], definition: Definition = "unrolled") -> Labels:
        blocks = decode_blocks(codes, self.isa, with_branch=definition == "loop")
        execution = repeated(blocks)
        values, reasons = self._run(execution)
        if definition == "loop":
            unclosed = ~np.append(False, execution.is_taken)[blocks.starts[1:]]
            reasons |= dict.fromkeys(np.flatnonzero(unclosed).tolist(), "it does not end in a branch")
        for block in np.flatnonzero(blocks.lengths == 0).tolist():
            reasons[block] = "it is only a branch" if blocks.counts[block] else "it is empty"
        reasons |= blocks.faults
        values[list(reasons)] = np.nan
        return Labels(values, reasons)

    def trace(self, trace: Trace) -> float:
        """The cost of these instructions, run once from an empty pipeline."""
        values, reasons = self._run(traced(trace, self.isa))
        if reasons:
            raise CyclecastError(f"the trace cannot be simulated: {reasons[0]}")
        return float(values[0])

    @property
    def machine(self) -> Machine:
        return MEMORIES.get(self.cpu, Memory()).machine

    def steps(self, paths: BlockPaths) -> NDArray[np.float64]:
        """The cycles of each step, with its events. NaN throughout a path that cannot be simulated."""
        blocks = decode_blocks(paths.codes, self.isa, with_branch=True)
        joined = join(paths, blocks)
        execution = along(joined, MEMORIES.get(self.cpu, Memory()).stalls(joined))
        simulated = _CORES[self.cpu][1](execution, self.wait_states)
        assert simulated.each is not None
        refused = [
            *self._refusals(execution, simulated),
            *paths.owner[np.isin(paths.block, list(blocks.faults))],
        ]
        return np.where(np.isin(paths.owner, refused), np.nan, joined.by_step(simulated.each))

    @collector_paused()
    def table(self, table: Table, definition: Definition = "unrolled") -> Table:
        """The table with these labels in place of any that it had."""
        check_runs_on(table, self.isa, self.cpu)
        codes = table.blocks()
        values: list[float | None] = []
        reasons: list[str | None] = []
        for first in range(0, len(codes), _CHUNK_BLOCKS):
            labels = self.blocks(codes[first : first + _CHUNK_BLOCKS], definition)
            values += [None if np.isnan(value) else value for value in labels.values.round(4).tolist()]
            reasons += map(labels.reasons.get, range(len(labels.values)))
        quantity, source = ("energy", "modelled") if self.energy_costs else ("cycles", "simulated")
        # Labels for different memories must never be pooled, so the name tells them apart.
        cpu = f"{self.cpu}-{self.wait_states}ws" if self.wait_states else self.cpu
        same = {"cpu": cpu, "isa": self.isa, "definition": definition, "source": source}
        columns: dict[str, list[Any]] = {COLUMNS[quantity]: values, "reason": reasons}  # type: ignore[index]
        return relabelled(table, range(len(codes)), columns | {k: [v] * len(codes) for k, v in same.items()})

    def _run(self, execution: Execution) -> Labels:
        if self.energy_costs:
            simulated = Simulated(energy(execution, self.energy_costs))
        else:
            simulated = _CORES[self.cpu][1](execution, self.wait_states)
        return Labels(simulated.values, self._refusals(execution, simulated))

    def _refusals(self, execution: Execution, simulated: Simulated) -> dict[int, str]:
        has = set(backend(self.isa, "cpus").extensions(self.cpu) or ())
        refusals = {}
        for index, instruction in enumerate(execution.blocks.instructions):
            if lacking := lacking_extensions(instruction, has):
                refusals[id(instruction)] = f"{self.cpu} lacks {lacking}"
            elif mnemonic(instruction) in _SLEEPS_OR_TRAPS:
                refusals[id(instruction)] = f"'{mnemonic(instruction)}' sleeps or traps"
            elif index in simulated.untimed:
                refusals[id(instruction)] = f"LLVM has no timing for '{mnemonic(instruction)}'"
        holding = execution.blocks.holding([id(i) in refusals for i in execution.blocks.instructions])
        return {block: refusals[id(held[0])] for block, held in holding.items()}
