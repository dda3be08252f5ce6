"""When each instruction of a path enters the core, starts and retires, by the path network's numbers.

Training and prediction share this. Every time is the smooth maximum of two earlier times plus learned delays,
and is written to a tape, which the gradient walks backwards.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.compiled import Scan
from cyclecast.isa.blocks import offsets
from cyclecast.isa.instruction import REGISTERS, Read, Write
from cyclecast.networks.encoding import Batch

# A node's delays: one for each role of a register that it reads, one for each that it writes, and then these.
WRITTEN = Read.COUNT
FROM_STORE, FROM_ENTRY, TO_COMPLETE, TO_RETIRE, FROM_REDIRECT = range(
    WRITTEN + Write.COUNT, WRITTEN + Write.COUNT + 5
)
DELAYS = FROM_REDIRECT + 1

_TRACKED = Write.TRACKED
_NEVER, _START = 0, 1  # the tape's first two times
_POWER = 6  # of the norm that stands for the busiest resource
_STEPS_BESIDE_READS = 8

Floats = NDArray[np.float64]


class Core(NamedTuple):
    window: int  # instructions in flight; 0 for a core that issues in order
    span: int  # instructions that compete for the resources
    softness: float  # cycles within which two times blend


class Timeline:
    def __init__(
        self, batch: Batch, use: NDArray[np.floating], delay: NDArray[np.floating], core: Core
    ) -> None:
        """`use` has each node's use of each resource, and `delay` its DELAYS."""
        node, starts = batch["node"], batch["starts"]
        self._count, self._node, self._nodes = len(node), node, len(use)
        spans = np.maximum(1, np.round(np.diff(starts) / core.span)).astype(np.int64)
        self._spans = np.unique(
            np.interp(np.arange(spans.sum() + 1), offsets(spans), starts).astype(np.int64)
        )
        self._use = use.take(node, axis=0)
        self._loads = np.add.reduceat(self._use, self._spans[:-1]).astype(np.float64)
        self._norms = ((self._loads**_POWER).sum(1, keepdims=True) + 1e-30) ** (1 / _POWER)
        # Each instruction pays for what it uses, by how busy that is. So a span's paces add up to its norm.
        self._prices = (self._loads / self._norms) ** (_POWER - 1)
        pace = np.einsum(
            "ir,ir->i", self._use, np.repeat(self._prices.astype(use.dtype), np.diff(self._spans), axis=0)
        )
        # Every delay that the tape can name: none, the nodes', and each executed instruction's pace.
        self._delays, self._first_pace = np.concatenate(([0.0], delay.ravel(), pace)), 1 + delay.size

        encoding = batch["encoding"]
        most = 2 + int(
            np.bincount(node, minlength=len(encoding))
            @ (np.diff(batch["read_starts"])[encoding] + _STEPS_BESIDE_READS)
        )
        self._times, self._shares, self._tape = np.empty(most), np.empty(most), np.empty((most, 4), np.int32)
        self._times[:2] = -1e9, 0
        self._marks = np.empty((len(node), 3), np.int32)
        names = "forwarded", "encoding", "is_redirected", "read_starts", "reads", "write_starts", "writes"
        self._length = _run(
            len(node), starts, node, *(batch[name] for name in names), self._delays, self._first_pace,
            core.window, float(core.softness), self._times, self._shares, self._tape, self._marks,
            np.zeros((REGISTERS, 2), np.int64),
        )  # fmt: skip

    @property
    def cycles(self) -> Floats:
        """For each executed instruction, the time from the retirement of the one before to its own."""
        return self._times[self._marks[:, 1]] - self._times[self._marks[:, 2]]

    @property
    def pace(self) -> Floats:
        """The cycles that each would take if it never waited."""
        return self._delays[self._first_pace :]

    def gradients(self, of_cycles: Floats) -> tuple[Floats, Floats]:
        """Those of `use` and `delay`."""
        of_times = np.bincount(self._marks[:, 1], of_cycles, self._length)
        of_times -= np.bincount(self._marks[:, 2], of_cycles, self._length)
        of_delays, of_use = np.zeros(len(self._delays)), np.zeros((self._nodes, self._use.shape[1]))
        _unwind(self._count, self._length, self._tape, self._shares, of_times, of_delays)
        of_pace = of_delays[self._first_pace :]
        pulls = (
            np.add.reduceat(self._use * of_pace.astype(self._use.dtype)[:, None], self._spans[:-1])
            * self._prices
        )
        of_loads = (_POWER - 1) * (
            pulls / (self._loads + 1e-30) - self._prices * pulls.sum(1, keepdims=True) / self._norms
        )
        _spread(self._count, self._spans, self._node, of_pace, self._prices, of_loads, of_use)
        return of_use, of_delays[1 : self._first_pace].reshape(-1, DELAYS)


