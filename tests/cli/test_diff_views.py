"""The `diff` command: its exit status, and what each view shows."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
from toolchain import build, run

from cyclecast.cli.main import main
from cyclecast.comparison.api import diff
from cyclecast.report.comparison_markdown import MOST_CHARACTERS, markdown

KERNELS = Path(__file__).parents[2] / "benchmarks" / "pairs" / "development.c"
HOSTILE = "=1+1|`x`<b>[a](http://example.org)@someone\x1b[31m\n#1"


@pytest.fixture
def builds():
    return build(KERNELS, "-c", "-O3"), build(KERNELS, "-c", "-O3", "-fno-tree-vectorize")


def test_the_gate_sets_the_status_and_always_says_so(builds, capsys, tmp_path):
    vector, scalar = map(str, builds)
    assert main(["diff", vector, scalar]) == 0
    assert "FAIL" not in capsys.readouterr().out
    assert main(["diff", vector, "--fail-above", "10%", scalar]) == 1
    assert re.search(r"FAIL +slower .* byte +saxpy +lost its vectorisation", capsys.readouterr().out)
    assert main(["diff", vector, scalar, "--fail-above", "10", "--json", "-o", str(tmp_path / "d.json")]) == 1
    assert capsys.readouterr().err.startswith("Gate failed")
    percents = [f["percent"] for f in json.loads((tmp_path / "d.json").read_text())["pairs"][0]["functions"]]
    assert percents[0] == max(percents) > 100
    assert main(["diff", vector, vector, "--fail-above", "0"]) == 0
    assert "No change in 15 functions" in capsys.readouterr().out


def test_assembly_text_is_compared_too(builds, command, tmp_path):
    run("gcc", "-S", "-O3", "-fno-tree-vectorize", KERNELS, "-o", tmp_path / "new.s")
    rows = csv.DictReader(io.StringIO(command("diff", builds[0], tmp_path / "new.s", "--csv")))
    assert next(row for row in rows if row["function"] == "saxpy")["verdict"] == "slower"


def test_a_name_stays_text_in_every_view(builds, command, tmp_path):
    renamed = [tmp_path / "old.o", tmp_path / "new.o"]
    for source, target in zip(builds, renamed, strict=True):
        run("objcopy", "--redefine-sym", f"saxpy={'Q' * len(HOSTILE)}", source, target)
        target.write_bytes(target.read_bytes().replace(b"Q" * len(HOSTILE), HOSTILE.encode()))
    views = {
        view: command("diff", *renamed, *view.split())
        for view in ("", "--csv", "--markdown", "--html", "--json")
    }
    assert not any("\x1b" in text for text in views.values())
    assert all("example.org" in views[view] for view in ("", "--csv", "--markdown", "--json"))
    assert "<b>[a]" not in views["--html"]
    assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(views["--csv"])) for cell in row)
    assert not re.search("example|@|<b>|#1", re.sub("`[^`\n]*`", "", views["--markdown"]))
    assert {line.count("|") for line in views["--markdown"].splitlines() if "|" in line} == {8}


def test_markdown_fits_in_a_comment(builds):
    comparison = diff(*builds, fail_above=10)
    worst = comparison.pairs[0].functions[0].name
    comparison.pairs[0].functions *= 500
    page = markdown(comparison, 10**9)
    assert MOST_CHARACTERS / 4 < len(page) <= MOST_CHARACTERS
    assert "Not shown" in page and worst in page.split("|---|\n")[1].splitlines()[0]


def test_bad_usage_is_refused(builds, refusal, tmp_path):
    (tmp_path / "table.csv").write_text("hex\n90\n")
    arm = build(KERNELS, "-c", compiler="aarch64-linux-gnu-gcc")
    assert "two or more --cpu" in refusal("diff", builds[0])
    assert "from 0 up" in refusal("diff", *builds, "--fail-above", "nan")
    assert "goes with" in refusal("diff", *builds, "--strict")
    assert "no model for CPU" in refusal("diff", *builds, "--cpu", "znver5,nonsense")
    assert "aarch64" in refusal("diff", builds[0], arm)
    assert "is a table" in refusal("diff", builds[0], tmp_path / "table.csv")
    assert "also the input" in refusal("diff", *builds, "-o", builds[1])
    assert "No such file" in refusal("diff", builds[0], tmp_path / "absent", "--function", "saxpy")
