import re
import tracemalloc
from itertools import accumulate
from random import Random

import numpy as np
import pytest
from toolchain import build, build_arm, objdump, run

from cyclecast.analysis.recover import recover_program
from cyclecast.errors import CyclecastError
from cyclecast.inputs.elf import load_elf
from cyclecast.measure.traces import stamped
from cyclecast.measure.traces.stamped import import_stamped

LOOP = """
    .syntax unified
    .thumb
    .global _start
    .thumb_func
_start: movs r0, #3     @ 1000
again:  adds r1, #1     @ 1002
        bl leaf         @ 1004
        subs r0, #1     @ 1008
        bne again       @ 100a
        bx lr           @ 100c
    .thumb_func
leaf:   muls r1, r1     @ 100e
        bx lr           @ 1010
    .thumb_func
tick:   adds r2, #1     @ 1012
        bx lr           @ 1014
"""
ITERATION = [(0x1002, 1), (0x1004, 3), (0x100E, 1), (0x1010, 4), (0x1008, 1), (0x100A, 2)]
RUN = [(0x1000, 1), *ITERATION * 3, (0x100C, 1)]  # addresses and cycles
EXPECTED = [[(0x1000, 2, 1), *[(0x1002, 6, 4), (0x100E, 4, 5), (0x1008, 4, 3)] * 3, (0x100C, 2, None)]]
CALLS = """
__attribute__((noinline)) int steps(unsigned x) {
    int n = 0;
    for (; x > 1; n++) x = x & 1 ? 3 * x + 1 : x / 2;
    return n;
}
int (*volatile pointer)(unsigned) = steps;
void _start(void) {
    for (int i = 1; i < 12; i++) if (steps(i) > 9) pointer(i + 1);
#if __x86_64__
    __asm__ volatile("syscall" :: "a"(60), "D"(0));
#elif __aarch64__
    __asm__ volatile("mov x0, 0; mov x8, 93; svc 0");
#else
    __asm__ volatile("movs r0, #0; movs r7, #1; svc 0");
#endif
}
"""


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    source = tmp_path_factory.mktemp("stamped") / "loop.s"
    source.write_text(LOOP)
    return build_arm(source, "gcc-m4", "-nostdlib", "-Ttext=0x1000")


@pytest.fixture
def imported(elf, tmp_path):
    def read(lines, ghz=None):
        """For each path, each step's address, size and cycles."""
        (tmp_path / "trace.csv").write_text("\n".join(lines), newline="")
        paths, cycles = import_stamped(tmp_path / "trace.csv", elf, ghz)
        found = [[] for _ in range(len(paths))]
        for path, block, label in zip(paths.owner, paths.block, cycles, strict=True):
            found[path].append(
                (paths.addresses[block], len(paths.codes[block]), None if np.isnan(label) else label)
            )
        return found

    return read


def stamps(executed, first=995):
    return list(
        zip((a for a, _ in executed), accumulate((c for _, c in executed), initial=first), strict=False)
    )


def plain(executed):
    return ["address,cycles", *(f"{address:#x},{stamp}" for address, stamp in stamps(executed))]


def spaced(seconds):
    return re.sub(r"(\d{3})(?=\d)", r"\1 ", f"{seconds:.9f}")


