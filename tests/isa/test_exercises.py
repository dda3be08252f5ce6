"""The blocks that are made up for rare instruction forms."""

from itertools import islice
from random import Random

import iced_x86 as iced
import pytest

from cyclecast.corpus import made_up as generate
from cyclecast.isa.blocks import decode_blocks
from cyclecast.isa.x86.cpus import extensions
from cyclecast.isa.x86.generate import exercises


def forms(bodies, isa):
    return {record.form for record in decode_blocks([b"".join(body) for body in bodies], isa).instructions}


@pytest.fixture(scope="module")
def bodies():
    return list(exercises(extensions("znver5"), Random(0)))


def test_x86_exercises_reach_the_odd_corners(bodies):
    assert forms(bodies, "x86-64") >= {
        "fdiv m32",
        "paddq mm, mm",
        "stosw other, r16",
        "vgatherqpd ymm, m64, ymm",
        "vpscatterdd m32, zmm",
        "vsqrtpd zmm, m64",
    }


def test_x87_exercises_leave_the_stack_as_they_found_it(bodies):
    for body in bodies:
        steps = [each.fpu_stack_increment_info().increment for each in iced.Decoder(64, b"".join(body))]
        assert sum(steps) == 0, b"".join(body).hex()


def test_a_corpus_with_room_for_one_block_of_each_form_gets_them_all():
    made = list(islice(generate.exercises("thumb", "cortex-m0", Random(0)), 2000))
    everything = forms(made, "thumb")
    assert forms(made[: len(everything)], "thumb") == everything
