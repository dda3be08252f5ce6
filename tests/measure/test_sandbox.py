"""The sandbox alone: these blocks are put into stubs without being decoded or screened."""

import os
import signal
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import pytest
from measure.measuring import IMUL, about, assemble, needs_x86_linux

from cyclecast.errors import CyclecastError
from cyclecast.measure.host import runner as runner_module
from cyclecast.measure.host.contention import WidthGate
from cyclecast.measure.host.cores import choose_cores
from cyclecast.measure.host.job import Rejected
from cyclecast.measure.host.runner import Runner
from cyclecast.measure.host.timer import Timer
from cyclecast.measure.host.x86.frame import CODE_ADDRESS

pytestmark = needs_x86_linux

CALL = "makes a system call"
HOSTILE = {
    "jmp top": "time limit",
    "mov eax, 39; syscall": CALL,
    "mov eax, 231; syscall": CALL,  # even the two calls that the runner's own code may make
    "mov eax, 9; xor edi, edi; mov esi, 4096; mov edx, 3; mov r10d, 0x100022; syscall": CALL,
    "mov eax, 0x40000027; syscall": CALL,  # x32
    "mov eax, 20; int 0x80": "",  # kernels without 32-bit calls fault instead
    "mov eax, 20; sysenter": "",
    "mov rax, 0xffffffffff600400; xor edi, edi; call rax": "",  # the vsyscall page
    f"mov rax, {CODE_ADDRESS}; mov [rax], rax": "writes to code",
    "mov byte ptr [rip + top], 0xcc": "writes to code",
    "mov byte ptr [rax], 0xc3; jmp rax": "runs data",
    "ret": "runs data",
    "mov ecx, -1; rep stosb": "more than 48 pages",
    "push rax; jmp top": "more than 48 pages",
    "xor esp, esp; push rax": "cannot be mapped",
    "bts rsp, 60; push rax": "non-canonical",
    "pushfq; or dword ptr [rsp], 0x100; popfq; nop": "debug trap",
    "pushfq; or dword ptr [rsp], 0x40000; popfq; mov eax, [rbx + 1]": "misaligned",
    "push 0; ldmxcsr [rsp]; xorps xmm1, xmm1; divps xmm0, xmm1": "floating-point trap",
    "xor ecx, ecx; xor edx, edx; mov eax, -1; wrpkru; push rax": "",
    "ud2": "this CPU lacks",
}
MEDDLING = [
    "std",
    "xor esp, esp; xor ebp, ebp; xor ebx, ebx",
    "pushfq; or dword ptr [rsp], 0x40000; popfq",
    "push 0x7f80; ldmxcsr [rsp]",
    "xor eax, eax; wrfsbase rax; wrgsbase rax",
    "xor eax, eax; mov fs, eax; mov gs, eax",
    "fld1; movq mm0, rax",
]


@pytest.fixture(scope="module")
def timer():
    with Runner(choose_cores()[0]) as runner:
        started = Timer(runner, WidthGate())
        started.survey()
        yield started


@pytest.fixture(scope="module")
def segments():
    """The (start, end) of the runner's code and of its writable data."""
    from elftools.elf.elffile import ELFFile

    with Path(f"/proc/self/fd/{runner_module._executable()}").open("rb") as file:
        loaded = ELFFile(file).iter_segments("PT_LOAD")
        return {s["p_flags"]: (s["p_vaddr"], s["p_vaddr"] + s["p_memsz"], s.data()) for s in loaded}


def unscreened(text):
    from cyclecast.measure.host.x86.body import Body
    from cyclecast.measure.host.x86.unrolled import unrolled_job

    return unrolled_job(Body(assemble(text), [], []), 100)


def assert_still_accurate(timer):
    job = unscreened(f"{IMUL}; mov rbx, fs:[0x28]; push rbx; pop rbx; {IMUL}")
    assert median(timer.time(job).cycles for _ in range(5)) == about(6)


@pytest.mark.parametrize("text", HOSTILE)
def test_a_hostile_block_is_stopped_and_spoils_no_other(timer, text):
    with pytest.raises(Rejected, match=HOSTILE[text] or None):
        timer.runner.repeat(unscreened(text), 1, cpu_seconds=0.2)
    assert_still_accurate(timer)


@pytest.mark.parametrize("text", MEDDLING)
def test_changed_state_reaches_no_other_block(timer, text):
    with suppress(Rejected):
        timer.runner.repeat(unscreened(text), 1, cpu_seconds=1)
    assert_still_accurate(timer)


@pytest.mark.parametrize("fill", [0, 0x41, 0xFF])
def test_scribbling_on_the_runner_reaches_no_other_block(timer, segments, fill):
    start, end, _ = segments[6]
    with pytest.raises(Rejected):
        timer.time(unscreened(f"mov rdi, {start}; mov ecx, {end - start}; mov al, {fill}; rep stosb"))
    assert_still_accurate(timer)


def test_a_block_cannot_make_a_file_even_through_the_runners_own_instruction(timer, segments, tmp_path):
    start, _, code = segments[5]
    own_call = start + code.index(assemble("syscall; ret"))
    path = tmp_path / "made"
    words = struct.iter_unpack("<Q", bytes(path).ljust(512, b"\0"))
    name = "; ".join(f"mov rax, {word}; mov [rdi + {8 * at}], rax" for at, (word,) in enumerate(words))
    executable_page = "mov eax, 9; xor edi, edi; mov esi, 4096; mov edx, 7; mov r10d, 0x100022"
    for arguments in (f"{name}; mov eax, 85; mov esi, 384", executable_page):
        for call in ("syscall", f"mov rcx, {own_call}; call rcx"):
            with pytest.raises(Rejected, match=CALL):
                timer.runner.repeat(unscreened(f"{arguments}; {call}"), 1, cpu_seconds=1)
    assert not path.exists()


def status_of(pid):
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return {"State": "gone"}
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def child_of(parent, **wanted):
    def search():
        statuses = {int(path.name): status_of(path.name) for path in Path("/proc").glob("[0-9]*")}
        fields = (wanted | {"PPid": str(parent)}).items()
        return next((pid for pid, status in statuses.items() if fields <= status.items()), None)

    return eventually(search)


SPIN = """
from cyclecast.measure.host.cores import choose_cores
from cyclecast.measure.host.runner import Runner, host_stubs
import os
os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)
Runner(choose_cores()[0]).repeat(host_stubs().plan_unrolled(b"\\x90").jobs[0], 10**12, 100)
"""


def test_the_child_inherits_nothing_and_dies_with_its_parent():
    with subprocess.Popen([sys.executable, "-c", SPIN], env=os.environ | {"SECRET": "1"}) as parent:
        try:
            runner = child_of(parent.pid, Name="cyclecast-timer")
            fork = child_of(runner, Seccomp="2")
            with suppress(PermissionError):  # only root may look inside
                folder = Path(f"/proc/{fork}")
                assert not list((folder / "fd").iterdir())
                assert not (folder / "environ").read_bytes()
                maps = [line.split() for line in (folder / "maps").read_text().splitlines()]
                assert not [entry for entry in maps if "wx" in entry[1] or entry[1] == "r-xs"]
        finally:
            parent.kill()
    eventually(lambda: all(status_of(pid)["State"][0] in "gZ" for pid in (runner, fork)))


def test_a_killed_runner_is_reported():
    with Runner(choose_cores()[0]) as runner:
        threading.Timer(0.1, os.kill, (runner._process.pid, signal.SIGKILL)).start()
        with pytest.raises(CyclecastError, match="runner stopped"):
            runner.repeat(unscreened("jmp top"), 1, cpu_seconds=60)
