from dataclasses import replace

import numpy as np
import pytest
from assembling import assemble

from cyclecast.analysis.paths import LOAD_MISS, BlockPaths
from cyclecast.core.folder import open_model
from cyclecast.core.lookup import find_model
from cyclecast.labels.pairs import judged_pairs
from cyclecast.labels.table import write_table
from cyclecast.labels.traces import Traces, trace_table
from cyclecast.prediction.context import context_predictor
from cyclecast.training.judging import pricer

MULTIPLY, DIVIDE, LOAD, USE = (
    assemble(text) for text in ("imul rbx, rbx", "divsd xmm0, xmm1", "mov rax, [rdi]", "add rdi, rax")
)
MISS = 20


def toy_traces(paths=60):
    """An in-order core, on which USE waits for the load before it: 3 cycles, and MISS more after a miss."""
    random = np.random.default_rng(0)
    block = random.integers(0, 3, (paths, 40))
    is_miss = (block == 1) & (random.random(block.shape) < 0.3)
    clock, loaded, cycles = np.zeros(paths), np.zeros(paths), np.zeros(block.shape)
    for step in range(block.shape[1]):
        start = np.where(block[:, step] == 2, np.maximum(clock, loaded), clock)
        loaded = np.where(block[:, step] == 1, start + 4 + MISS * is_miss[:, step], loaded)
        cycles[:, step], clock = start + 1 - clock, start + 1
    events = np.array([(step, 0, LOAD_MISS, 1) for step in np.flatnonzero(is_miss)])
    steps = BlockPaths(
        [assemble("nop"), LOAD, USE], np.array([16, 32, 48]), block.ravel(), np.arange(paths + 1) * 40, events
    )
    names, blank = np.array([f"program{path // 3}" for path in range(paths)]), np.full(paths, "")
    return Traces(steps, cycles.ravel(), names, blank, blank, "x86-64", "toy", "simulated", "simulated")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paths")
    write_table(trace_table(toy_traces()), folder / "traces.parquet")
    return folder


def trained(command, folder, name, *options):
    command(
        "train",
        folder / "traces.parquet",
        "--preset",
        "in-order",
        "--epochs",
        "25",
        "-o",
        folder / name,
        *options,
    )
    return open_model(folder / name)


def test_it_learns_what_only_the_context_tells(command, folder):
    errors = [
        trained(command, folder, name, *options).card.networks[0].held_out.error
        for name, options in (("whole", ()), ("bare", ("--context", "0")))
    ]
    assert errors[0] < 0.06 and errors[0] < 0.3 * errors[1]


def test_rehearsal_teaches_instructions_that_the_traces_lack(command, refusal, folder):
    table = folder / "blocks.csv"
    table.write_text("hex,cycles\n" + f"{MULTIPLY.hex()},3\n{DIVIDE.hex()},13\n" * 600)
    predictor = context_predictor(
        trained(command, folder, "rehearsed", "--rehearse", table, "--epochs", "12")
    )
    costs = predictor(BlockPaths.of([[(0, MULTIPLY)] * 9, [(0, DIVIDE)] * 9]), np.array([7, 16]))
    assert costs.value == pytest.approx([3, 13], rel=0.25) and not costs.unseen
    table.write_text(f"hex,cycles,cpu\n{MULTIPLY.hex()},3,other\n")
    assert "unlike that of the traces" in refusal(
        "train", folder / "traces.parquet", "--rehearse", table, "-o", folder / "no"
    )


def test_the_bundled_network_can_be_fine_tuned(command, folder):
    command(
        "finetune", folder / "traces.parquet", "--base", "znver5", "--epochs", "1", "-o", folder / "tuned"
    )
    (network,) = open_model(folder / "tuned").card.networks
    assert (network.architecture, network.training.base, network.config["machine"]) == (
        "path",
        "znver5",
        None,
    )


def test_a_sampled_label_is_judged_against_a_mean():
    traces, model = replace(toy_traces(3), method="sampled"), find_model("znver5")
    pairs, paths = judged_pairs(traces), traces.paths
    each = context_predictor(model)(paths, np.arange(len(paths.block))).value
    means = [each[paths.block == paths.block[row]].mean() for row in pairs.rows]
    assert len(pairs) == 3 and pricer(model, pairs)(pairs).value == pytest.approx(means, rel=0.35)
