"""The Cortex-M0 and M4, which run one instruction at a time, from the timings in Arm's manuals.

Those are the Cortex-M0 Technical Reference Manual (DDI 0432C, table 3-1) and the Cortex-M4's (DDI 0439D,
tables 3-1, 3-2 and 7-1, and section 3.3.2 on loads and stores).
"""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cyclecast.isa.instruction import Instruction, Read, Write
from cyclecast.measure.simulation.execution import Execution, Simulated, mnemonic, reads_flash, words

_DIVIDE = 7  # the middle of 2 to 12, which depends on the operands
_FLOAT_DIVIDE = 14
_SINGLE_LOAD = re.compile(r"(ldr(s?[bh])?t?|(ld|st)rex[bh]?|vldr)")
_SINGLE_STORE = re.compile(r"(str[bh]?t?|vstr)")
_FLOAT_MULTIPLY_ADD = re.compile(r"vn?ml[as]|vfn?m[as]")
_FLOAT_ARITHMETIC = re.compile(r"v(add|sub|n?mul|div|sqrt|cvt\w*|n?ml[as]|fn?m[as])")
_NONE: frozenset[int] = frozenset()


class _Step(NamedTuple):
    """One instruction's cost alone, and what its neighbours need to know about it."""

    cycles: int
    size: int
    refill: int  # more cycles, if it is a taken branch
    reads_flash: bool
    is_load: bool = False  # a single one, which the next access may overlap
    overlaps_load: bool = False
    addressed_by: frozenset[int] = _NONE
    results: frozenset[int] = _NONE
    is_computed: bool = False  # its results come from the ALU, which cannot forward them into an address
    is_it: bool = False
    is_float: bool = False
    float_sources: frozenset[int] = _NONE
    is_float_arithmetic: bool = False
    keeps_fpu: int = 0  # cycles for which only integer instructions can follow


def _words(instruction: Instruction) -> int:
    return words(instruction.load) + words(instruction.store)


def _m0_step(instruction: Instruction, size: int) -> _Step:
    name, moved = mnemonic(instruction), _words(instruction)
    cycles = 4 if name in ("mrs", "msr", "dmb", "dsb", "isb") else 1 + moved
    # A return by pop takes 4 + N, where N counts the program counter too.
    return _Step(cycles, size, 3 if name in ("bl", "pop") else 2, reads_flash(instruction))


def _m4_cycles(instruction: Instruction) -> int:
    name, moved = mnemonic(instruction), _words(instruction)
    if _SINGLE_STORE.fullmatch(name) and name != "vstr" and not instruction.store.index:
        return 1  # the data goes out while the next instruction runs
    if name in ("sdiv", "udiv"):
        return _DIVIDE
    if _FLOAT_MULTIPLY_ADD.fullmatch(name):
        return 3
    if name in ("tbb", "tbh"):
        return 3
    if name == "isb":
        return 4  # it refills the pipeline
    if name in ("mrs", "msr") or (name == "vmov" and instruction.form.count(",") > 1):
        return 2
    return 1 + moved


def _m4_step(instruction: Instruction, size: int) -> _Step:
    name, moved = mnemonic(instruction), _words(instruction)
    cycles, is_single = _m4_cycles(instruction), moved == 1 and not instruction.is_branch
    is_load = is_single and bool(_SINGLE_LOAD.fullmatch(name))
    is_fused = bool(_FLOAT_MULTIPLY_ADD.fullmatch(name))  # which needs its addend a cycle later
    return _Step(
        cycles,
        size,
        # The manual gives 1 to 3: a target in the instruction is fetched early, and a loaded one late.
        refill=3 if moved else 1 if instruction.form.endswith("label") else 2,
        reads_flash=reads_flash(instruction),
        is_load=is_load,
        overlaps_load=is_load or (is_single and cycles == 2 and bool(_SINGLE_STORE.fullmatch(name))),
        addressed_by=frozenset(register for register, why in instruction.reads if why >= Read.BASE),
        results=frozenset(register for register, how in instruction.writes if how != Write.FLAGS),
        is_computed=not moved and not instruction.is_branch,
        is_it=name == "it",
        is_float=name[0] == "v",
        float_sources=frozenset(r for r, why in instruction.reads if not (is_fused and why == Read.LATER)),
        is_float_arithmetic=bool(_FLOAT_ARITHMETIC.fullmatch(name)),
        keeps_fpu=_FLOAT_DIVIDE - 1 if name in ("vdiv", "vsqrt") else 0,
    )


