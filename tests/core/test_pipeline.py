"""The pipeline, on a core whose figures can be worked out by hand."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from assembling import assemble
from toy_core import TABLE

from cyclecast.analysis.executions import execute
from cyclecast.analysis.unfolding import repeated
from cyclecast.compiled import Scan
from cyclecast.core import pipeline
from cyclecast.core.machine import Machine
from cyclecast.core.pipeline import TOTAL
from cyclecast.core.table import Row, parse_ports
from cyclecast.isa.blocks import decode_blocks

ROWS = {
    "popcnt r64, r64": Row(1, parse_ports("p1"), latency=3, inputs=(("destination", 3),)),
    "divsd xmm, xmm": Row(1, parse_ports("p0"), busy=4, latency=13),
    "mov r64, r64": Row(),
    "nop": Row(),
}


def totals(texts, **figures):
    table = replace(TABLE, core=TABLE.core._replace(**figures), rows=TABLE.rows | ROWS)
    codes = [assemble(f"1: {text}; jne 1b") for text in texts]
    blocks = decode_blocks(codes, "x86-64", with_branch=True)
    return Machine(table, "x86-64").totals(execute(repeated(blocks, np.arange(len(codes)), as_loops=True)))


def cycles(text, **figures):
    return totals([text], **figures)[0, TOTAL.cycles]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("imul rax, rax; imul rax, rax", 6, id="a chain"),
        pytest.param("; ".join(f"mov r{n}, rax; imul r{n}, rbx" for n in range(8, 13)), 5, id="one port"),
        pytest.param("imul rax, rax; xor eax, eax", 1, id="a zero idiom"),
        pytest.param("imul rax, rax; mov rbx, rax; mov rax, rbx", 3, id="eliminated moves"),
        pytest.param("popcnt rax, rbx", 3, id="a false dependency"),
        pytest.param("mov rax, [rax]", 4, id="a pointer chase"),
        pytest.param("; ".join(f"mov rax, [rsi+{8 * n}]" for n in range(6)), 3, id="two loads a cycle"),
        pytest.param("nop; " * 22 + "nop", 4, id="the width"),
        pytest.param(
            "; ".join(f"divsd xmm{n}, xmm9" for n in range(5)), 20, id="a unit that is not pipelined"
        ),
        pytest.param("mov rax, [rsi]; imul rax, rax; mov [rsi], rax", 4, id="renamed memory"),
        pytest.param("mov rdi, rsi; mov rax, [rsi]; imul rax, rax; mov [rdi], rax", 9, id="forwarding"),
        pytest.param("mov rax, [rsi]; imul rax, rax; mov [rsi+4], rax", 21, id="failed forwarding"),
        pytest.param("mov rax, [rsi]; imul rax, rax; mov [rdi], rax", 1, id="unrelated pointers"),
    ],
)
def test_a_loop_takes_what_its_bottleneck_does(text, expected):
    assert cycles(text) == pytest.approx(expected, rel=0.03)


def test_a_loop_across_two_lines_is_fetched_more_slowly():
    long_nops = "; ".join(["nop dword ptr [rax+rax+0x100]"] * 9)
    assert cycles(long_nops, line_crossing=0, width=16, fetch_width=16, retire_width=16) < 1.6
    assert cycles(long_nops, line_crossing=2) == pytest.approx(3, rel=0.03)


def test_a_small_window_stops_iterations_overlapping():
    text = "mov rax, [rsi]; " + "; ".join(["imul rax, rbx"] * 8)
    assert cycles(text) == pytest.approx(8, rel=0.05)
    assert cycles(text, window=10) > 15


def random_loops(count):
    random, registers = Random(0), ["rax", "rbx", "rcx", "rdx"]
    shapes = ["add {}, {}", "imul {}, {}", "mov {}, [{}]", "mov [{}+8], {}", "popcnt {}, {}", "mov {}, {}"]
    return [
        "; ".join(
            random.choice(shapes).format(*random.sample(registers, 2)) for _ in range(random.randint(1, 9))
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize("port_choice", range(4))
def test_no_loop_beats_its_ports_its_chain_or_the_width(port_choice):
    found = totals(random_loops(12), port_choice=port_choice)
    for bound in (
        found[:, TOTAL.port_bound],
        found[:, TOTAL.chain],
        found[:, TOTAL.slots] / TABLE.core.width,
    ):
        assert (found[:, TOTAL.cycles] >= 0.93 * bound).all()


def test_a_path_does_not_depend_on_those_before_it():
    texts = random_loops(6)
    assert np.array_equal(totals(texts, port_choice=3), totals(texts[::-1], port_choice=3)[::-1])


def test_compiled_and_interpreted_agree(monkeypatch):
    found = []
    for way in (pipeline.run_pipeline.interpreted, pipeline.run_pipeline.compiled):
        monkeypatch.setattr(pipeline.run_pipeline, "suited_to", lambda _, way=way: way)
        monkeypatch.setattr(Scan, "_is_compiling", Scan._is_compiling)
        found.append(totals(random_loops(6), port_choice=3, result_conflict=1))
    assert np.allclose(*found)
