"""What the system lacks or forbids gives one line: memory, standard input, Unix, another user's files."""

import errno
import os
import subprocess
import sys

import pytest

from cyclecast import CyclecastError
from cyclecast.cli import cpus
from cyclecast.inputs import perf_data

# The libraries are loaded first, as they have code of their own for Windows.
AS_ON_WINDOWS = """if True:
    import ctypes, os, signal, sys
    import capstone, llvmlite.binding, numba, numpy, onnxruntime, pyarrow.compute, pyarrow.parquet, tqdm
    sys.modules |= dict.fromkeys(["fcntl", "resource", "termios", "pwd"])
    for name in "fork sched_getaffinity sched_setaffinity getuid geteuid chown fdatasync sysconf".split():
        delattr(os, name)
    for name in "SIGKILL SIGALRM SIGBUS SIGTRAP SIGSYS SIGPROF setitimer".split():
        delattr(signal, name)
    sys.platform, ctypes.CDLL = "win32", None
    from cyclecast.cli.main import COMMANDS, build_parser, main
    build_parser(COMMANDS)
    print([main(line.split()) for line in sys.stdin])"""


def test_without_unix_a_command_works_or_says_why_not(tmp_path):
    (tmp_path / "a.csv").write_text("hex\n4018\n")
    commands = [
        "simulate a.csv --cpu cortex-m4 -o simulated.csv",
        "measure a.csv -o b.csv",
        "calibrate",
        "profile -- /bin/true",
        "trace /bin/true -o c.csv",
    ]
    done = subprocess.run(
        [sys.executable, "-c", AS_ON_WINDOWS],
        input="\n".join(commands),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "[0, 2, 2, 2, 2]\n", done.stderr
    assert (tmp_path / "simulated.csv").read_text().splitlines()[1].startswith("4018,1")
    assert ["Linux" in line for line in done.stderr.splitlines()[-5:]] == [False, True, True, True, True]


class Panic(BaseException):
    pass


@pytest.mark.parametrize(
    "failure",
    [
        ImportError("libarrow.so: failed to map segment from shared object"),
        RuntimeError("Exception during initialization: std::bad_alloc"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 80 bytes"),
        OSError(errno.ENOMEM, "Cannot allocate memory", "zig"),
        Panic("PyObject pointer is null"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("is_blamed_on_a_file", [False, True])
def test_a_library_runs_out_of_memory(failure, is_blamed_on_a_file, monkeypatch, refusal):
    def run(_):
        try:
            raise failure
        finally:
            if is_blamed_on_a_file:
                raise CyclecastError("the file is damaged") from None

    monkeypatch.setattr(cpus, "run", run)
    assert refusal("cpus").startswith("cyclecast: out of memory;")


def test_input_that_speaks_of_memory_is_only_input(tmp_path, refusal):
    (tmp_path / "a.s").write_text("out of memory\n")
    assert "a.s, line 1" in refusal("predict", tmp_path / "a.s")
    assert "No such file" in refusal("predict", tmp_path / "out of memory")


@pytest.mark.parametrize("words", [["predict", "-"], ["explain", "-"], ["predict"]])
def test_a_closed_standard_input(words, monkeypatch, refusal):
    monkeypatch.setattr(sys, "stdin", None)
    assert "FILE" in refusal(*words)


def test_another_users_profile(tmp_path, monkeypatch):
    path = tmp_path / "perf.data"
    path.write_text("PERFILE2")
    if not os.geteuid():
        os.chown(path, 1234, -1)
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    with pytest.raises(CyclecastError, match=f"another user's.*cp -r {path} "):
        perf_data.read_profile(path)

    def forbid(*_):
        raise PermissionError

    monkeypatch.setattr(type(path), "open", forbid)
    with pytest.raises(CyclecastError, match=f"sudo chown -R .USER {path}"):
        perf_data.read_profile(path)
