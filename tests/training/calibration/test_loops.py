import shutil

import pyarrow.parquet as pq
import pytest
from toolchain import build

from cyclecast.corpus.collecting import Wanted, collect_corpus
from cyclecast.corpus.digests import join_digests, write_digests
from cyclecast.errors import CyclecastError
from cyclecast.labels.calls import TimedProgram
from cyclecast.labels.labelled import read_labels
from cyclecast.labels.table import write_table
from cyclecast.training.calibration.loops import KERNELS, SYSTEM, label_loops

KERNEL = (
    "int data[999]; int sum(void) { int s = 0; for (int i = 0; i < 999; i++) s += s ^ data[i]; return s; }"
)


@pytest.fixture
def programs(tmp_path):
    (folder := tmp_path / "programs").mkdir()
    shutil.copy(build("flow.c", "-O3", "-static"), folder / "whole.1")
    shutil.copy(build("example.c", "-O1"), folder / "example")
    return folder


def test_digests_hold_no_code_and_give_the_table_back(programs, tmp_path, capsys):
    loops, path = collect_corpus([programs], Wanted(60, 0.3, "loop")), tmp_path / "digests.parquet"
    loops = loops.with_columns(cycles=[row + 0.5 for row in range(len(loops))])
    write_digests(loops, path)
    assert not {"hex", *loops.columns["hex"]} & {
        *(stored := pq.read_table(path).to_pydict()),
        *stored["digest"],
    }
    assert join_digests(path, [programs]).columns == loops.columns

    example = TimedProgram("example", (programs / "example").read_bytes(), {})
    some = join_digests(path, [], [example])
    assert len(some) == loops.columns["program"].count("example") > 0
    assert f"without {len(loops) - len(some)} loops" in capsys.readouterr().err
    with pytest.raises(CyclecastError, match="none of the loops"):
        join_digests(path, [])
    write_table(loops, path)
    with pytest.raises(CyclecastError, match="not a table of digests"):
        join_digests(path, [programs])


def test_loops_of_both_parts_are_labelled_and_joined_again(programs, tmp_path):
    (tmp_path / "sum.c").write_text(KERNEL)
    kernels = [
        TimedProgram("own", build(tmp_path / "sum.c", "-O2", "-shared", "-fPIC").read_bytes(), {"sum": 2000})
    ]
    table = label_loops(600, [programs], kernels, excluded=["whole"])
    assert set(zip(table.column("program"), table.column("part"), strict=True)) == {
        ("own", KERNELS),
        ("example", SYSTEM),
    }
    assert read_labels(table).definition == "loop"
    assert table.column("cycles")[table.column("part").index(KERNELS)] == pytest.approx(2, rel=0.25)
    write_digests(table, tmp_path / "loops.parquet")
    assert join_digests(tmp_path / "loops.parquet", [programs], kernels).columns == table.columns
