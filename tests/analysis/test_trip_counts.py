"""Trip counts against the number of times that the compiled loops really run."""

import math
import random

import pytest
from toolchain import ARM_TARGETS, build, build_arm, run

from cyclecast.analysis.recover import recover_program
from cyclecast.inputs.elf import load_elf

SPECIAL = [
    "for (int *p = a; p != a + 96; p += 2) tick(*p);",
    "for (int i = 0; i < 40; i++) { if (a[i]) sink = 1; tick(i); }",
    # The count of these depends on data.
    "for (int i = 0; i < 40; i++) { tick(i); if (a[i] == 0) break; }",
    "for (int i = 0; i < 40; i++) { tick(i); if (a[i] == 0) i++; }",
    "for (int i = 0; i < 40; i++) { tick(i); bump(&i); }",
    "for (int i = a[0] ? 3 : 9; i < 40; i++) tick(i);",
    "for (int i = 0; i < a[0] + 20; i++) tick(i);",
]
COUNTABLE = 42


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    rng = random.Random(1)
    loops = []
    for _ in range(COUNTABLE - 2):
        kind = rng.choice(["int", "long", "unsigned", "unsigned long"])
        step = rng.choice([1, 1, 2, 3, 8])
        low = rng.randint(8, 30) - (0 if "unsigned" in kind else 40)
        high = low + step * rng.randint(20, 90)
        start, test, end, sign = rng.choice(
            [(low, test, high, "+") for test in ("<", "<=", "!=")]
            + [(high, test, low, "-") for test in (">", ">=")]
        )
        loops.append(f"for ({kind} i = {start}; i {test} {end}; i {sign}= {step}) tick(i);")
    loops += SPECIAL
    path = tmp_path_factory.mktemp("loops") / "counted.c"
    path.write_text(
        "int printf(const char *, ...);\n#define KEEP __attribute__((noinline, noipa))\n"
        "volatile int ticks, sink; int data[100];\n"
        "KEEP void tick(long i) { sink = i; ticks++; }\nKEEP void bump(int *i) { *i += sink & 1; }\n"
        + "".join(f"KEEP void loop{index}(int *a) {{ {loop} }}\n" for index, loop in enumerate(loops))
        + "int main(void) {\n"
        + "".join(f'ticks = 0; loop{index}(data); printf("%d ", ticks);\n' for index in range(len(loops)))
        + "}\n"
    )
    return path


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2", "-Os"])
def test_counts_match_a_real_run(source, compiler, level):
    binary = build(source, level, "-fno-unroll-loops", compiler=compiler)
    check_counts(binary, run(binary))


@pytest.mark.parametrize("target", ARM_TARGETS)
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_arm_counts_match_a_run_of_the_same_source(source, target, level):
    output = run(build(source, "-O0", "-fno-unroll-loops", compiler="gcc"))
    check_counts(build_arm(source, target, level, "-fno-unroll-loops", "-c"), output)


def check_counts(binary, output):
    functions = {
        each.name: each for each in recover_program(load_elf(binary.read_bytes(), "loops")).functions
    }
    counted = []
    for index, ticks in enumerate(map(int, output.split())):
        function = functions[f"loop{index}"]
        (loop,) = function.loops
        if loop.trip_count is not None:
            # A test that comes before the body runs once more than the body does.
            path = [function.blocks[node] for node in loop.path]
            test = next(
                at
                for at, block in enumerate(path)
                if block.returns or not set(block.successors) <= set(loop.blocks)
            )
            body = next(at for at, block in enumerate(path) if block.callee == "tick")
            assert loop.trip_count == ticks + (test < body), index
            counted.append(index)
    assert counted == list(range(COUNTABLE))


@pytest.mark.parametrize(("level", "counts"), [("-O0", [101, 100]), ("-O2", [100, 99])])
def test_nested_counts(level, counts):
    image = load_elf(build("flow.c", level, "-fPIE", "-pie", compiler="gcc").read_bytes(), "flow")
    assert [loop.trip_count for loop in recover_program(image, "grid").functions[0].loops] == counts


@pytest.mark.parametrize("target", ARM_TARGETS)
def test_arm_counts_through_large_constants_and_moving_pointers(target, tmp_path):
    (tmp_path / "far.c").write_text(
        "volatile int sink; int table[3000];\n"
        "void large(void) { for (int i = 0; i < 1234567; i++) sink = i; }\n"
        "void global(void) { for (int i = 0; i < 3000; i++) sink = table[i]; }\n"
        "void argument(short *a) { for (int i = 0; i < 700; i++) sink = a[i]; }\n"
    )
    binary = build_arm(tmp_path / "far.c", target, "-O2", "-fno-unroll-loops", "-fno-pic", "-c")
    functions = recover_program(load_elf(binary.read_bytes(), "far")).functions
    assert [loop.trip_count for function in functions for loop in function.loops] == [1234567, 3000, 700]


def test_a_triangular_nest_keeps_its_total(tmp_path):
    (tmp_path / "nest.c").write_text(
        "volatile int sink;\nvoid nest(void) {\n"
        "for (int i = 0; i < 1000; i++) for (int j = 0; j < i; j++) for (int k = 0; k < j; k++) sink = k; }\n"
    )
    (function,) = recover_program(
        load_elf(build(tmp_path / "nest.c", "-O1", "-c").read_bytes(), "n")
    ).functions
    total = math.prod(loop.trip_count for loop in function.loops)
    assert total == pytest.approx(math.comb(1000, 3), rel=0.03)


def test_a_long_chain_of_loops_that_feed_each_other_is_counted(tmp_path):
    loops = "".join(f"1: add $1, %eax; cmp ${7 * end}, %eax; jne 1b\n" for end in range(1, 401))
    (tmp_path / "chain.s").write_text(f".type f, @function\nf: xor %eax, %eax\n{loops}ret\n.size f, .-f\n")
    (function,) = recover_program(load_elf(build(tmp_path / "chain.s", "-c").read_bytes(), "c")).functions
    assert [loop.trip_count for loop in function.loops] == [7] * 400
