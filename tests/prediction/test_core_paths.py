"""Loops, nests and calls through the pipeline, by the public API."""

import pytest
from assembling import assemble
from toy_core import TABLE, toy_model

import cyclecast
from cyclecast.core.table import Row, parse_ports

_ALU, _BRANCH = Row(1, parse_ports("p0123"), latency=1), Row(1, parse_ports("p3"), latency=1)
ROWS = TABLE.rows | {
    **dict.fromkeys(("dec r32", "mov r32, imm", "add r64, imm", "xor r64, r64", "test r64, r64"), _ALU),
    **dict.fromkeys(("call other", "ret"), _BRANCH),
    "div r64": Row(4, parse_ports("p0"), busy=10, latency=15),
}


@pytest.fixture(scope="module")
def predict(tmp_path_factory):
    folder = toy_model(tmp_path_factory.mktemp("toy"), rows=ROWS).folder

    def run(text, **options):
        lines = text.replace(";", "\n")
        return cyclecast.predict_text(f".intel_syntax noprefix\n{lines}\n", model=folder, **options)

    return run


def function(result, name="f"):
    return next(each for each in result.functions if each.name == name)


def counted(count, body, label=1, register="ecx"):
    return f"mov {register}, {count}; {label}: {body}; dec {register}; jne {label}b"


def test_a_dependency_carries_through_a_call(predict):
    result = predict(
        f"f: {counted(1000, 'call g')}; ret; .globl g; g: imul rax, rax; imul rax, rax; imul rax, rax; ret"
    )
    (loop,) = result.loops
    assert loop.cycles == pytest.approx(9, rel=0.02)
    assert function(result).cycles == pytest.approx(9000, rel=0.02)
    assert loop.own_cycles < loop.cycles


def test_short_inner_loops_overlap(predict):
    inner = counted(4, "imul rax, rbx", 2, "edx")
    result = predict(f"f: {counted(200, f'xor eax, eax; {inner}')}; ret")
    assert min(loop.cycles for loop in result.loops) == pytest.approx(3, rel=0.02)
    assert function(result).cycles < 200 * 4 * 3 / 2


def test_leaving_a_long_loop_costs_a_misprediction(predict):
    def after_loop(count):
        return function(predict(f"f: {counted(count, 'add rax, rbx')}; imul rdx, rdx; ret")).cycles - count

    assert 0 <= after_loop(1000) - after_loop(20) - TABLE.core.misprediction < 6  # the multiply waits too


def test_counts_multiply_without_being_run(predict):
    nest = counted(10**6, counted(10**6, "imul rax, rax", 2, "edx"))
    assert function(predict(f"f: {nest}; ret")).cycles == pytest.approx(3e12, rel=0.01)


def test_a_long_callee_is_added_once_for_each_call(predict):
    result = predict(f"f: {counted(50, 'call g')}; ret; .globl g; g: .rept 700; imul rax, rax; .endr; ret")
    caller, callee = function(result), function(result, "g")
    assert callee.cycles == pytest.approx(2100, rel=0.02)
    assert caller.cycles == pytest.approx(50 * callee.cycles, rel=0.02)
    assert caller.high - caller.low == pytest.approx(50 * (callee.high - callee.low), rel=0.05)


def test_every_loop_and_function_has_an_interval_and_lies_within_its_range(predict):
    result = predict(f"f: {counted(64, 'test rdi, rdi; jne 3f; imul rax, rax; 3: add rax, rbx')}; ret")
    for cost in (*result.loops, *result.functions):
        assert not cost.derived
        assert cost.low < cost.cycles < cost.high
        assert cost.shortest <= cost.cycles <= cost.longest


def test_a_loop_with_no_count_has_a_figure_but_its_function_has_none(predict):
    text = "f: 1: mov rdi, [rdi]; test rdi, rdi; jne 1b; ret"
    result = predict(text)
    assert (result.loops[0].cycles, function(result).cycles, function(result).high) == (4, None, None)
    assert function(predict(text, loop_bound=500)).cycles == pytest.approx(2000, rel=0.02)


def spread(loop):
    return loop.high / loop.low


def test_the_interval_widens_for_what_the_code_does_not_fix(predict):
    def loop(body):
        return predict(f"1: {body}; dec ecx; jne 1b").loops[0]

    plain = loop("imul rax, rax")
    assert spread(loop("xor edx, edx; div rbx")) > 1.2 * spread(plain)
    assert spread(loop("vmovups ymm0, [rsi]; vmovups [rdi], ymm0; add rsi, 32; add rdi, 32")) > spread(plain)
    guessed = loop("pdep rax, rax, rbx")
    assert guessed.unseen == ("pdep r64, r64, r64",)
    assert spread(guessed) == pytest.approx(4, rel=0.01)


def test_a_string_instruction_costs_its_count_or_says_what_a_byte_costs(predict):
    known = function(predict("f: mov ecx, 65536; rep stosb; ret"))
    assert known.cycles == pytest.approx(65536 * TABLE.core.cycles_per_string_byte, rel=0.02)
    assert not known.notes
    assert "0.12 cycles for each byte" in function(predict("f: rep stosb; ret")).notes[0]


def test_a_row_with_no_branch_gets_a_counter_that_it_does_not_use(tmp_path):
    folder = toy_model(tmp_path, rows=ROWS | {"dec r64": _ALU}).folder
    codes = [assemble(f"imul {register}, {register}") for register in ("rax", "r15")]
    blocks = cyclecast.predict_blocks(codes, model=folder, definition="loop")
    assert [(block.instructions, block.cycles) for block in blocks] == [(1, 3), (1, 3)]
