import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from lawful import lawful_labels, lawful_table

from cyclecast.cli.main import main
from cyclecast.labels.table import write_table
from cyclecast.training.evaluation.metrics import score, score_intervals
from cyclecast.training.fitting import Plan
from cyclecast.training.train import train

NOP = "90"
# Errors of 10%, 30%, 50% and, for want of a prediction, 100%.
WORKED = f"""hex,cycles,guess,count,split,program,source
{NOP},1,1.1,6,train,<script>alert(1)</script>,simulated
{NOP}c3,2,1.4,0,validation,b,simulated
{NOP * 20},4,6,2,validation,c,simulated
{NOP * 200},8,,0,train,d,simulated
"""


@pytest.fixture
def worked(tmp_path):
    (path := tmp_path / "worked.csv").write_text(WORKED)
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    plan = Plan("ithemal", settings={"width": 16}, epochs=3)
    return train(lawful_labels(600), plan, tmp_path_factory.mktemp("model")).folder


@pytest.fixture
def evaluate(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(["evaluate", *map(str, arguments)]) == status
        output = capsys.readouterr()
        return output.err if status else output.out

    return run


def errors(groups):
    return {group["lengths"]: round(group["error"], 6) for group in groups}


def test_a_worked_example(evaluate, worked):
    (result,) = json.loads(evaluate(worked, "--column", "guess", "--json"))["results"]
    assert (result["mape"], result["mae"], result["unpriced"]) == pytest.approx((0.475, 10.7 / 4, 1))
    assert errors(result["short_and_long"]) == {"1-19": 0.2, "20+": 0.75}
    assert errors(result["by_group"]) == {"1-19": 0.2, "20-49": 0.5, "200+": 1}
    assert errors(result["by_length"]) == {"1": 0.2, "20": 0.5, "200": 1}
    assert result["kendall"] == pytest.approx(0)  # three pairs agree and three do not
    assert result["weighted"] == pytest.approx({"mape": 0.75 * 0.2 + 0.25 * 0.5, "coverage": 1})


def test_executions_of_a_length_without_labels_lower_the_coverage(evaluate, worked, tmp_path):
    (counts := tmp_path / "counts.csv").write_text(f"hex,executions\n50,1\n{NOP * 7},6\n{NOP * 20},3\n")
    (result,) = json.loads(evaluate(worked, "--column", "guess", "--counts", counts, "--json"))["results"]
    assert result["weighted"] == pytest.approx({"mape": 0.25 * 0.2 + 0.75 * 0.5, "coverage": 0.4})


def test_a_split_as_csv(evaluate, worked):
    (row,) = csv.DictReader(
        io.StringIO(evaluate(worked, "--column", "guess", "--split", "validation", "--csv"))
    )
    assert (row["blocks"], float(row["mape"]), float(row["mape_length_20"])) == ("2", pytest.approx(0.4), 0.5)


def test_correlations_and_intervals():
    labels, lengths = np.array([1.0, 2, 4]), np.ones(3, int)
    assert score(2 * labels + 1, labels, lengths).pearson == pytest.approx(1)
    assert score(np.ones(3), labels, lengths).kendall is None
    predicted = np.array([1, 4, np.nan])
    intervals = score_intervals(predicted, 0.9 * predicted, 1.2 * predicted, labels)
    assert (intervals.coverage, intervals.median_width) == pytest.approx((1 / 3, 0.3))


def test_the_page_escapes_text_and_names_the_labels_source(evaluate, worked, model):
    page = evaluate(worked, "--column", "guess", "--model", model, "--html")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "simulated, cycles" in page and "measured" not in page
    assert page.count("<figure>") == 2 and "<pre>nop\nret</pre>" in page


def test_a_model_of_another_cpu_is_judged_with_a_remark_and_without_pytorch(model, tmp_path):
    write_table(lawful_table(50, cpu="other"), table := tmp_path / "other.csv")
    script = "import sys; from cyclecast.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", script, "evaluate", table, "--model", model]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "models toy, but the labels are for other" in output and "inside the 90% interval" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--column", "absent"], "no 'absent' column"),
        (["--column", "program"], "holds no numbers"),
        (["--split", "test"], "its splits: train, validation"),
        (["--definition", "loop"], "but not loop cycles"),
    ],
)
def test_refusals(evaluate, worked, model, arguments, message):
    assert message in evaluate(worked, "--model", model, *arguments, status=2)


def test_a_bad_count_is_refused_by_row(evaluate, worked):
    worked.write_text(WORKED.replace(",6,2,", ",6,-2,"))
    assert "row 4: 'count'" in evaluate(worked, "--column", "guess", status=2)
