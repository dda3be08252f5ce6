import subprocess

import pytest

from cyclecast.errors import CyclecastError
from cyclecast.labels import calls
from cyclecast.labels.calls import TimedProgram, read_calls, write_calls

PROGRAMS = [
    TimedProgram("gcc-O2", b"\x7fELF one", {"dot": 120.5, "sum": 33.0}, {"dot": 99.0}),
    TimedProgram("clang-O2", b"\x7fELF two", {"dot": 80.0}),
]


@pytest.mark.parametrize("name", ["set", "set.tar.xz"])
def test_a_call_set_reads_back(tmp_path, name):
    write_calls(PROGRAMS, tmp_path / name)
    assert read_calls(tmp_path / name) == PROGRAMS


def test_archives_agree_with_tar(tmp_path):
    write_calls(PROGRAMS, tmp_path / "set.tar.xz")
    subprocess.run(["tar", "xf", "set.tar.xz"], cwd=tmp_path, check=True)
    subprocess.run(["tar", "cJf", "theirs.tar.xz", "./set"], cwd=tmp_path, check=True)
    assert read_calls(tmp_path / "set") == read_calls(tmp_path / "theirs.tar.xz") == PROGRAMS


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("program,function\ngcc-O2,dot\n", "no 'cycles' column"),
        ("program,cycles\ngcc-O2,3\n", "no 'function' column"),
        ("program,function,cycles\n", "no rows"),
        ("program,function,cycles\ngcc-O2,dot,fast\n", "row 2: the cycles, 'fast'"),
        ("program,function,cycles\ngcc-O2,dot,1\ngcc-O2,dot,2\n", "row 3: .* twice"),
        ("program,function,cycles\nicc,dot,1\n", "row 2: there is no ELF program called 'icc'"),
        ("program,function,cycles\n../set/gcc-O2,dot,1\n", "row 2: there is no ELF program"),
    ],
)
def test_a_bad_index_is_named(tmp_path, index, message):
    write_calls(PROGRAMS, tmp_path / "set")
    (tmp_path / "set/cycles.csv").write_text(index)
    with pytest.raises(CyclecastError, match=message):
        read_calls(tmp_path / "set")


def test_a_cut_or_oversized_archive_is_refused(tmp_path, monkeypatch):
    write_calls(PROGRAMS, tmp_path / "set.tar.xz")
    (tmp_path / "cut.tar.xz").write_bytes((tmp_path / "set.tar.xz").read_bytes()[:-30])
    with pytest.raises(CyclecastError, match="cut short"):
        read_calls(tmp_path / "cut.tar.xz")
    monkeypatch.setattr(calls, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(CyclecastError, match="over the limit"):
        read_calls(tmp_path / "set.tar.xz")
