"""-o loses no input, and its name chooses the format."""

import csv
import gzip
import json
import subprocess
import sys

import pyarrow.parquet
import pytest

LOOP = "again: adds r0, r1\nsubs r2, #1\nbne again\n"
M4 = ("--cpu", "cortex-m4")


@pytest.fixture
def loop(tmp_path):
    (tmp_path / "a.s").write_text(LOOP)
    return tmp_path / "a.s"


def test_standard_input_is_not_overwritten(loop):
    with loop.open() as piped:
        words = [sys.executable, "-m", "cyclecast", "predict", "-o", loop]
        done = subprocess.run(words, stdin=piped, capture_output=True, text=True)
    assert (done.returncode, "also the input" in done.stderr, loop.read_text()) == (2, True, LOOP)


def test_a_link_to_an_input_and_a_read_only_file_are_not_overwritten(loop, tmp_path, refusal):
    (tmp_path / "link").hardlink_to(loop)
    assert "also the input" in refusal("predict", loop, *M4, "-o", tmp_path / "link")
    loop.chmod(0o444)
    assert "a.s is read-only" in refusal("predict", "--hex", "4018", *M4, "-o", loop)
    assert loop.read_text() == LOOP


def test_a_binary_found_in_a_folder_is_not_overwritten(tmp_path, refusal):
    (tmp_path / "a.c").write_text("int f(int a, int b) { return a * b + 3; }")
    subprocess.run(["gcc", "-O2", "-c", "a.c"], cwd=tmp_path, check=True)
    assert "also the input" in refusal("corpus", tmp_path, "--generated", 0, "-o", tmp_path / "a.o")


def test_the_name_chooses_the_format(loop, tmp_path, command):
    for name in ("o.json", "o.CSV", "o.csv.gz", "o.parquet", "o.html", "o.txt"):
        command("predict", loop, *M4, "-o", tmp_path / name)
    cycles = json.loads((tmp_path / "o.json").read_text())["loops"][0]["cycles"]
    text = (tmp_path / "o.CSV").read_text()
    assert (
        text
        == command("predict", loop, *M4, "--csv")
        == gzip.decompress((tmp_path / "o.csv.gz").read_bytes()).decode()
    )
    rows = pyarrow.parquet.read_table(tmp_path / "o.parquet").to_pylist()
    assert [row["predicted_cycles"] for row in rows if row["kind"] == "loop"] == [cycles]
    assert (tmp_path / "o.html").read_text().lower().startswith("<!doctype html>")
    assert (tmp_path / "o.txt").read_text() == command("predict", loop, *M4)
    command("predict", loop, *M4, "--json", "-o", tmp_path / "asked.csv")
    assert (tmp_path / "asked.csv").read_text() == (tmp_path / "o.json").read_text()


def test_explain_and_diff_go_by_the_name_too(loop, tmp_path, command):
    command("explain", loop, *M4, "-o", tmp_path / "o.csv")
    rows = list(csv.DictReader((tmp_path / "o.csv").read_text().splitlines()))
    assert [row["instruction"].split()[0] for row in rows] == ["adds", "subs", "bne"]
    command("diff", loop, loop, *M4, "-o", tmp_path / "o.md")
    assert (tmp_path / "o.md").read_text() == command("diff", loop, loop, *M4, "--markdown")
