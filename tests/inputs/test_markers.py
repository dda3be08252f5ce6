"""LLVM-MCA's, IACA's and OSACA's markers."""

import json
import re

import pytest
from pasting import callees, count, loop_sizes, pasted, refused
from toolchain import build, run

from cyclecast.prediction.sources import read_source

NESTED = """xor %eax, %eax
# LLVM-MCA-BEGIN outer
add %rax, %rbx
# LLVM-MCA-BEGIN inner
imul %rbx, %rcx
imul %rcx, %rdx
# LLVM-MCA-END outer
sub %rdx, %rsi
# LLVM-MCA-END inner
nop
# LLVM-MCA-BEGIN
inc %rdi
# LLVM-MCA-END
# LLVM-MCA-BEGIN last
dec %rdi
dec %rsi
"""
MARKED_C = r"""
#ifdef __aarch64__
#define MARK(n) __asm__ volatile("mov x1, #" #n "\n.byte 213,3,32,31" ::: "x1", "memory")
#else
#define MARK(n) __asm__ volatile("movl $" #n ", %%ebx\n.byte 0x64,0x67,0x90" ::: "ebx", "memory")
#endif
int puts(const char *);
void scale(volatile long *p, volatile long *end) { do { MARK(111); *p *= 3; } while (++p != end); MARK(222); }
int greet(void) { MARK(111); int n = puts("hi"); MARK(222); return n; }
int main(void) { return greet(); }
"""


def sizes(program):
    return {
        function.name: sum(block.instructions for block in function.blocks) for function in program.functions
    }


def test_regions_have_the_instructions_that_llvm_mca_gives_them(tmp_path):
    (tmp_path / "a.s").write_text(NESTED)
    report = run("llvm-mca-22", "-mtriple=x86_64", "-mcpu=skylake", "-iterations=1", tmp_path / "a.s")
    program = pasted(NESTED)
    assert sizes(program) == {"outer": 3, "inner": 3, "region 3": 1, "last": 2}
    assert sorted(sizes(program).values()) == sorted(
        map(int, re.findall(r"^Instructions: +(\d+)", report, re.M))
    )
    assert not callees(program)
    assert program.lines[program.functions[-1].address] == 5


@pytest.mark.parametrize(
    "text",
    [
        "inc %eax\ninc %ebx\n# LLVM-MCA-END\ninc %ecx\n",
        "inc %eax\n# LLVM-MCA-END\nnop\n# LLVM-MCA-BEGIN a\ninc %ecx\ninc %ecx\n",
        "# LLVM-MCA-BEGIN a\n# LLVM-MCA-END\nnop\n# LLVM-MCA-BEGIN b\ninc %eax\n# LLVM-MCA-END\n",
        "nop\n# LLVM-MCA-BEGIN\ninc %eax\n.section .text.cold\ninc %ebx\n.text\ninc %ecx\n# LLVM-MCA-END\n",
        "# LLVM-MCA-BEGIN\ninc %eax\n.section .rodata\n.long 1\ninc %ebx\n# LLVM-MCA-END\n.text\nnop\n",
        ".section .text.a\nnop\n.section .text.b\n# LLVM-MCA-BEGIN\nnop\n.section .text.a\nnop\nnop\n",
    ],
)
def test_odd_markers_mean_what_they_do_to_llvm_mca(text, tmp_path):
    (tmp_path / "a.s").write_text(text)
    report = run("llvm-mca-22", "-mtriple=x86_64", "-mcpu=skylake", "-iterations=1", tmp_path / "a.s")
    assert list(sizes(pasted(text)).values()) == list(
        map(int, re.findall(r"^Instructions: +(\d+)", report, re.M))
    )


def test_a_region_is_chosen_by_name_or_markers_are_ignored():
    assert sizes(pasted(NESTED, function="inner")) == {"inner": 3}
    assert count(pasted(NESTED, markers=False)) == 9


@pytest.mark.parametrize(
    "text",
    [
        "nop\n; OSACA-BEGIN\ntop: dec ecx\njnz top\n; OSACA-END\nret",
        "nop\n.L2:\n// OSACA-BEGIN\nsubs x0, x0, #1\nb.ne .L2\n// OSACA-END\nret",
        "nop\n1: @ LLVM-MCA-BEGIN\nsubs r0, #1\nbne 1b\n/* LLVM-MCA-END */\nbx lr",
        "nop\ntop:\nIACA_START\ndec ecx\njnz top\nIACA_END\nret",
        "nop\ntop: mov ebx, 111\ndb 64h, 67h, 90h\ndec ecx\njnz top\nmov ebx, 222\ndb 64h, 67h, 90h\nret",
        "mov byte ptr gs:[111], 111\ntop: dec ecx\njnz top\nmov byte ptr gs:[222], 222\nret",
        "90 bb6f000000646790 ffc9 75fc bbde000000646790 c3",
    ],
)
def test_a_marked_loop_is_a_loop_without_its_markers(text):
    (function,) = pasted(text).functions
    assert (loop_sizes(function), len(function.blocks)) == ([2], 1)


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc"])
def test_byte_markers_in_a_binary_and_in_its_texts(compiler, tmp_path):
    (tmp_path / "marked.c").write_text(MARKED_C)
    binary = build(tmp_path / "marked.c", "-O1", compiler=compiler)
    program = read_source(binary, None, None, None)
    assert [len(function.loops) for function in program.functions] == [1, 0]
    assert callees(program) == ["puts"]
    listing = run(compiler.replace("gcc", "objdump"), "-d", "--no-show-raw-insn", binary)
    for text in (build(tmp_path / "marked.c", "-O1", "-S", compiler=compiler).read_text(), listing):
        assert sizes(pasted(text)) == sizes(program)
        assert callees(pasted(text)) == ["puts"]


def test_the_whole_binary_is_still_at_hand(command, tmp_path):
    (tmp_path / "marked.c").write_text(MARKED_C)
    binary = build(tmp_path / "marked.c", "-O1")
    assert "between markers; --ignore-markers" in command("predict", binary)
    whole = json.loads(command("predict", binary, "--ignore-markers", "--json"))
    assert {"scale", "greet", "main"} <= {function["name"] for function in whole["functions"]}
    assert "\ngreet at" in command("predict", binary, "--function", "greet")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("inc %eax\n# LLVM-MCA-END a", "line 2: no region of this name is open"),
        ("# LLVM-MCA-BEGIN\n# LLVM-MCA-BEGIN\ninc %eax", "line 2: a region of this name is already open"),
        ("inc %eax\n# LLVM-MCA-BEGIN\n# LLVM-MCA-END\ninc %eax", "line 2: this region holds no instructions"),
        ("nop\nmovl $111, %ebx\n.byte 100, 103, 144\ninc %eax", "marker on line 2"),
    ],
)
def test_markers_that_do_not_pair_are_refused(text, message):
    assert message in refused(text)
