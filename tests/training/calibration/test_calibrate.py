import shutil
import time

import pytest
from lawful import lawful_labels
from measure.board.emulators import emulator
from toolchain import build, firmware

import cyclecast
from cyclecast.core.folder import open_model
from cyclecast.core.lookup import find_model, user_data, user_models
from cyclecast.host import host_cpu
from cyclecast.labels.table import read_table
from cyclecast.prediction.predictor import Predictor
from cyclecast.training.calibration.adapting import adapt, nearest_model


def labels_of(cpu, as_cpu):
    """Labels that the bundled model of `cpu` predicts exactly."""
    labelled = lawful_labels(1500, longest=9, cpu=as_cpu)
    labelled.values[:] = Predictor(find_model(cpu))(labelled.codes).value
    return labelled


@pytest.mark.parametrize("cpu", ["haswell", "znver5"])
def test_the_nearest_model_is_the_one_that_predicts_best(cpu):
    assert nearest_model(labels_of(cpu, "new")).card.cpu == cpu


def test_a_worse_model_is_not_installed(tmp_path):
    in_use = find_model("znver5")
    (verdict,), is_saved = adapt(
        [labels_of("znver5", "znver5")], find_model("skylake"), in_use, 0, tmp_path / "model"
    )
    assert (verdict.is_better, is_saved, (tmp_path / "model").exists()) == (False, False, False)
    assert verdict.in_use.error < 1e-4 < verdict.new.error


def test_a_better_network_joins_the_others_and_becomes_the_cpus_model():
    bundled, labelled = find_model("znver5"), lawful_labels(1500, longest=9, cpu="znver5")
    (verdict,), is_saved = adapt([labelled], bundled, bundled, time.monotonic() + 3, user_models() / "znver5")
    assert is_saved
    assert verdict.new.error < verdict.in_use.error
    installed = find_model("znver5")
    assert installed.folder == user_models() / "znver5"
    for definition in ("loop", "context"):
        assert installed.card.network("cycles", definition) == bundled.card.network("cycles", definition)
    assert cyclecast.predict(b"\x90", "znver5").label_source == "modelled"


@pytest.mark.parametrize(
    ("cpu", "base", "keeps"),
    [("znver5", "skylake", True), ("new", "znver5", False), ("skylake", "znver5", False)],
)
def test_the_bundled_network_in_context_goes_only_to_its_own_cpu(tmp_path, cpu, base, keeps):
    bundled = find_model("znver5").card.network("cycles", "context")
    assert bundled
    adapt([lawful_labels(300, cpu=cpu)], find_model(base), None, 0, tmp_path)
    saved = open_model(tmp_path)
    assert saved.card.network("cycles", "context") == (bundled if keeps else None)
    assert all(saved.read(name) for network in saved.card.networks for name in network.files)


@pytest.fixture
def brief_training(monkeypatch):
    """The minutes are generous so that a busy machine labels enough blocks. Training need not fill them."""
    monkeypatch.setattr("cyclecast.training.calibration.adapting._MOST_EPOCHS", 3)


def test_from_programs_to_a_model_of_this_machine(command, tmp_path, brief_training):
    (tmp_path / "programs").mkdir()
    shutil.copy(build("flow.c", "-O3", "-static"), tmp_path / "programs" / "whole")
    shutil.copy(build("shapes.cpp", "-O0"), tmp_path / "programs" / "shapes")
    words = (
        "calibrate",
        tmp_path / "programs",
        "--minutes",
        0.5,
        "--base",
        "ivybridge",
        "-o",
        tmp_path / "model",
    )
    report = command(*words)
    assert all(text in report for text in ("base, ivybridge", "after", "Saved in"))
    card = open_model(tmp_path / "model").card
    assert (card.cpu, card.networks[0].label_source) == (host_cpu().name, "measured")
    assert len(read_table(user_data() / "labels" / f"{card.cpu}-cycles-unrolled.parquet")) >= 200
    assert not user_models().exists()


def test_a_board_is_calibrated_through_its_gdb_server(command, monkeypatch, tmp_path, brief_training):
    with emulator("cortex-m4") as board:
        monkeypatch.setattr("cyclecast.cli.calibrate.board_settings", lambda _: board)
        report = command("calibrate", firmware("gcc-m4"), "--minutes", 0.4, "-o", tmp_path)
    network = open_model(tmp_path).card.network("cycles", "unrolled")
    assert "Saved in" in report
    assert network.training.base.startswith("cortex-m")
    assert network.label_source == "simulated"  # an emulator's counts never pass for measurements


def test_bad_requests_are_refused_before_any_work(refusal, tmp_path):
    assert "no model for CPU" in refusal("calibrate", "--base", "pentium")
    assert "reads thumb" in refusal("calibrate", "--base", "cortex-m4")
    assert "needs firmware" in refusal("calibrate", "--board", "127.0.0.1:1", "--cpu", "cortex-m4")
    assert "found no x86-64 binary" in refusal("calibrate", tmp_path)