def _beside(before: _Step, step: _Step) -> int:
    """The cycles that `step` gains or loses by coming straight after `before`."""
    if not step.addressed_by.isdisjoint(before.results):
        return int(before.is_computed)
    if step.overlaps_load and before.is_load:
        return -1
    if step.is_it:
        return -(before.size == 2)  # folded into it
    return int(before.is_float_arithmetic and not step.float_sources.isdisjoint(before.results))


class SingleIssue(NamedTuple):
    step: Callable[[Instruction, int], _Step]
    prefetched_words: int
    feels_alignment: bool

    def __call__(self, execution: Execution, wait_states: int) -> Simulated:
        blocks = execution.blocks
        sizes = np.zeros(len(blocks.instructions), np.int64)
        sizes[blocks.instruction] = np.array(list(map(len, blocks.encodings)), np.int64)[blocks.encoding]
        distinct = list(map(self.step, blocks.instructions, sizes.tolist()))
        steps = [distinct[index] for index in blocks.instruction.tolist()]
        jumps = (execution.is_taken.astype(int) + (execution.lands_badly & self.feels_alignment)).tolist()
        runs = [(steps[a:b], jumps[a:b], wait_states) for a, b in pairwise(blocks.starts.tolist())]
        if execution.repeats:
            return Simulated(np.array([self._steady(*run) for run in runs], np.float64))
        costs = [self._pass(*run, (None, 0, 0))[0] for run in runs]
        return Simulated(np.array(list(map(sum, costs)), np.float64), each=np.concatenate(costs))

    def _steady(self, steps: list[_Step], jumps: list[int], wait_states: int) -> float:
        """Run copies until the state between two of them has been seen before."""
        if not steps:
            return 0
        state: tuple[_Step | None, float, float] = (None if jumps[-1] else steps[-1], 0, 0)
        seen: dict[tuple[float, float], int] = {}
        costs: list[float] = []
        while state[1:] not in seen:
            seen[state[1:]] = len(costs)
            cost, state = self._pass(steps, jumps, wait_states, state)
            costs.append(sum(cost))
        period = costs[seen[state[1:]] :]
        return sum(period) / len(period)

    def _pass(
        self, steps: list[_Step], jumps: list[int], wait_states: int, state: tuple[_Step | None, float, float]
    ) -> tuple[list[float], tuple[_Step | None, float, float]]:
        """The state is the instruction before, how far fetching is ahead, and how long the FPU stays busy."""
        before, lead, fpu_busy = state
        word_time, costs = 1 + wait_states, []
        for step, jump in zip(steps, jumps, strict=True):
            cycles: float = step.cycles + (_beside(before, step) if before else 0)
            if step.is_float:
                cycles += fpu_busy
            if wait_states:  # without any, fetching always keeps up
                lead += cycles - word_time * step.size / 4
                cycles += max(0, -lead) + wait_states * step.reads_flash
                lead = min(max(lead, 0), word_time * self.prefetched_words)
            before = step
            if jump:  # a second word is needed before a straddling target can start
                cycles += step.refill + wait_states + (jump - 1) * word_time
                before, lead = None, 0
            fpu_busy = step.keeps_fpu or max(0, fpu_busy - cycles)
            costs.append(cycles)
        return costs, (before, lead, fpu_busy)


CORTEX_M0 = SingleIssue(_m0_step, prefetched_words=1, feels_alignment=False)
CORTEX_M4 = SingleIssue(_m4_step, prefetched_words=3, feels_alignment=True)
