"""Building the native runner, and talking to it."""

import os
import platform
import signal
import struct
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Self

from cyclecast.errors import CyclecastError
from cyclecast.measure.host.job import CHAIN_CYCLES, Job, Rejected
from cyclecast.zig import build_freestanding

SAMPLES = 15
CALLS_PER_REPEAT = 2  # one to warm up
CPU_SECONDS = 1.0
SOURCE = Path(__file__).with_suffix(".c")
_MACHINES = {"x86_64": "x86", "aarch64": "aarch64"}
_RESULT = struct.Struct(f"<{5 + 4 * SAMPLES}Q")
_Status = IntEnum("_Status", "DIED DONE BUSY SIGNALLED PAGES UNMAPPABLE NO_COUNTER NO_SANDBOX", start=0)
_SEGV_ACCERR = 2
_SIGTRAP, _SIGBUS, _SIGSYS = 5, 7, 31  # Linux's; Windows has no such names
_SIGNAL_REASONS: dict[int, str] = {
    signal.SIGILL: "needs an instruction that this CPU lacks",
    signal.SIGFPE: "divide error or floating-point trap",
    signal.SIGSEGV: "protection fault: a misaligned vector access or a non-canonical address",
    _SIGBUS: "bus error: a misaligned access or a non-canonical stack address",
    _SIGTRAP: "raises a debug trap",
    _SIGSYS: "makes a system call",
}


class TooManyPages(Rejected):
    pass


@dataclass(frozen=True)
class Samples:
    """Clock ticks of each sample that was taken with the core at full width."""

    fewer: tuple[int, ...]
    more: tuple[int, ...]
    chain: tuple[int, ...]
    probe: tuple[int, ...]


@cache
def host_stubs() -> ModuleType:
    """The stub builder for this machine's instruction set."""
    if sys.platform != "linux" or platform.machine() not in _MACHINES:
        raise CyclecastError(
            "measuring needs x86-64 or AArch64 Linux, or --board; "
            f"this is {platform.machine()} {platform.system()}"
        )
    return import_module(f"{__package__}.{_MACHINES[platform.machine()]}.stub")


def build_runner(stubs: ModuleType, page_bytes: int, source: Path = SOURCE) -> bytes:
    machine = Path(str(stubs.__file__)).parent
    return build_freestanding(
        [source, machine / "machine.S"],
        {"PAGE": page_bytes, "CHAIN_CYCLES": CHAIN_CYCLES} | stubs.RUNNER_CONSTANTS,
        ["-O2", "-fPIE", f"-I{machine}", *stubs.COMPILER_OPTIONS],
        ["-static", f"--image-base={stubs.RUNNER_ADDRESS}"],
    )


@cache
def _executable() -> int:
    """The runner, compiled into a file that lives in memory."""
    program = build_runner(host_stubs(), os.sysconf("SC_PAGE_SIZE"))
    with os.fdopen(os.memfd_create("cyclecast-runner"), "wb") as file:
        file.write(program)
        return os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY)  # no file open for writing can run


class Runner:
    """A runner process on one core. It is killed when the thread that started it ends."""

    def __init__(self, core: int) -> None:
        self._process = self._start()
        os.sched_setaffinity(self._process.pid, {core})

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            ["cyclecast-runner"],
            executable="/proc/self/fd/2",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=_executable(),  # it writes no messages, and its forks close only these three
            env={},
            cwd="/",
            process_group=0,  # Ctrl-C is for the parent to act on
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)

    def sample(self, job: Job, probe_limit: float, use_counter: bool = False) -> Samples | None:
        """Samples during which the probe took at most `probe_limit` of the chain's time; None if too few."""
        ticks = self._run(job, CPU_SECONDS, use_counter, probe_limit, repeats=0)
        return None if ticks is None else Samples(ticks[0::4], ticks[1::4], ticks[2::4], ticks[3::4])

    def repeat(self, job: Job, repeats: int, cpu_seconds: float) -> None:
        """Run what a sample of the job's `fewer` stub runs, many times over."""
        self._run(job, cpu_seconds, False, 0, repeats)

    def _run(
        self, job: Job, cpu_seconds: float, use_counter: bool, probe_limit: float, repeats: int
    ) -> tuple[int, ...] | None:
        if job.scout:
            self._run(job.scout, CPU_SECONDS, False, 0, repeats=1)
        limits = len(job.code), job.most_pages, int(cpu_seconds * 1e6), use_counter, int(probe_limit * 65536)
        stubs = [struct.pack("<Q", stub.offset) + stub.registers for stub in (job.fewer, job.more)]
        reply = self._exchange(
            b"".join([struct.pack("<8Q", *limits, job.entries, repeats, bool(job.scout)), *stubs, job.code])
        )
        status, fault, fault_code, _, wait_status = reply[:5]
        if os.WIFSIGNALED(wait_status) and os.WTERMSIG(wait_status) in (signal.SIGPROF, signal.SIGALRM):
            raise Rejected("runs past the time limit")
        match _Status.DIED if wait_status else status:
            case _Status.DONE:
                return reply[5:]
            case _Status.BUSY:
                return None
            case _Status.PAGES:
                raise TooManyPages(f"touches more than {job.most_pages} pages")
            case _Status.UNMAPPABLE:
                raise Rejected("touches an address that cannot be mapped")
            case _Status.SIGNALLED if (fault, fault_code) == (signal.SIGSEGV, _SEGV_ACCERR):
                raise Rejected("writes to code or runs data")
            case _Status.SIGNALLED if fault in _SIGNAL_REASONS:
                raise Rejected(_SIGNAL_REASONS[fault])
            case _Status.NO_COUNTER:
                raise Rejected("the hardware cycle counter could not be read")
            case _Status.NO_SANDBOX:
                raise Rejected("the kernel refused the sandbox, which needs seccomp filters and Linux 4.17")
        raise Rejected("wrecks the process that times it")

    def _exchange(self, request: bytes) -> tuple[int, ...]:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with suppress(BrokenPipeError):
            requests.write(request)
            requests.flush()
        reply = replies.read(_RESULT.size)
        if len(reply) < _RESULT.size:
            raise CyclecastError(
                f"the timing runner stopped with status {self._process.wait()}: "
                "it was killed, or may not fork or map memory here"
            )
        return _RESULT.unpack(reply)
