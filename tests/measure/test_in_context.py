import shutil

import numpy as np
import pytest
from toolchain import build, build_arm

from cyclecast.analysis.paths import KIND, LOAD_MISS, MISPREDICTED, STEP
from cyclecast.isa.blocks import decode_blocks
from cyclecast.labels.table import read_table, write_table
from cyclecast.labels.traces import read_traces, trace_table
from cyclecast.measure.simulation.simulate import Simulator


@pytest.fixture
def traced(command, tmp_path):
    def trace(program, *options):
        command("trace", program, "-o", tmp_path / "trace.parquet", *options)
        return read_traces(read_table(tmp_path / "trace.parquet"))

    return trace


def hottest(traces):
    """The labels of the block that most labelled steps run."""
    is_labelled = ~np.isnan(traces.cycles)
    return traces.cycles[
        is_labelled & (traces.paths.block == np.bincount(traces.paths.block[is_labelled]).argmax())
    ]


def with_event(traces, kind):
    cycles = traces.cycles[traces.paths.events[traces.paths.events[:, KIND] == kind, STEP]]
    return cycles[~np.isnan(cycles)]


def test_sampling_gives_a_known_chain_its_latency(traced):
    traces = traced(build("traced.c", "-O2", "-g", "-static"), "--args", "multiply 2000000", "--runs", "2")
    assert (traces.source, traces.method) == ("measured", "sampled")
    assert np.unique(hottest(traces)) == pytest.approx([6], rel=0.3)  # two multiplies of 3 cycles


def test_the_probe_labels_single_executions(traced):
    traces = traced(build("traced.c", "-O2", "-g", "-static"), "--probe", "--args", "multiply 1000")
    assert (traces.source, traces.method) == ("measured", "probed")
    assert np.isnan(np.delete(traces.cycles, traces.paths.last_steps)).all()
    assert 4 < np.median(hottest(traces)) < 25


def test_steps_add_up_to_the_simulator_of_traces(traced):
    traces = traced(
        build_arm("traced.c", "gcc-m4", "-O2", "-g", "--specs=rdimon.specs"), "--cpu", "cortex-m4"
    )
    assert (traces.source, traces.cpu) == ("simulated", "cortex-m4")
    paths, simulator = traces.paths.take(np.array([len(traces) - 1])), Simulator("cortex-m4")
    blocks, executed = decode_blocks(paths.codes, "thumb", with_branch=True), []
    for block in paths.block.tolist():
        pieces = blocks.pieces(block)
        executed += zip(
            (paths.addresses[block] + np.cumsum([0, *map(len, pieces)])).tolist(), pieces, strict=False
        )
    assert simulator.steps(paths).sum() == simulator.trace(executed)


@pytest.mark.parametrize("cpu", ["cortex-a53", "cortex-a72"])
def test_simulated_cores_pay_for_misses_and_mispredictions(traced, cpu):
    program = build_arm("traced.c", "gcc-aarch64", "-O2", "-g", "-static")
    near, far = (traced(program, "--cpu", cpu, "--args", f"{job} 200000") for job in ("near", "far"))
    assert np.median(with_event(far, LOAD_MISS)) - np.median(hottest(near)) > 12
    coin = traced(program, "--cpu", cpu, "--args", "random 50000")
    assert np.median(with_event(coin, MISPREDICTED)) > 7


@pytest.mark.parametrize("name", ["trace.csv", "trace.parquet"])
def test_a_trace_table_keeps_everything(traced, tmp_path, name):
    traces = traced(build_arm("traced.c", "gcc-aarch64", "-O2", "-g", "-static"), "--cpu", "cortex-a72")
    write_table(trace_table(traces), tmp_path / name)
    again = read_traces(read_table(tmp_path / name))
    assert (again.paths.codes, again.machine) == (traces.paths.codes, traces.machine)
    for field in ("addresses", "block", "starts", "events"):
        assert np.array_equal(getattr(again.paths, field), getattr(traces.paths, field))
    assert np.array_equal(again.cycles, traces.cycles, equal_nan=True)


def test_builds_of_a_program_share_a_split_and_other_files_are_left_out(traced, tmp_path):
    folder = tmp_path / "programs"
    folder.mkdir()
    for name in ("one.O0", "one.O2"):
        shutil.copy(build_arm("traced.c", "gcc-m4", "-O2", "-g", "--specs=rdimon.specs"), folder / name)
    (folder / "notes.txt").write_text("no program")
    traces = traced(folder, "--cpu", "cortex-m4")
    assert (set(traces.programs), set(traces.builds), len(set(traces.splits))) == ({"one"}, {"O0", "O2"}, 1)


def test_refusals(refusal, tmp_path):
    arm, output = build_arm("traced.c", "gcc-aarch64", "-O2", "-g", "-static"), ("-o", tmp_path / "t.csv")
    assert "give --cpu" in refusal("trace", arm, *output)
    assert "is not thumb code" in refusal("trace", arm, "--cpu", "cortex-m4", *output)
    assert "status 3" in refusal("trace", arm, "--cpu", "cortex-a53", "--args", "fail", *output)
    assert "--stamped needs --cpu" in refusal("trace", arm, "--stamped", tmp_path / "export.csv", *output)
