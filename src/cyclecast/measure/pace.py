"""How fast a core runs just now, and whether it is shared with a busy sibling thread."""

import ctypes
import mmap
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from statistics import median
from types import ModuleType
from typing import NamedTuple

from cyclecast.measure.cores import choose_cores
from cyclecast.measure.runner import host_stubs

_ROUNDS = 1500  # about 60 microseconds
_READINGS = 5


class Pace(NamedTuple):
    cycles_per_ns: float
    probe: float  # how wide the core was: see WidthGate


def host_module(job: str) -> ModuleType:
    return import_module(f"{host_stubs().__package__}.{job}")


@contextmanager
def pinned() -> Iterator[int]:
    """Keep this thread, and the programs that it starts, on one core."""
    allowed = os.sched_getaffinity(0)
    core = choose_cores(allowed)[-1]  # the first takes more interrupts
    os.sched_setaffinity(0, {core})
    try:
        yield core
    finally:
        os.sched_setaffinity(0, allowed)


def read_pace() -> Pace:
    loops = host_module("pace")
    chain, nops = _timed(loops.CHAIN), _timed(loops.NOPS)
    chains, probes = zip(*((chain(), nops()) for _ in range(_READINGS)), strict=True)
    return Pace(_ROUNDS * loops.CHAIN_CYCLES / median(chains), median(probes) / median(chains))


@cache
def _timed(code: bytes) -> Callable[[], int]:
    """A function that runs the loop and returns its nanoseconds, less those of calling it."""
    with os.fdopen(os.memfd_create("cyclecast-pace"), "wb", buffering=0) as file:
        file.write(code)  # mapped from a file, code needs no flush of the instruction cache
        memory = mmap.mmap(
            file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        )
    start = ctypes.c_char.from_buffer(memory)

    def nanoseconds() -> int:
        loop = ctypes.PYFUNCTYPE(None, ctypes.c_long)(ctypes.addressof(start))
        loop(1)
        before = time.perf_counter_ns()
        loop(_ROUNDS // 10)
        between = time.perf_counter_ns()
        loop(_ROUNDS // 10 + _ROUNDS)
        return max(time.perf_counter_ns() - between - (between - before), 1)

    return nanoseconds
