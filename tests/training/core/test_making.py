"""A fit, on labels that the pipeline itself made from a known table."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from assembling import encodings
from toy_core import TABLE

import cyclecast
from cyclecast.core.correction import LIMIT, floor, pipeline_cycles
from cyclecast.core.folder import save_model
from cyclecast.core.machine import Machine
from cyclecast.core.stored import read_table
from cyclecast.core.table import Row, parse_ports
from cyclecast.labels.table import Table
from cyclecast.training.core.learning import learn_correction
from cyclecast.training.core.lessons import lessons
from cyclecast.training.core.making import About, finish_core
from cyclecast.training.core.search import Search

TRUE = replace(TABLE, rows=TABLE.rows | {"dec r64": Row(1, parse_ports("p0123"), latency=1)})
IMUL = "imul r64, r64"


@pytest.fixture(scope="module")
def examples():
    random, registers = Random(0), ["rax", "rbx", "rdx", "r8", "r9"]
    shapes = ["add {}, {}", "imul {}, {}", "mov {}, [rsi]", "mov [rdi], {}", "mov [rdi+64], {}"]
    texts = [random.choice(shapes).format(*random.sample(registers, 2)) for _ in range(200)]
    pieces = encodings(";".join(texts), "-triple=x86_64", "-x86-asm-syntax=intel")
    codes = [b"".join(random.choices(pieces, k=random.randint(2, 12))).hex() for _ in range(400)]
    columns = {"hex": codes, "cycles": [1.0] * 400, "program": [f"p{n % 16}" for n in range(400)]}
    (made,) = lessons("x86-64", tables=[Table(columns | {"definition": ["loop"] * 400})], excluded={"p0"})
    machine = Machine(TRUE, "x86-64")
    return made._replace(labels=pipeline_cycles(machine.totals(made.executions), machine, False))


def test_an_excluded_program_is_left_out(examples):
    assert len(set(examples.groups)) == 15
    assert "p0" not in examples.groups


def test_the_search_finds_a_wrong_latency_and_a_wrong_figure_and_leaves_the_ports(examples):
    wrong = replace(
        TRUE,
        core=TRUE.core._replace(store_to_new_line=2),
        rows=TRUE.rows | {IMUL: TRUE.rows[IMUL]._replace(latency=4)},
    )
    search = Search(wrong, [examples])
    (before,) = search.errors()
    search.fit_rows(np.inf)
    search.fit_core(np.inf)
    search.fit_rows(np.inf)
    assert search.errors()[0] < 0.01 < before
    assert search.table.rows[IMUL] == TRUE.rows[IMUL]._replace(source="fitted")
    assert all(
        row.ports == TRUE.rows[name].ports for name, row in search.table.rows.items() if name in TRUE.rows
    )


@pytest.mark.parametrize("factor", [1.15, 3, 0.3])
def test_the_correction_learns_a_bias_but_keeps_its_limit_and_the_floor(examples, factor):
    totals, cycles = Machine(TRUE, "x86-64").totals(examples.executions), examples.labels
    corrected, _ = learn_correction(totals, cycles, factor * cycles, np.ones(len(cycles)), 300)(
        totals, cycles
    )
    allowed = np.maximum(np.clip(factor, 1 / LIMIT, LIMIT) * cycles, floor(totals, cycles))
    assert np.median(np.abs(corrected / allowed - 1)) < 0.02
    assert (corrected >= floor(totals, cycles)).all()
    assert (corrected <= LIMIT * cycles * 1.0001).all()


def test_a_finished_model_is_saved_whole_and_judged_on_other_programs(examples, tmp_path):
    noise = np.exp(np.random.default_rng(0).normal(0.1, 0.03, len(examples.labels)))
    noisy = examples._replace(labels=examples.labels * noise)
    model = save_model(tmp_path, *finish_core(TRUE, [noisy], None, About("toy", None, ["made up"]), 300))
    assert dict(read_table(model).rows) == TRUE.rows
    held_out = model.card.core.judged["loop"].held_out
    assert held_out.blocks + model.card.core.training.blocks == len(noisy.labels)
    assert 0.01 < held_out.error < 0.06
    blocks = cyclecast.predict_blocks(
        list(map(bytes.fromhex, noisy.names)), model=tmp_path, definition="loop"
    )
    inside = [block.low <= label <= block.high for block, label in zip(blocks, noisy.labels, strict=True)]
    assert np.mean(inside) > 0.7
