import json

from assembling import assemble
from lawful import lawful_labels, lawful_table

from cyclecast.cli.main import main
from cyclecast.core.folder import open_model
from cyclecast.labels.table import Table, write_table
from cyclecast.papers.deeppm.experiments import Experiments
from cyclecast.papers.deeppm.studies import entries_of
from cyclecast.training.evaluation.runs import Setup


def test_studies_share_models_resume_and_never_mix_settings(tmp_path, capsys):
    target, other, output = tmp_path / "target.csv", tmp_path / "other.csv", tmp_path / "out"
    write_table(lawful_table(300), target)
    write_table(lawful_table(100, seed=1, cpu="older"), other)
    command = ["reproduce", str(target), "-o", str(output), "--transfer-from", str(other), "--epochs", "1"]

    assert main([*command, "--only", "transfer"]) == 0
    cards = {path: path.stat().st_mtime_ns for path in output.glob("models/*/card.json")}
    assert len(cards) == 5
    assert main([*command, "--only", "transfer", "--only", "baselines"]) == 0
    assert cards == {path: path.stat().st_mtime_ns for path in cards}

    results = json.loads((output / "results.json").read_text())
    baselines, transfer = (results["studies"][name]["results"] for name in ("baselines", "transfer"))
    assert "by program" in results["remarks"][0]
    assert baselines[0]["mape"] == transfer[-1]["mape"]
    assert [result["model"]["training"].get("base") for result in transfer] == [
        None,
        "older",
        "older",
        None,
        None,
    ]
    assert transfer[3]["model"]["training"]["blocks"] < transfer[4]["model"]["training"]["blocks"] / 7
    assert open_model(output / "models" / "transfer-adapters").card.networks[0].adapters
    assert "| Ithemal_Extended |" in (output / "summary.md").read_text()
    assert (output / "index.html").read_text().count("<figure>") == 9

    capsys.readouterr()
    assert main([*command, "--seed", "1"]) == 2
    assert "other data or settings" in capsys.readouterr().err


def test_no_test_block_is_trained_on(tmp_path):
    labelled = lawful_labels(200, longest=8).merged()
    test = labelled.take(labelled.values > 4)
    experiments = Experiments(labelled, test, labelled, Setup("small", None, 1, 0), tmp_path)
    assert all(set(test.codes).isdisjoint(data.codes) for data in experiments._data.values())
    assert any("holds other blocks of the test programs" in remark for remark in experiments.remarks)


def test_arm_labels_get_the_models_of_both_tokenizers(command, tmp_path):
    add, multiply = (assemble(text, "thumb").hex() for text in ("adds r0, #1", "muls r1, r2"))
    rows = "".join(f"{add * a}{multiply * b},{a + 3 * b},thumb\n" for a in range(1, 9) for b in range(8))
    (tmp_path / "arm.csv").write_text(f"hex,cycles,isa\n{rows}")
    summary = command("reproduce", tmp_path / "arm.csv", "--only", "baselines", "--epochs", 1, "-o", tmp_path)
    assert all(f"| {title} |" in summary for title in ("DeepPM+", "Ithemal+", "Ithemal", "Ithemal_Extended"))


def test_the_ablations_are_the_papers_twelve_models():
    assert len({entry.folder for entry in entries_of("ablations", "paper")}) == 12


def test_a_table_need_not_name_its_cpu_or_source(command, tmp_path):
    columns = lawful_table(100).columns
    write_table(Table({name: columns[name] for name in ("hex", "cycles", "program")}), tmp_path / "bare.csv")
    summary = command(
        "reproduce", tmp_path / "bare.csv", "--only", "baselines", "--epochs", 1, "-o", tmp_path
    )
    assert "labels of unstated source" in summary
