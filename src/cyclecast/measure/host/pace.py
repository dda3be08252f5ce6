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

from cyclecast.measure.host.contention import WidthGate
from cyclecast.measure.host.cores import choose_cores
from cyclecast.measure.host.runner import host_stubs

_ROUNDS = 1500  # about 60 microseconds
_READINGS = 5
_mapped: list[ctypes.c_char] = []  # keeps the code of native functions mapped


class Pace(NamedTuple):
    cycles_per_tick: float
    probe: float  # how wide the core was: see WidthGate


def host_module(job: str) -> ModuleType:
    return import_module(f"{host_stubs().__package__}.{job}")


@contextmanager
def pinned(core: int | None = None) -> Iterator[int]:
    """Keep this thread, and the programs that it starts, on one core."""
    allowed = os.sched_getaffinity(0)
    if core is None:
        core = choose_cores(allowed)[-1]  # the first takes more interrupts
    os.sched_setaffinity(0, {core})
    try:
        yield core
    finally:
        os.sched_setaffinity(0, allowed)


@cache
def width_gate(core: int) -> WidthGate:
    """One gate a core, so that it learns from every reading that this process takes."""
    return WidthGate()


def read_pace(core: int, clock: Callable[[], int] = time.perf_counter_ns) -> Pace:
    """The pace of the core that this thread is pinned to, against `clock`. It takes under a millisecond."""
    loops = host_module("pace")
    readings = [(_ticks(loops.CHAIN, clock), _ticks(loops.NOPS, clock)) for _ in range(_READINGS)]
    chain, nops = map(median, zip(*readings, strict=True))
    width_gate(core).observe(nops / chain)
    return Pace(_ROUNDS * loops.CHAIN_CYCLES / chain, nops / chain)


def _ticks(code: bytes, clock: Callable[[], int]) -> int:
    """A long call less a short one, which leaves out the cost of calling."""
    loop = native_function(code)
    loop(1)
    before = clock()
    loop(_ROUNDS // 10)
    between = clock()
    loop(_ROUNDS // 10 + _ROUNDS)
    return max(clock() - between - (between - before), 1)


@cache
def native_function(code: bytes) -> Callable[[int], int]:
    with os.fdopen(os.memfd_create("cyclecast-pace"), "wb", buffering=0) as file:
        file.write(code)  # mapped from a file, code needs no flush of the instruction cache
        access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        start = ctypes.c_char.from_buffer(mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, access))
    _mapped.append(start)
    return ctypes.PYFUNCTYPE(ctypes.c_long, ctypes.c_long)(ctypes.addressof(start))
