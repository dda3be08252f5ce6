"""What disassemblers, debuggers and profilers print."""

import re

import pytest
from pasting import blocks, callees, code, count, loop_sizes, outline, pasted, refused
from toolchain import ARM_TARGETS, binutil, build, run

from cyclecast.prediction.sources import read_source

TARGETS = {"gcc": ("gcc",)} | {
    name: ARM_TARGETS[name] for name in ("gcc-aarch64", "gcc-m4", "gcc-m0", "gcc-a32")
}
BARE = "--no-show-raw-insn"


def library():
    return build("portable.c", "-O2", "-g", "-shared", "-fPIC")


def places(program):
    return [(block.address, block.instructions) for block in blocks(program)]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("tool", ["objdump", "llvm-objdump-22"])
@pytest.mark.parametrize("options", [["-dr"], ["-drwSl"], ["-drS", BARE]], ids=" ".join)
def test_an_object_files_listing_reads_as_the_file_does(target, tool, options):
    compiler, *flags = TARGETS[target]
    binary = build("portable.c", "-O2", "-g", "-c", "-ffunction-sections", *flags, compiler=compiler)
    gnu = binutil("objdump", binary)
    program = pasted(run(gnu if tool == "objdump" else tool, *options, binary))
    expected = read_source(binary, None, None, None)
    assert (program.isa, program.undecoded) == (expected.isa, [])
    assert count(program) == len(re.findall(r"^ *[0-9a-f]+:\t[^.]", run(gnu, "-d", BARE, binary), re.M))
    for name in ("sum", "helper"):
        assert outline(program)[name] == outline(expected)[name]
    assert {"abort", "puts"} <= set(callees(program))


@pytest.mark.parametrize(
    "options",
    [[BARE], [BARE, "-Mintel"], ["-C", "--visualize-jumps"], ["--prefix-addresses"], ["--insn-width=3"]],
    ids=" ".join,
)
def test_a_listing_keeps_its_addresses_even_without_bytes(options):
    full = pasted(run("objdump", "-d", "-j.text", library()))
    program = pasted(run("objdump", "-d", "-j.text", *options, library()))
    assert places(program) == places(full)
    assert callees(program) == callees(full)
    assert "puts" in callees(program)


@pytest.mark.parametrize("options", [[], [BARE]], ids=["bytes", "bare"])
def test_a_listing_without_addresses(options):
    program = pasted(run("objdump", "--disassemble=sum", "--no-addresses", *options, library()))
    full = pasted(run("objdump", "--disassemble=sum", library()))
    assert (count(program), outline(program)) == (count(full), outline(full))


@pytest.mark.parametrize("tool", ["arm-none-eabi-objdump", "llvm-objdump-22"])
def test_a_data_object_among_the_code_is_left_out(tool, tmp_path):
    (tmp_path / "a.s").write_text("""
        .thumb; .type f, %function; f: movs r0, #1; bx lr
        .section .rodata; .type table, %object; table: .fill 16, 1, 32; .ascii "add r0; \\1\\2<>"
        .size table, .-table""")
    (tmp_path / "a.ld").write_text("SECTIONS { .text : { *(.text) *(.rodata) } }")
    binary = build(tmp_path / "a.s", "-nostdlib", f"-T{tmp_path / 'a.ld'}", compiler="arm-none-eabi-gcc")
    program = pasted(run(tool, "-d", binary))
    assert (code(program).hex(), program.undecoded) == ("01207047", [])


def test_a_listing_of_both_thumb_and_a32():
    text = run(
        "arm-none-eabi-objdump", "-dS", build("interworking.s", "-g", "-c", compiler="arm-none-eabi-gcc")
    )
    program = pasted(text)
    assert count(program) == len(re.findall(r"^ *[0-9a-f]+:\t[0-9a-f ]+\t[a-z]", text, re.M))
    assert {function.isa for function in program.functions} == {"thumb", "a32"}


def test_calls_that_are_not_linked_are_no_loops():
    binary = build("portable.c", "-O2", "-c", compiler="aarch64-linux-gnu-gcc")
    assert {"puts", "abort"} <= set(callees(pasted(run("aarch64-linux-gnu-objdump", "-d", binary))))
    assert "(not linked)" in callees(pasted(run("objdump", "-d", build("portable.c", "-O2", "-c"))))