@Scan
def _spread(spans: Any, node: Any, of_pace: Any, prices: Any, of_loads: Any, of_use: Any) -> None:
    for span in range(len(spans) - 1):
        for i in range(spans[span], spans[span + 1]):
            for resource in range(of_use.shape[1]):
                of_use[node[i], resource] += of_pace[i] * prices[span, resource] + of_loads[span, resource]


@Scan
def _run(
    starts: Any, node: Any, forwarded: Any, encoding: Any, is_redirected: Any,
    read_starts: Any, reads: Any, write_starts: Any, writes: Any, delays: Any, first_pace: int,
    window: int, softness: float, times: Any, shares: Any, tape: Any, marks: Any, writers: Any,
) -> int:  # fmt: skip
    """Times are places on the tape. `marks` gets each instruction's start, retirement and the one before."""

    def later(at: int, held: int, source: int, first: int, second: int) -> int:
        """Write the later of the time `held`, and the time `source` plus two delays."""
        old, new = times[held], times[source] + delays[first] + delays[second]
        overlap = max(softness - abs(new - old), 0.0) / (2 * softness)
        times[at] = max(old, new) + softness * overlap * overlap
        shares[at] = 1 - overlap if new > old else overlap
        tape[at, 0], tape[at, 1], tape[at, 2], tape[at, 3] = held, source, first, second
        return at

    at = _START
    for register in range(len(writers)):
        writers[register, 0] = -1
    for path in range(len(starts) - 1):
        first, entry, retired = starts[path], _START, _START
        for i in range(first, starts[path + 1]):
            own, kind = 1 + node[i] * DELAYS, encoding[node[i]]
            if is_redirected[node[i]]:
                branch, resolved = (
                    (marks[i - 1, 0], 1 + node[i - 1] * DELAYS + TO_COMPLETE) if i > first else (_START, 0)
                )
                entry = at = later(at + 1, entry, branch, resolved, own + FROM_REDIRECT)
            if window and i - window >= first:
                entry = at = later(at + 1, entry, marks[i - window, 1], 0, 0)
            start = at = later(at + 1, _NEVER, entry, own + FROM_ENTRY, 0)
            previous = -1
            for r in range(read_starts[kind], read_starts[kind + 1]):
                writer, role = writers[reads[r, 0], 0], reads[r, 1]
                if writer >= first and writer * DELAYS + role != previous:  # two flags make one edge
                    previous = writer * DELAYS + role
                    start = at = later(at + 1, start, marks[writer, 0], writers[reads[r, 0], 1], own + role)
            if 0 < forwarded[i] <= i - first:
                store = i - forwarded[i]
                start = at = later(
                    at + 1,
                    start,
                    marks[store, 0],
                    1 + node[store] * DELAYS + WRITTEN + _TRACKED,
                    own + FROM_STORE,
                )
            for w in range(write_starts[kind], write_starts[kind + 1]):
                if writes[w, 1] != _TRACKED:  # nothing waits for those, so their delay serves for stored data
                    writers[writes[w, 0], 0], writers[writes[w, 0], 1] = i, own + WRITTEN + writes[w, 1]
            marks[i, 0], marks[i, 2] = start, retired
            entry = at = later(at + 1, _NEVER, entry if window else start, first_pace + i, 0)
            if window:
                at = later(at + 1, entry, retired, own + TO_RETIRE, 0)
                at = later(at + 1, at, start, own + TO_COMPLETE, 0)
            marks[i, 1] = retired = at
    return at + 1


@Scan
def _unwind(length: int, tape: Any, shares: Any, of_times: Any, of_delays: Any) -> None:
    for at in range(length - 1, _START, -1):
        if of_times[at] != 0:
            passed = of_times[at] * shares[at]
            of_times[tape[at, 0]] += of_times[at] - passed
            of_times[tape[at, 1]] += passed
            of_delays[tape[at, 2]] += passed
            of_delays[tape[at, 3]] += passed
