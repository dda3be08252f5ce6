"""Stripped AArch64 assembly with no prologues or unwind entries, as codecs have."""

from toolchain import build, linked, stripped

from cyclecast.analysis.recover import recover_program
from cyclecast.inputs.elf import load_elf

START = ".globl _start\n_start: ret\n"
# The table follows its cases and holds distances back from itself. Nothing checks the index.
SWITCH = """
    clz w3, w3
    adr x5, 3f
    ldrh w3, [x5, w3, uxtw #1]
    sub x5, x5, w3, uxtw
    br x5
1:  add x0, x0, x1
    ret
2:  sub x0, x0, x1
    ret
3:  .hword 3b - 1b, 3b - 2b
"""


def recovered(text, folder):
    (folder / "code.s").write_text(START + text)
    binary = stripped(linked(build(folder / "code.s", "-c", compiler="aarch64-linux-gnu-gcc")))
    return recover_program(load_elf(binary.read_bytes(), "code"))


def test_a_rounding_shift_is_not_taken_for_data(tmp_path):
    program = recovered("srshr v0.8h, v0.8h, #4\n srsra v1.8h, v0.8h, #2\n ret\n", tmp_path)
    assert (len(program.functions), program.undecoded) == (2, [])


def test_a_table_that_points_back_stops_short_of_the_next_function(tmp_path):
    room = "add x0, x0, x0\n" * 2000 + "ret\n"  # so that an instruction, read as an entry, points at code
    program = recovered(room + SWITCH * 3, tmp_path)
    assert program.undecoded == []
    assert [function.blocks[0].successors for function in program.functions[2:]] == [[1, 2]] * 3