@pytest.mark.parametrize("order", ["disassemble", "disassemble /r", "disassemble /s", "disassemble /m"])
def test_gdb(order):
    program = pasted(run("gdb", "-nx", "-batch", "-ex", f"{order} sum", library()))
    full = pasted(run("objdump", "--disassemble=sum", library()))
    assert places(program)[: len(blocks(full))] == places(full)  # /m goes on into the padding
    assert outline(program) == outline(full)


@pytest.mark.parametrize("view", ["--stdio", "--stdio2"])
def test_perf_annotate(view, tmp_path):
    (tmp_path / "hot.c").write_text("""
        __attribute__((noinline)) long hot(long n) {
            long s = 1;
            while (n--)
                s = s * s + n;
            return s;
        }
        int main(int c) { return hot(c * 30000000L) == 7; }""")
    binary = build(tmp_path / "hot.c", "-O1", "-g")
    try:
        run("perf", "record", "-N", "-e", "cpu-clock:u", "-o", tmp_path / "data", binary)
    except AssertionError:
        pytest.skip("perf may not sample here")
    program = pasted(run("perf", "annotate", view, "-i", tmp_path / "data", "-s", "hot"))
    full = pasted(run("objdump", "--disassemble=hot", binary))
    assert (code(program), outline(program)) == (code(full), outline(full))


LISTINGS = {
    "lldb": """(lldb) disassemble -n spin
a.out`spin:
    0x100003f80 <+0>:  xorl   %eax, %eax
->  0x100003f82 <+2>:  addq   %rdi, %rax
    0x100003f85 <+5>:  decq   %rdi
    0x100003f88 <+8>:  jne    0x100003f82               ; <+2> at a.c:3
    0x100003f8a <+10>: retq""",
    "lldb, not running": """a.out`spin:
a.out[0x100003f80] <+0>:  31 c0     xorl   %eax, %eax
a.out[0x100003f82] <+2>:  48 01 f8  addq   %rdi, %rax
a.out[0x100003f85] <+5>:  48 ff cf  decq   %rdi
a.out[0x100003f88] <+8>:  75 f8     jne    0x100003f82               ; <+2>
a.out[0x100003f8a] <+10>: c3        retq""",
    "gdb x/i": """(gdb) x/5i $pc
=> 0x401000 <spin>:\txor    eax,eax
   0x401002 <spin+2>:\tadd    rax,rdi
   0x401005 <spin+5>:\tdec    rdi
   0x401008 <spin+8>:\tjne    0x401002 <spin+2>
   0x40100a <spin+10>:\tret""",
    "perf's browser": """Percent│    xor  %eax,%eax
       │  s += n;
 61.20 │2:┌─→add  %rdi,%rax
       │  │  dec  %rdi
 38.80 │  └──jne  2
       │  ← retq""",
    "Compiler Explorer, binary": """spin(long):
 xor    eax,eax
 add    rax,rdi
 dec    rdi
 jne    401112 <spin(long)+0x2>
 ret""",
    "Compiler Explorer, with bytes": """spin(long):
 31 c0
401110 xor    eax,eax
 48 01 f8
401112 add    rax,rdi
 48 ff cf
401115 dec    rdi
 75 f8
401118 jne    401112 <spin(long)+0x2>
 c3
40111a ret""",
    "Visual Studio": """    long s = 0;
00007FF6A1B21000 31 C0                xor         eax,eax
00007FF6A1B21002 48 01 F8             add         rax,rdi
00007FF6A1B21005 48 FF CF             dec         rdi
00007FF6A1B21008 75 F8                jne         spin+2h (07FF6A1B21002h)
00007FF6A1B2100A C3                   ret""",
    "Visual Studio, bare": """00007FF6A1B21000  xor         eax,eax
00007FF6A1B21002  add         rax,rdi
00007FF6A1B21005  dec         rdi
00007FF6A1B21008  jne         spin+2h (07FF6A1B21002h)
00007FF6A1B2100A  ret""",
    "WinDbg": """app!spin:
00007ff6`a1b21000 31c0            xor     eax,eax
00007ff6`a1b21002 4801f8          add     rax,rdi
00007ff6`a1b21005 48ffcf          dec     rdi
00007ff6`a1b21008 75f8            jne     app!spin+0x2 (00007ff6`a1b21002)
00007ff6`a1b2100a c3              ret""",
    "MSVC /FAc": """spin\tPROC
  00000\t31 c0\t\t xor\t eax, eax
$LL2@spin:
; 3    :     s += n;
  00002\t48 01 f8\t add\t rax, rdi
  00005\t48 ff cf\t dec\t rdi
  00008\t75 f8\t\t jne\t SHORT $LL2@spin
  0000a\tc3\t\t ret\t 0
spin\tENDP""",
    "bytes without addresses": "31 c0  xor eax, eax\n48 01 f8  add rax, rdi\n48 ff cf  dec rdi\n"
    "75 f8  jne top\nc3  ret",
    "otool": """(__TEXT,__text) section
_spin:
0000000100003f80\txorl\t%eax, %eax
0000000100003f82\taddq\t%rdi, %rax
0000000100003f85\tdecq\t%rdi
0000000100003f88\tjne\t0x100003f82
0000000100003f8a\tretq""",
    "go tool objdump": """TEXT main.spin(SB) /src/a.go
  a.go:3\t\t0x47aa00\t\t31c0\t\t\tXORL AX, AX
  a.go:4\t\t0x47aa02\t\t4801f8\t\t\tADDQ DI, AX
  a.go:4\t\t0x47aa05\t\t48ffcf\t\t\tDECQ DI
  a.go:4\t\t0x47aa08\t\t75f8\t\t\tJNE 0x47aa02
  a.go:5\t\t0x47aa0a\t\tc3\t\t\tRET""",
    "a few lines of objdump": """   0:\txor    %eax,%eax
   2:\tadd    %rdi,%rax
   5:\tdec    %rdi
   8:\tjne    0x2
   a:\tret""",
}


