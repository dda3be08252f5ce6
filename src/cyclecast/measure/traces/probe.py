"""The cycles of each execution of one block in a real run, by reading a counter around it.

Fences keep the block from overlapping its neighbours. So a reading is the block's latency on an empty
pipeline, with the caches and the branch predictor as the run left them. A final direct branch is timed; a
final call, return or indirect jump is not.

The probe and this process share a file: four 32-bit stamps (around an empty probe, then around the block),
the bytes of records that are still free, and records of four stamps, which fill from the end.
"""

import os
import platform
import struct
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from cyclecast.errors import CyclecastError
from cyclecast.measure.host.pace import host_module, native_function, pinned, read_pace, width_gate
from cyclecast.measure.traces.native import check_status
from cyclecast.measure.traces.tracee import Tracee, loaded

MOST_EXECUTIONS = 1 << 22
_HEADER = struct.Struct("<16xQ8x")
_RECORD_BYTES = 16
_TRIES = 3
_OUTLIER_CYCLES = 100  # above two steps of any counter, and above a misprediction


class Unprobeable(CyclecastError):
    """This block cannot be probed, though others of the program may."""


def probe_block(
    command: Sequence[str],
    address: int,
    code: bytes,
    most: int = 4096,
    *,
    env: Mapping[str, str] | None = None,
) -> NDArray[np.float64]:
    """Core cycles of the first `most` arrivals at the link-time `address`, less an empty probe's.

    The counter may tick in steps of tens of cycles, so that single readings can be negative: see `typical`.
    """
    if not command or not 1 <= most <= MOST_EXECUTIONS:
        raise CyclecastError(f"probing needs a command, and from 1 to {MOST_EXECUTIONS:,} executions")
    machine = _machine()
    counter = partial(native_function(machine.READ_COUNTER), 0)
    tries = []
    with pinned() as core:
        for _ in range(_TRIES):
            before = read_pace(core, counter)
            stamps = _stamps(command, env, address, code, most, machine)
            after = read_pace(core, counter)
            probe = max(before.probe, after.probe)
            tries.append((probe, stamps, (before.cycles_per_tick + after.cycles_per_tick) / 2))
            if probe <= width_gate(core).limit:
                break
    _, stamps, cycles_per_tick = min(tries, key=lambda tried: tried[0])
    empty, block = (stamps[:, 1::2] - stamps[:, ::2]).T * cycles_per_tick
    return block - typical(empty, _OUTLIER_CYCLES) if len(block) else block


def probe_blocks(
    command: Sequence[str],
    blocks: Iterable[tuple[int, bytes]],
    most: int = 4096,
    *,
    env: Mapping[str, str] | None = None,
) -> list[NDArray[np.float64] | str]:
    """For each address and code, the cycles or the reason why there are none. Each has a run of its own."""
    results: list[NDArray[np.float64] | str] = []
    for address, code in blocks:
        try:
            results.append(probe_block(command, address, code, most, env=env))
        except Unprobeable as reason:
            results.append(str(reason))
    return results


def typical(cycles: NDArray[np.float64], beyond: float = 2000) -> float:
    """The mean, without the interrupts and page faults: readings over twice the median and `beyond` more.

    A coarse counter rounds up or down at random, so the mean sees through its steps. A median only picks the
    nearer step, and a trimmed mean leans towards it.
    """
    return float(cycles[cycles <= 2 * abs(np.median(cycles)) + beyond].mean())


def _machine() -> ModuleType:
    if platform.machine() != "x86_64":
        raise CyclecastError(f"probing needs an x86-64 machine; on {platform.machine()}, use sampling")
    return host_module("probe")


def _stamps(
    command: Sequence[str],
    env: Mapping[str, str] | None,
    address: int,
    code: bytes,
    most: int,
    machine: ModuleType,
) -> NDArray[np.uint32]:
    size = _HEADER.size + most * _RECORD_BYTES
    with os.fdopen(os.memfd_create("cyclecast-probe"), "r+b", buffering=0) as file:
        file.write(_HEADER.pack(most * _RECORD_BYTES).ljust(size, b"\0"))
        with loaded(command, env, file.fileno(), machine) as tracee:
            shared = tracee.share(file.fileno(), size)
            try:
                _insert(tracee, address + tracee.load_bias(), code, shared, machine)
            except CyclecastError as reason:
                raise Unprobeable(
                    f"cannot probe the block at {address:#x} of {command[0]}: {reason}"
                ) from None
            status = tracee.finish()
        data = os.pread(file.fileno(), size, 0)
    (free,) = _HEADER.unpack_from(data)
    if free:
        check_status(command[0], status)
    return np.frombuffer(data[_HEADER.size + free :], np.uint32).reshape(-1, 4)[::-1]


def _insert(tracee: Tracee, address: int, code: bytes, shared: int, machine: ModuleType) -> None:
    memory = tracee.read(address, len(code) + machine.LOOKAHEAD)
    if not memory.startswith(code):
        raise CyclecastError("the program has other bytes there")
    block = machine.decode(code, address)
    entry = tracee.map_code_below(address, 2 * len(code) + machine.FRAME_BYTES)
    for patch, target in machine.detours(block, memory, entry):
        if target != entry:
            if not (machine.reaches(target, entry) and tracee.map_code(target, machine.JUMP_BYTES)):
                continue
            tracee.write(target, machine.jump(target, entry))
        tracee.write(entry, machine.build(block, entry, shared, len(patch)))
        tracee.write(address, patch)
        return
    raise CyclecastError(
        "it is too short to hold a jump to free memory; a position-independent build has more"
    )
