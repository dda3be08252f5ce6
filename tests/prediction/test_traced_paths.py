"""Each kind of event costs what the toy table says, as a textbook core would pay it."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from assembling import assemble
from lawful_traces import lawful_traces
from toolchain import build
from toy_core import MEMORY, TABLE, toy_model

import cyclecast
from cyclecast.analysis.paths import EVENT_NAMES, BlockPaths
from cyclecast.cli.main import main
from cyclecast.core.folder import open_model
from cyclecast.labels.table import write_table
from cyclecast.labels.traces import trace_table
from cyclecast.prediction.context import context_predictor
from cyclecast.tracing.machine import SAME_SET

CHASE, GATHER = "mov rax, [rax]", "mov rbx, [rax]; add rax, rcx"
THROUGH_MEMORY = "mov [rdi], rax; mov rax, [rsi]"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return toy_model(tmp_path_factory.mktemp("toy"))


def priced(model, codes, events=(), is_traced=True):
    """`events` are (instruction, name, amount), and befall every step."""
    paths = BlockPaths.of([[(0x1000, code) for code in codes]])
    rows = [(step, at, EVENT_NAMES.index(name), n) for step in range(len(codes)) for at, name, n in events]
    paths = replace(paths, events=np.array(rows, np.int64).reshape(-1, 4), is_traced=is_traced)
    return context_predictor(model)(paths, np.arange(len(codes)))


def iteration(model, body, *events, **options):
    code = assemble(f"1: {body}; jnz 1b")
    return priced(model, [code] * 600, events, **options).value[300:-50].mean()


@pytest.mark.parametrize(
    ("body", "events", "cycles"),
    [
        (CHASE, [], 4),
        (CHASE, [(0, "load-miss", 1)], 4 + 10),
        (CHASE, [(0, "load-miss", 2)], 4 + 200),
        (CHASE, [(0, "load-miss", 4)], 4 + 200),  # from a machine with more levels
        (CHASE, [(0, "page-miss", 2), (0, "load-miss", 2)], 4 + 200 + 50),
        (CHASE, [(0, "split", 1)], 4 + 7),
        (CHASE, [(0, "load-miss", 1), (0, "load-miss", 1)], 4 + 10),  # two lines come side by side
        (GATHER, [(0, "load-miss", 2)], 20),  # misses that overlap
        (GATHER, [(0, "stream-load", 2)], 8),
        (GATHER, [(0, "strided-load", SAME_SET + 1)], 7),
        (f"{GATHER}; mov [rdi], rbx", [(0, "stream-load", 2), (2, "stream-store", 2)], 8 + 8),
        ("mov rbx, [rax + 8]; mov rax, [rax]", [(0, "load-miss", 2)], 4 + 200),  # its line is on the way
        ("mov rbx, [rax + 64]; mov rax, [rax]", [(0, "load-miss", 2)], 20),
        (CHASE, [(0, "page-miss", 2), (0, "stream-load", 2)], 8),
        ("mov [rax], rbx; add rax, rcx", [(0, "store-miss", 2)], 30.5),
        (GATHER, [(0, "fetch-miss", 1)], 12 + 1),
        (THROUGH_MEMORY, [(1, "forwarded", 1)], 6),
        (THROUGH_MEMORY, [(1, "stalled", 1)], 18),
        ("mov [rdi], rax; mov rax, [rdi]", [(1, "forwarded", 1)], 1),  # renamed
    ],
)
def test_what_an_event_costs(model, body, events, cycles):
    assert iteration(model, body, *events) == pytest.approx(cycles, rel=0.05)


def test_a_misprediction_costs_its_figure_after_the_branch_is_resolved(model):
    wrong, slowly = (0, "mispredicted", 1), "imul rax, rax; imul rax, rax; add rax, rbx"
    assert iteration(model, "add rax, rbx", wrong) == pytest.approx(15 + 1, abs=0.5)
    assert iteration(model, slowly, wrong) == pytest.approx(15 + 7, abs=0.5)
    assert iteration(model, "add rax, rbx", (0, "mispredicted", 2)) == pytest.approx(25 + 1, abs=0.5)


def test_a_wrong_path_starts_the_misses_that_do_not_depend_on_the_branch(model):
    def lookup(detour):
        """Every other branch on a missing load skips the detour, and each is mispredicted."""
        codes = [
            assemble(text) for text in ("mov rbx, [rax]; add rbx, rbx; jnz 1f; 1:", detour, "add rax, rcx")
        ]
        blocks = [0, 1, 2, 0, 2] * 200
        paths = BlockPaths.of([[(0x1000 + sum(map(len, codes[:block])), codes[block]) for block in blocks]])
        kinds = [EVENT_NAMES.index(name) for name in ("load-miss", "mispredicted")]
        events = [
            row
            for step in np.flatnonzero(np.array(blocks) == 0)
            for row in ((step, 0, kinds[0], 2), (step + 1, 0, kinds[1], 1))
        ]
        return (
            context_predictor(model)(replace(paths, events=np.array(events)), np.arange(1000)).value.sum()
            / 400
        )

    assert lookup("add rax, rdx") == pytest.approx(4 + 200 + 15, rel=0.03)  # as in a binary search
    assert 4 + 15 < lookup("add rsi, rdx") < 30  # as in a hash table


def test_the_trace_overrules_what_the_code_implies(model):
    body = "mov [rdi], rax; mov rax, [rdi + 4]"  # which cannot be forwarded, unless the trace saw no overlap
    assert iteration(model, body, is_traced=False) == pytest.approx(18, rel=0.05)
    assert iteration(model, body) < 2


def test_events_that_name_no_store_are_harmless(model):
    for events in (
        [(0, "forwarded", 1)],
        [(0, "forwarded", 4000)],
        [(0, "stalled", 0)],
        [(9, "load-miss", 2)],
    ):
        assert iteration(model, CHASE, *events) == pytest.approx(4, rel=0.05)


def test_a_string_instruction_pays_its_row_once_and_then_for_each_byte(model):
    cycles = priced(model, [assemble("rep stosb")] * 801).value
    assert cycles[0] >= 30 and cycles[1:].sum() == pytest.approx(800 / 8)


def test_a_cpuid_costs_what_its_row_says(model, tmp_path):
    source = tmp_path / "asks.c"
    source.write_text(
        'int main(void) { for (int i = 0; i < 20000; i++) { int a = 0; __asm__ volatile("cpuid" : "+a"(a) '
        ': : "rbx", "rcx", "rdx"); } return 0; }'
    )
    (loop, *_) = cyclecast.profile([build(source, "-O1", "-static")], model=model.folder).loops
    assert loop.cycles == pytest.approx(TABLE.rows["cpuid"].busy, rel=0.05)


def test_a_profile_takes_its_caches_and_their_costs_from_the_table(tmp_path):
    def chase(name, memory):
        folder = toy_model(tmp_path / name, memory=MEMORY | memory).folder
        result = cyclecast.profile([build("traced.c", "-O2", "-g", "-static"), "far", "200000"], model=folder)
        assert result.borrowed_from is None
        assert all(
            block.low < block.cycles < block.high for block in result.blocks if (block.cycles or 0) > 1
        )
        return next(function for function in result.functions if function.name == "chase")

    usual, roomy = chase("usual", {}), chase("roomy", {"cache 1 KiB": 1024})
    assert (usual.cycles / 200000, usual.stall_cycles / 200000) == pytest.approx((4 + 10, 10), rel=0.1)
    assert roomy.cycles / 200000 == pytest.approx(4, rel=0.1)


def test_only_a_stride_of_whole_pages_clashes(model, tmp_path):
    source = tmp_path / "column.c"
    source.write_text(
        "volatile char rows[100][ROW]; int main(void) { for (int n = 0; n < 2000; n++) "
        "for (int row = 0; row < 100; row++) rows[row][0]; return 0; }"
    )

    def load(size):
        result = cyclecast.profile([build(source, "-O1", "-static", f"-DROW={size}")], model=model.folder)
        return next(function.cycles for function in result.functions if function.name == "main") / 200000

    assert load(4096) == pytest.approx(MEMORY["clashing transfer past cache 1"], rel=0.1) and load(4160) < 2


def test_static_contexts_go_through_the_pipeline(model):
    def last(register, size):
        code = assemble(f"{'imul rax, rax;' * 6} jnz 1f; 1: {f'imul {register}, {register};' * 4} ret")
        return cyclecast.predict(code, model=model.folder, context=size).blocks[-1].cycles

    assert last("rbx", 1) < 1 < 12 <= last("rbx", 0)
    assert last("rax", 1) == pytest.approx(12, abs=1)


def test_a_table_is_evaluated_on_traces(model, command, tmp_path):
    traces, chain = lawful_traces(programs=3), assemble("imul rax, rax; imul rax, rax; jnz 1f; 1:")
    paths = replace(traces.paths, codes=[chain] * len(traces.paths.codes))
    write_table(
        trace_table(replace(traces, paths=paths, cycles=traces.cycles * 0 + 6)), tmp_path / "t.parquet"
    )
    (result,) = json.loads(command("evaluate", tmp_path / "t.parquet", "--model", model.folder, "--json"))[
        "results"
    ]
    assert result["mape"] < 0.01


def test_a_folders_own_network_comes_before_its_table(command, tmp_path):
    folder = toy_model(tmp_path / "toy").folder
    write_table(trace_table(lawful_traces(programs=4)), tmp_path / "traces.parquet")
    command("train", tmp_path / "traces.parquet", "--epochs", "1", "-o", folder)
    both = json.loads(command("evaluate", tmp_path / "traces.parquet", "--model", folder, "--json"))
    assert "path" in json.dumps(both["results"][0]) and "pipeline" not in json.dumps(both["results"][0])


def test_fine_tuning_a_table_on_traces_trains_a_network_and_sets_the_two_side_by_side(
    model, tmp_path, refusal, capsys
):
    write_table(trace_table(lawful_traces(programs=4)), tmp_path / "traces.parquet")
    words = (
        "finetune",
        tmp_path / "traces.parquet",
        "--base",
        model.folder,
        "--epochs",
        1,
        "-o",
        tmp_path / "new",
    )
    assert "no network in context for --adapters" in refusal(*words, "--adapters")
    assert main(list(map(str, words))) == 0
    assert re.search(r"it is [\d.]+% off, and the toy table [\d.]+%", capsys.readouterr().err)
    card = open_model(tmp_path / "new").card
    assert card.network("cycles", "context").architecture == "path" and card.core == model.card.core