@pytest.mark.parametrize("tool", LISTINGS)
def test_other_tools(tool):
    program = pasted(LISTINGS[tool])
    assert code(program).hex() == "31c04801f848ffcf75f8c3"
    assert [loop_sizes(function) for function in program.functions] == [[3]]


@pytest.mark.parametrize(
    ("isa", "rows"),
    [
        ("aarch64", ["<+0>:\tadrp\tx0, 0x420000", "<+4>:\tsubs\tx1, x1, #1", "<+8>:\tb.ne\t0x8004 <f+4>"]),
        ("thumb", ["<+0>:\tldr\tr2, [pc, #8]", "<+2>:\tsubs\tr1, #1", "<+4>:\tbne.n\t0x8002 <f+2>"]),
    ],
)
def test_a_debuggers_listing_of_arm_code(isa, rows):
    step = 4 if isa == "aarch64" else 2
    program = pasted("".join(f"   {0x8000 + step * index:#010x} {row}\n" for index, row in enumerate(rows)))
    assert (program.isa, places(program)) == (isa, [(0x8000, 1), (0x8000 + step, 2)])
    assert loop_sizes(program.functions[0]) == [2]


def test_ndisasm(tmp_path):
    data = bytes.fromhex("48b81122334455667788 48ffcf 75fb c3")
    (tmp_path / "code").write_bytes(data)
    assert code(pasted(run("ndisasm", "-b64", tmp_path / "code"))) == data


def test_a_heading_inside_a_loop_starts_no_function(tmp_path):
    (tmp_path / "a.s").write_text("f: xor %eax, %eax\nagain: dec %edi\njz done\njmp again\ndone: ret\n")
    text = run("objdump", "-d", build(tmp_path / "a.s", "-c"))
    assert outline(pasted(text)) == {"f": ([(1, 0)], [])}


def test_what_cannot_be_read_is_reported():
    assert pasted("0 <f>:\n 0:\t90\tnop\n 1:\t06\t(bad)\n 2:\tc3\tret").undecoded == [(1, 1)]
    assert "line 3" in refused("0 <f>:\n 0:\tnop\n 1:\t(bad)\n 2:\tret")
    assert "line 1" in refused("a.o:     file format elf32-i386\n0 <f>:\n 0:\t40\tinc %eax")
