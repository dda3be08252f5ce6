"""The kernel's cpu-clock event, which times and samples a program without hardware counters."""

import ctypes
import errno
import mmap
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from cyclecast.errors import CyclecastError
from cyclecast.inputs.mappings import Forked, Mapped

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_SOFTWARE, _CPU_CLOCK, _SAMPLE_IP_AND_TID, _CLOSE_ON_EXEC = 1, 0, 3, 8
_DISABLED, _INHERIT, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1 << 0, 1 << 1, 1 << 5, 1 << 6
_REPORT_MAPPINGS, _ENABLE_ON_EXEC, _REPORT_FORKS = 1 << 8, 1 << 12, 1 << 13
_MMAP, _LOST, _THROTTLE, _FORK, _SAMPLE = 1, 2, 5, 7, 9
_ATTRIBUTES = struct.Struct("<IIQQQQQ16x")  # the first version of perf_event_attr
_HEADER = struct.Struct("<IHH")
_HEAD, _TAIL = 128, 129  # words of the ring's first page
RING_BYTES = 256 * 1024  # a second of samples, and half of what any user may lock


class Sample(NamedTuple):
    pid: int
    address: int


class Dropped(NamedTuple):
    """The ring overflowed, or the kernel throttled the event."""


Record = Sample | Mapped | Forked | Dropped


class CpuClock:
    """Follows, on one core, the programs that this thread starts from now on, and their descendants.

    With a period it also samples their user-mode instruction pointers. It can be polled for a half-full ring.
    """

    def __init__(self, core: int, period_ns: int = 0) -> None:
        self._descriptor = _open(core, period_ns)
        self._bytes = bytearray()
        try:
            self._ring = mmap.mmap(self._descriptor, mmap.PAGESIZE + RING_BYTES)
        except OSError as error:
            os.close(self._descriptor)
            raise CyclecastError(
                f"cannot map a buffer for samples ({error.strerror}): raise kernel.perf_event_mlock_kb"
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ring.close()
        os.close(self._descriptor)

    def fileno(self) -> int:
        return self._descriptor

    def nanoseconds(self) -> int:
        """Their time on the core, in the kernel too."""
        return int.from_bytes(os.read(self._descriptor, 8), "little")

    def drain(self) -> None:
        """Make room in the ring. It only copies, so as to disturb a running program little."""
        with memoryview(self._ring).cast("Q") as words:
            head, tail = words[_HEAD], words[_TAIL]
            while tail < head:
                start = tail % RING_BYTES
                size = min(head - tail, RING_BYTES - start)
                self._bytes += self._ring[mmap.PAGESIZE + start : mmap.PAGESIZE + start + size]
                tail += size
            if tail - words[_TAIL] > RING_BYTES - 64:  # a loss is only reported before a later record
                self._bytes += _HEADER.pack(_LOST, 0, _HEADER.size)
            words[_TAIL] = tail

    def records(self) -> Iterator[Record]:
        self.drain()
        data, at = bytes(self._bytes), 0
        while at < len(data):
            kind, _, size = _HEADER.unpack_from(data, at)
            body, at = data[at + _HEADER.size : at + size], at + size
            if kind == _SAMPLE:
                address, pid = struct.unpack_from("<QI", body)
                yield Sample(pid, address)
            elif kind == _MMAP:
                pid, start, length, offset = struct.unpack_from("<I4xQQQ", body)
                yield Mapped(pid, start, start + length, offset, os.fsdecode(body[32:].partition(b"\0")[0]))
            elif kind == _FORK:
                yield Forked(*struct.unpack_from("<II", body))
            elif kind in (_LOST, _THROTTLE):
                yield Dropped()


def _open(core: int, period_ns: int) -> int:
    flags = _DISABLED | _INHERIT | _ENABLE_ON_EXEC | _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR
    flags |= (_REPORT_MAPPINGS | _REPORT_FORKS) if period_ns else 0
    attributes = ctypes.create_string_buffer(
        _ATTRIBUTES.pack(_SOFTWARE, _ATTRIBUTES.size, _CPU_CLOCK, period_ns, _SAMPLE_IP_AND_TID, 0, flags)
    )
    number = _PERF_EVENT_OPEN[os.uname().machine]
    numbers = map(ctypes.c_long, (0, core, -1, _CLOSE_ON_EXEC))
    descriptor = ctypes.CDLL(None, use_errno=True).syscall(ctypes.c_long(number), attributes, *numbers)
    if descriptor < 0:
        raise refusal(ctypes.get_errno())
    return descriptor


def refusal(code: int, paranoid: Path = Path("/proc/sys/kernel/perf_event_paranoid")) -> CyclecastError:
    if code == errno.ENOSYS or not paranoid.exists():
        mend = "this kernel or sandbox has no perf events"
    elif code not in (errno.EACCES, errno.EPERM):
        mend = "it cannot give the cpu-clock event"
    elif int(paranoid.read_text()) > 2:
        mend = "run sudo sysctl kernel.perf_event_paranoid=2"
    else:
        mend = "a security policy forbids it; a container needs --cap-add PERFMON"
    return CyclecastError(f"sampling needs perf_event_open, which was refused ({os.strerror(code)}): {mend}")