FORMS = {
    "plain": (["address,cycles"], lambda a, t: f"{a:#x},{t}"),
    "titled": (["Trace of main", "", "Cycle Count;Note;PC"], lambda a, t: f"{t};a, b;{a:08X}\r"),
    "thumb bit": (["pc\tCYCCNT"], lambda a, t: f"{a + 1:x}\t{t:#x}"),
    "thousands": (["\ufeffAddress,Timestamp"], lambda a, t: f'{a:x},"{t:,}"\n,'),
    "counting down": (["addr,cycles"], lambda a, t: f"{a:x},{5000 - t}"),
    "before the halt": (["addr,cycles"], lambda a, t: f"{a:x},{t - 1035}"),
    "unit in title": (["Time [µs];Address"], lambda a, t: f"{t / 100:.2f};{a:x}".replace(".", ",")),
    "units in cells": (["time,pc"], lambda a, t: f"{t * 10} ns,{a:x}" if t < 1000 else f"{t / 100} us,{a:x}"),
    "both stamps": (["time_ns,address,cycles"], lambda a, t: f"7,{a:x},{t}"),
    "ozone": ([], lambda a, t: f'{spaced(t * 1e-8)},{a:08X},3101,2,"ADDS R1, #1","puts("gap'),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_blocks_and_cycles(imported, monkeypatch, form, order):
    monkeypatch.setattr(stamped, "_ROWS_AT_ONCE", 3)
    header, row = FORMS[form]
    assert imported(header + [row(*pair) for pair in stamps(RUN)][::order], ghz=0.1) == EXPECTED


def test_an_interrupt_ends_a_path_and_cuts_no_other_execution(imported):
    found = imported(plain([*RUN[:7], (0x1002, 13), (0x1012, 1), (0x1014, 12), *RUN[8:]]))
    assert found == [
        [*EXPECTED[0][:4], (0x1002, 2, None)],
        [(0x1012, 4, None)],
        [(0x1004, 4, 3), *EXPECTED[0][5:]],
    ]


def test_an_overflow_ends_a_path_even_where_the_code_seems_to_go_on(imported):
    found = imported([*plain(RUN[:7]), "--- Trace overflow ---", *plain(RUN[7:])])
    assert found == [[*EXPECTED[0][:3], (0x1008, 4, None)], EXPECTED[0][4:]]


def test_a_block_without_a_stamp_leaves_two_steps_unlabelled(imported):
    lines = plain(RUN)
    lines[4], lines[9] = "0x100e,", "0x1004"
    assert [step[2] for step in imported(lines)[0][:6]] == [1, None, None, 3, 4, 5]


@pytest.mark.parametrize(
    ("lines", "ghz", "message"),
    [
        ([*plain(RUN), "0x2000,2000"], None, "row 22: 0x2000 is outside the code"),
        ([*plain(RUN), "0x1000,3"], None, "row 22: the stamp goes backwards"),
        ([*plain(RUN), "8.00E+15,2000"], None, "row 22: '8.00E.15' is not an address"),
        ([*plain(RUN), "0x1000,inf"], None, "row 22: 'inf' is not a stamp"),
        ([*plain(RUN), "0x1000,2 us"], 1, "both in cycles and in time"),
        (["pc,time (ns)", *plain(RUN)[1:]], None, "--ghz"),
        (["pc,time (ms)", *plain(RUN)[1:]], 1, "cycles an instruction"),
        (["pc;time (us)", "1000;1,234"], 1, "thousands or decimals"),
        (plain([(address, 1) for address, _ in ITERATION * 20]), None, "count instructions"),
        (plain([(0x1000, 2), (0x1008, 2), (0x100E, 2)] * 40), None, "most rows do not follow"),
        (plain(RUN[:1]), None, "no two blocks"),
        (plain([]), None, "no rows"),
        (["hex,cycles", "90,1"], None, "not an instruction trace"),
        ([], None, "not an instruction trace"),
    ],
)
def test_bad_input_is_named(imported, lines, ghz, message):
    with pytest.raises(CyclecastError, match=message):
        imported(lines, ghz)


def test_memory_follows_the_blocks_and_not_the_text(elf, tmp_path, monkeypatch):
    monkeypatch.setattr(stamped, "_ROWS_AT_ONCE", 256)
    trace = tmp_path / "wordy.csv"
    trace.write_text("".join(f"{line},{'source ' * 100}\n" for line in plain(ITERATION * 3000)))
    import_stamped(trace, elf)  # loads the modules
    tracemalloc.start()
    paths, _ = import_stamped(trace, elf)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(paths.block) == 9000
    assert peak < trace.stat().st_size / 5


@pytest.mark.parametrize(
    ("target", "emulator"),
    [(None, "qemu-x86_64"), ("gcc-aarch64", "qemu-aarch64"), ("gcc-m4", "qemu-arm"), ("gcc-a32", "qemu-arm")],
)
def test_an_emulated_run_is_one_path_of_the_blocks_that_recovery_finds(tmp_path, target, emulator):
    (source := tmp_path / "calls.c").write_text(CALLS)
    flags = "-O2", "-nostdlib", "-static"
    binary = build_arm(source, target, *flags) if target else build(source, *flags)
    option = "-one-insn-per-tb" if "-one-insn-per-tb" in run(emulator, "-h") else "-singlestep"
    log = run(emulator, option, "-d", "exec,nochain", "-D", "/dev/stdout", binary)
    random = Random(0)
    executed = [(int(pc, 16), random.randint(0, 5)) for pc in re.findall(r"\[\w+/(\w+)/", log)]
    (tmp_path / "trace.csv").write_text("\n".join(plain(executed)))
    paths, cycles = import_stamped(tmp_path / "trace.csv", binary)

    assert len(paths) == 1
    program = recover_program(load_elf(binary.read_bytes(), "calls"))
    known = {block.address: block.code for function in program.functions for block in function.blocks}
    remaining = iter(executed)
    for block, label in zip(paths.block[:-1], cycles, strict=False):
        address, code = paths.addresses[block], paths.codes[block]
        assert code == known[address]
        inside = [at for at in range(address, address + len(code)) if at in objdump(binary)]
        rows = [next(remaining) for _ in inside]
        assert ([at for at, _ in rows], sum(cost for _, cost in rows)) == (inside, label)
    assert len(cycles) > 100


def test_unicode_text_of_a_trace_that_runs_to_the_end_of_the_code(tmp_path):
    (tmp_path / "end.s").write_text(".thumb\n.global _start\n.thumb_func\n_start: b 1f\n1: mov r0, r1")
    elf = build_arm(tmp_path / "end.s", "gcc-m4", "-nostdlib", "-Ttext=0x1000")
    (tmp_path / "trace.txt").write_text("address\tcycles\n1000\t5\n1002\t8\n", "utf-16")
    paths, cycles = import_stamped(tmp_path / "trace.txt", elf)
    assert (paths.addresses.tolist(), cycles[0]) == ([0x1000, 0x1002], 3)
