import re
import subprocess
import time

import pytest

from cyclecast.corpus.compiling import BUNDLED, Build, Toolchain, find_compilers
from cyclecast.corpus.kernel_loops import loops_of
from cyclecast.corpus.kernels import EVERYDAY, kernel_program
from cyclecast.corpus.programs import read_image
from cyclecast.errors import CyclecastError
from cyclecast.measure.host.calls import TIMER, kernel_names, time_calls
from cyclecast.training.calibration.calls import label_calls, label_sources

KNOWN = r"""
#include <stdint.h>
#include <stdio.h>
#define CHAIN(name, count) uint64_t name(void) { \
    uint64_t x = 3; __asm__ volatile(".rept " #count "; imul %0, %0; .endr" : "+r"(x)); return x; }
CHAIN(first, 400)
CHAIN(last, 800)
uint64_t crashes(void) { return *(volatile uint64_t *)8; }
uint64_t hangs(void) { for (;;) __asm__ volatile(""); }
struct kernel { const char *name; uint64_t (*run)(void); } kernels[] = {
    {"first", first}, {"crashes", crashes}, {"hangs", hangs}, {"last", last}, {0}};
"""


def test_chains_take_their_known_cycles_and_a_bad_kernel_loses_only_itself(tmp_path):
    (tmp_path / "known.c").write_text(KNOWN)
    cycles = time_calls(Toolchain(tmp_path, TIMER).compile(tmp_path / "known.c", Build("gcc")))
    assert cycles == pytest.approx({"first": 1200, "last": 2400}, rel=0.15)


def test_the_bundled_compiler_builds_the_everyday_kernels(tmp_path):
    program = Toolchain(tmp_path, TIMER).compile(EVERYDAY, Build(BUNDLED, "-Os", is_pie=False))
    assert sorted(kernel_names(program)) == sorted(re.findall(r"^KERNEL (\w+)", EVERYDAY.read_text(), re.M))
    assert set(kernel_names(program)) <= {symbol.name for symbol in read_image(program).symbols}
    assert b"ziglang/lib" not in program.read_bytes()
    assert find_compilers()[0] == BUNDLED and "gcc" in find_compilers()


def test_the_seed_fixes_the_kernels():
    assert kernel_program(1, 30) == kernel_program(1, 30) != kernel_program(2, 30)


def test_generated_kernels_stay_inside_their_arrays(tmp_path):
    (tmp_path / "kernels.c").write_text(kernel_program(3, 150))
    options = ["-w", "-fsanitize=address,pointer-overflow,integer-divide-by-zero", "-fno-sanitize-recover"]
    (tmp_path / "main.c").write_text(
        "extern struct { char *name; long (*run)(void); } kernels[]; void prepare(void);"
        "int main() { prepare(); for (int k = 0; kernels[k].name; k++) kernels[k].run(); }"
    )
    subprocess.run(["gcc", *options, "kernels.c", "main.c", "-lm"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True, env={"ASAN_OPTIONS": "detect_leaks=0"})


def test_labelled_programs_give_their_own_loops():
    programs = label_calls(600, 1, compilers=["gcc"], most_programs=2, kernels_a_program=12)
    assert len(programs) == 2 and all(program.cycles for program in programs)
    loops, by_name = loops_of(programs), {program.name: program for program in programs}
    assert len(loops) > 3
    for code, name, function in zip(loops.blocks(), *map(loops.column, ("program", "function")), strict=True):
        assert code in by_name[name].binary and re.match(r"k\d+", function)


def test_no_time_gives_no_programs():
    started = time.monotonic()
    assert label_calls(0) == [] and time.monotonic() - started < 60


def test_a_compile_error_is_one_line(tmp_path):
    (tmp_path / "bad.c").write_text("int kernels[] = {missing};")
    with pytest.raises(CyclecastError, match=r"^gcc could not build bad\.c: .*missing[^\n]*$"):
        label_sources([tmp_path / "bad.c"], [Build("gcc")])


def test_a_whole_program_is_told_what_a_file_of_kernels_needs(tmp_path):
    (tmp_path / "whole.c").write_text("int main(void) { return 0; }")
    with pytest.raises(CyclecastError, match=r"whole\.c: a file of kernels needs a table"):
        label_sources([tmp_path / "whole.c"], [Build("gcc")])
