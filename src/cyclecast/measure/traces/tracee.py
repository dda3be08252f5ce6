"""Changing a program after the kernel has loaded it and before its first instruction, with ptrace."""

import ctypes
import mmap
import os
import signal
import struct
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType

from cyclecast.errors import CyclecastError
from cyclecast.measure.traces.native import started

_TRACE_ME, _SINGLE_STEP, _GET_REGISTERS, _SET_REGISTERS, _DETACH = 0, 9, 12, 13, 17
_AT_ENTRY = 9
_MAP_FIXED_NOREPLACE = 0x100000
if sys.platform == "linux":
    _ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    _ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


def _request(request: int, pid: int, data: ctypes.Array[ctypes.c_int64] | None = None) -> None:
    if _ptrace(request, pid, None, data):
        raise CyclecastError(f"ptrace failed: {os.strerror(ctypes.get_errno())}")


class Tracee:
    """A stopped process. `machine` is the host's `probe` module."""

    def __init__(self, process: "subprocess.Popen[bytes]", memory: int, machine: ModuleType) -> None:
        self._process, self._memory, self._machine = process, memory, machine
        self._folder = Path(f"/proc/{process.pid}")
        self._registers = (ctypes.c_int64 * machine.REGISTERS)()
        _request(_GET_REGISTERS, process.pid, self._registers)

    def load_bias(self) -> int:
        """What was added to the program's link-time addresses."""
        with (self._folder / "exe").open("rb") as file:
            (linked_entry,) = struct.unpack("<24xQ", file.read(32))
        return dict(struct.iter_unpack("<QQ", (self._folder / "auxv").read_bytes()))[_AT_ENTRY] - linked_entry

    def read(self, address: int, size: int) -> bytes:
        """As many of the bytes as are mapped."""
        try:
            return os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            return b""

    def write(self, address: int, data: bytes) -> None:
        os.pwrite(self._memory, data, address)

    def map_code(self, address: int, size: int) -> bool:
        """Map the pages that hold this span, if they are free."""
        start = address - address % mmap.PAGESIZE
        access, flags = (
            mmap.PROT_READ | mmap.PROT_EXEC,
            mmap.MAP_PRIVATE | mmap.MAP_ANON | _MAP_FIXED_NOREPLACE,
        )
        length = address + size - start
        return start > 0 and self._call(self._machine.MMAP, start, length, access, flags, -1, 0) == start

    def map_code_below(self, address: int, size: int) -> int:
        """Map pages under the run of mappings that holds `address`, out of the heap's way."""
        for line in reversed((self._folder / "maps").read_bytes().splitlines()):
            start = int(line.partition(b"-")[0], 16)
            below = (start - size) & -mmap.PAGESIZE
            if start <= address and self.map_code(below, size):
                return below
        raise CyclecastError("there is no room for a probe below the program")

    def share(self, descriptor: int, size: int) -> int:
        """Map a file that the process inherited, and close it there, so that it sees no stray descriptor."""
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | mmap.MAP_POPULATE
        address = self._call(self._machine.MMAP, 0, size, access, flags, descriptor, 0)
        if address < 0:
            raise CyclecastError(f"cannot map memory for a probe's readings: {os.strerror(-address)}")
        self._call(self._machine.CLOSE, descriptor)
        return address

    def finish(self) -> int:
        """Let it run untraced, and return its exit status."""
        _request(_SET_REGISTERS, self._process.pid, self._registers)
        _request(_DETACH, self._process.pid)
        return self._process.wait()

    def _call(self, *words: int) -> int:
        """Make a system call in the process."""
        machine, pid = self._machine, self._process.pid
        registers = type(self._registers)(*self._registers)
        for index, word in zip(machine.CALL_REGISTERS, words, strict=False):
            registers[index] = word
        place = registers[machine.PROGRAM_COUNTER]
        original = self.read(place, len(machine.SYSTEM_CALL))
        self.write(place, machine.SYSTEM_CALL)
        _request(_SET_REGISTERS, pid, registers)
        _request(_SINGLE_STEP, pid)
        _await_trap(pid)
        _request(_GET_REGISTERS, pid, registers)
        self.write(place, original)
        return registers[machine.RESULT_REGISTER]


def _await_trap(pid: int) -> None:
    _, status = os.waitpid(pid, 0)
    if not os.WIFSTOPPED(status) or os.WSTOPSIG(status) != signal.SIGTRAP:
        raise CyclecastError("the program got a signal before its first instruction")


@contextmanager
def loaded(
    command: Sequence[str], env: Mapping[str, str] | None, descriptor: int, machine: ModuleType
) -> Iterator[Tracee]:
    """The program, stopped at its start, with `descriptor` open in it."""
    try:
        with started(
            command, env, pass_fds=[descriptor], preexec_fn=partial(_request, _TRACE_ME, 0)
        ) as process:
            _await_trap(process.pid)
            with Path(f"/proc/{process.pid}/mem").open("r+b", buffering=0) as memory:
                yield Tracee(process, memory.fileno(), machine)
    except (subprocess.SubprocessError, PermissionError):
        raise CyclecastError(
            "probing needs ptrace, which was refused: set kernel.yama.ptrace_scope to 0 or 1, "
            "or give a container --cap-add SYS_PTRACE"
        ) from None
