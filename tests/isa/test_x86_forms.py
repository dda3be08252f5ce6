"""The rows that serve x86-64 forms, and the exercises that time them."""

from itertools import chain

import iced_x86 as iced
import pytest

from cyclecast.core.machine import Found, Machine
from cyclecast.core.table import Core, CoreTable, Row
from cyclecast.isa.blocks import decode_blocks
from cyclecast.isa.exercise import THROUGHPUT
from cyclecast.isa.x86.cpus import extensions
from cyclecast.isa.x86.forms import built_from, row_name
from cyclecast.isa.x86.generate import chains, independent
from cyclecast.isa.x86.variants import variants

ROWS = ("nop", "jne other", "setne r8", "cmovne r32, r32")


def names(code):
    blocks = decode_blocks([code], "x86-64", with_branch=True)
    return [row_name(blocks.instructions[index]) for index in blocks.instruction]


def served_by(text):
    machine = Machine(CoreTable(Core(), {}, {}, dict.fromkeys(ROWS, Row())), "x86-64")
    return machine.find(names(bytes.fromhex(text))[0])


@pytest.mark.parametrize("text", ["f30f1efa", "0f0b", "cc", "f4", "0f19c0"])
def test_marks_and_traps_cost_a_nop(text):
    assert served_by(text) == Found("nop", False)


@pytest.mark.parametrize("condition", "0123456789abcdef")
def test_every_condition_finds_a_row(condition):
    texts = (f"7{condition}00", f"0f9{condition}c0", f"0f4{condition}c1", f"0f4{condition}06")
    assert [served_by(text) for text in texts] == [Found(name, False) for name in (*ROWS[1:], ROWS[-1])]


def test_the_rows_that_others_fall_back_on_are_not_built_from_themselves():
    assert not [name for name in ROWS if name in built_from(name)]


def test_each_exercise_holds_its_form_as_often_as_it_says():
    for name, variant in list(variants(extensions("znver5")).items())[::23]:
        for exercise in chain(independent(variant), chains(variant, True)):
            assert names(exercise.code).count(name) >= exercise.copies, (name, exercise.kind)


def test_a_loop_of_copies_keeps_its_branch_inside_a_32_byte_window():
    for name, variant in list(variants(extensions("skylake")).items())[::7]:
        for exercise in independent(variant):
            assert exercise.kind != THROUGHPUT or len(exercise.code) % 32 + 9 < 32, name


def test_a_shift_by_cl_is_not_timed_with_a_count_of_nothing():
    [exercise] = independent(variants(())["shl r64, r8"])
    first = iced.Decoder(64, exercise.code).decode()
    assert (first.op0_register, first.immediate(1)) == (iced.Register.ECX, 3)
