"""Listings of embedded tools and language runtimes: their bytes and their text must agree."""

import pytest
from assembling import assemble
from pasting import callees, code, count, loop_sizes, outline, pasted, refused
from toolchain import ARM_TARGETS, build, run

THUMB_LOOP = "1: udiv r2, r2, r3; subs r1, #1; bne 1b"
A32_LOOP = "1: ldr r2, [r0], #4; subs r1, r1, #1; bne 1b"
A64_LOOP = "1: mul w3, w4, w3; subs x1, x1, #1; b.ne 1b"
X86_LOOP = "1: imul eax, [rdi]; dec ecx; jne 1b"
LOOPS = {
    "Keil": (
        "thumb",
        """    12:     while (--n) q /= d;
0x08000430 FBB2F2F3  UDIV     r2,r2,r3
0x08000434 3901      SUBS     r1,r1,#0x01
0x08000436 D1FB      BNE      0x08000430""",
    ),
    "fromelf": (
        "thumb",
        """        0x08000430:    fbb2f2f3    ....    UDIV     r2,r2,r3
        0x08000434:    3901        .9      SUBS     r1,r1,#1
        0x08000436:    d1fb        ..      BNE      0x8000430 ; spin""",
    ),
    "IAR": (
        "thumb",
        """  0x800'0430: 0xfbb2 0xf2f3  UDIV      R2, R2, R3
  0x800'0434: 0x3901         SUBS      R1, R1, #1
  0x800'0436: 0xd1fb         BNE.N     0x800'0430""",
    ),
    "Thumb in memory order": (
        "thumb",
        "430: b2fbf3f2  udiv r2, r2, r3\n434: 0139  subs r1, 1\n436: fbd1  bne 0x430",
    ),
    "Keil, A32": (
        "a32",
        """0x00000100  E4902004  LDR       R2,[R0],#0x0004
0x00000104  E2511001  SUBS      R1,R1,#0x00000001
0x00000108  1AFFFFFC  BNE       0x00000100""",
    ),
    "IAR, A32": (
        "a32",
        """  0x100: 0xe490 0x2004  LDR       R2, [R0], #0x4
  0x104: 0xe251 0x1001  SUBS      R1, R1, #1
  0x108: 0x1aff 0xfffc  BNE       0x100""",
    ),
    "AArch64 in memory order": (
        "aarch64",
        "0x100 837c031b  mul w3, w4, w3\n0x104 210400f1  subs x1, x1, 1\n0x108 c1ffff54  b.ne 0x100",
    ),
    "Go, AArch64": (
        "aarch64",
        """TEXT main.spin(SB) ./a.go
  a.go:7\t\t0x84610\t\t\t1b037c83\t\tMULW R3, R4, R3
  a.go:6\t\t0x84614\t\t\tf1000421\t\tSUBS $1, R1, R1
  a.go:6\t\t0x84618\t\t\t54ffffc1\t\tBNE -2(PC)""",
    ),
    "Go, A32": (
        "a32",
        """TEXT main.spin(SB) ./a.go
  a.go:7\t\t0x84610\t\t\te4902004\t\tMOVW.P 0x4(R0), R2
  a.go:6\t\t0x84614\t\t\te2511001\t\tSUB.S $1, R1, R1
  a.go:6\t\t0x84618\t\t\t1afffffc\t\tB.NE 0x84610""",
    ),
    "Go's compiler": (
        "x86-64",
        """main.spin STEXT nosplit size=7 args=0x18 locals=0x0 funcid=0x0 align=0x0
\t0x0000 00000 (./a.go:4)\tTEXT\tmain.spin(SB), NOSPLIT|NOFRAME|ABIInternal, $0-24
\t0x0000 00000 (./a.go:4)\tPCDATA\t$3, $1
\t0x0000 00000 (./a.go:5)\tIMULL\t(DI), AX
\t0x0003 00003 (./a.go:5)\tDECL\tCX
\t0x0005 00005 (./a.go:5)\tJNE\t0
\t0x0000 0f af 07 ff c9 75 f9                             .....u.""",
    ),
    ".NET, with bytes": (
        "x86-64",
        """G_M000_IG04:                ;; offset=0x0020
       0FAF07               imul     eax, dword ptr [rdi]
       FFC9                 dec      ecx
       75F9                 jne      SHORT G_M000_IG04""",
    ),
    ".NET, AArch64": (
        "aarch64",
        """G_M000_IG04:                ;; offset=0x0020
        1B037C83          mul     w3, w4, w3
        F1000421          subs    x1, x1, #1
        54FFFFC1          bne     G_M000_IG04""",
    ),
    "HotSpot": ("x86-64", "[MachCode]\n  0x00007fcfb4545800: 0faf 07ff | c975 f9\n[/MachCode]"),
    "IAR's list file": (
        "thumb",
        """     14            while (--n) q /= d;
   \\                     ??spin_0: (+1)
   \\        0x2   0xFBB2 0xF2F3      UDIV     R2,R2,R3
   \\        0x6   0x3901             SUBS     R1,R1,#+1
   \\        0x8   0xD1FB             BNE.N    ??spin_0""",
    ),
    "Thumb with no addresses": ("thumb", "fbb2 f2f3  udiv r2, r2, r3\n3901  subs r1, #1\nd1fb  bne 0x430"),
    "Go, with source": (
        "x86-64",
        """TEXT main.spin(SB) /src/a.go
\tfor ; n != 0; n-- { h *= *p }
  0x47aa00\t\t0faf07\t\t\tIMULL 0(DI), AX
  0x47aa03\t\tffc9\t\t\tDECL CX
  0x47aa05\t\t75f9\t\t\tJNE 0x47aa00""",
    ),
    "radare2": (
        "x86-64",
        """│       ┌─> 0x00001130      0faf07         imul eax, dword [rdi]
│       ╎   0x00001133      ffc9           dec ecx
│       └─< 0x00001135      75f9           jne 0x1130""",
    ),
    "x64dbg": (
        "x86-64",
        """00007FF6A1B21000 | 0FAF07   | imul eax,dword ptr ds:[rdi] |
00007FF6A1B21003 | FFC9     | dec ecx                     |
00007FF6A1B21005 | 75 F9    | jne app.7FF6A1B21000        |""",
    ),
    "V8": (
        "x86-64",
        """0x7f1200004040    40  0faf07   imull rax,[rdi]
0x7f1200004043    43  ffc9     decl rcx
0x7f1200004045    45  75f9     jnz 0x7f1200004040  <+0x40>""",
    ),
    "SharpLab": (
        "x86-64",
        "C.M()\n    L0000: imul eax, [rdi]\n    L0003: dec ecx\n    L0005: jne short L0000",
    ),
    "JMH": (
        "x86-64",
        """  0.52%   ↗  0x00007f3c1c0d1a20:   imul   (%rdi),%eax
          │                                    ; - K::fold@11 (line 2)
 40.10%   │  0x00007f3c1c0d1a23:   dec    %ecx
          ╰  0x00007f3c1c0d1a25:   jne    0x00007f3c1c0d1a20           ;*goto""",
    ),
    "gdb's TUI": (
        "x86-64",
        """│B+> 0x5198 <spin>       imul   (%rdi),%eax        │
│    0x519b <spin+3>     dec    %ecx               │
│    0x519d <spin+5>     jne    0x5198 <spin>      │""",
    ),
    "pwndbg": (
        "x86-64",
        """ ► 0x555555555130 <spin+4>     imul   eax, dword ptr [rdi]     EAX => 5
   0x555555555133 <spin+7>     dec    ecx
   0x555555555135 <spin+9>   ✔ jne    spin+4                      <spin+4>""",
    ),
    "gdb, with no colons": (
        "x86-64",
        """   0x0000555555555130 <spin+0>  imul   (%rdi),%eax
=> 0x0000555555555133 <spin+3>  dec    %ecx
   0x0000555555555135 <spin+5>  jne    0x555555555130 <spin>""",
    ),
}
SOURCES = {"thumb": THUMB_LOOP, "a32": A32_LOOP, "aarch64": A64_LOOP, "x86-64": X86_LOOP}


@pytest.mark.parametrize("tool", LOOPS)
def test_the_text_settles_the_order_of_the_bytes_and_their_instruction_set(tool):
    isa, text = LOOPS[tool]
    program = pasted(text)
    assert (program.isa, code(program)) == (isa, assemble(SOURCES[isa], isa))
    assert [loop_sizes(function) for function in program.functions] == [[3]]


@pytest.mark.parametrize(
    ("tool", "right", "wrong", "line"),
    [
        ("Keil", "UDIV", "SDIV", 2),
        ("Keil", "r2,r2,r3", "r2,r2,r4", 2),
        ("radare2", "dec ecx", "dec edx", 2),
        ("radare2", "[rdi]", "[edi]", 1),  # as in 32-bit code
        ("IAR", "BNE.N", "BEQ.N", 3),
        ("Go, AArch64", "f1000421", "aa0303e0", 3),
        (".NET, with bytes", "dec ", "inc ", 3),
        (".NET, with bytes", "0FAF07", "0FAF", 2),
    ],
)
def test_a_line_that_disagrees_with_its_bytes_is_named(tool, right, wrong, line):
    assert f"line {line}: the bytes and the text disagree" in refused(LOOPS[tool][1].replace(right, wrong))


def test_registers_tell_the_order_where_mnemonics_do_not():
    assert code(pasted("0x0800544e  0246  mov r2, r0\n0x08005450  0b46  mov r3, r1")).hex() == "02460b46"


@pytest.mark.parametrize(
    "line", ["1133:\tadd %eax,%ebx", "add %eax, %ebx", "hot! 0x00001133:\tadd %eax,%ebx", "1133:\t01c add"]
)
def test_an_instruction_is_not_dropped_for_its_looks(line):
    rows = ["1130:\t0f af 07\timul (%rdi),%eax", line, "1135:\tff c9\tdec %ecx", "1137:\t75 f7\tjne 1130"]
    assert "line 2: " in refused("\n".join(rows))


def test_an_address_is_not_taken_for_code():
    assert code(pasted("0x08000430: 0f af 07 ff\n0x08000434: c9 75 f9")) == assemble(X86_LOOP)
    assert "byte order is not known" in refused("0x08000430: f2f3fbb2 d1fb1e49", "thumb")


def test_a_line_of_microsofts_listing_file_may_have_its_text_below():
    rows = ["  00000\t90\t\t npad\t 1", "  00001\t48 b8 88 77 66", "\t55 44 33 22 11\t mov\t rax, 1"]
    assert code(pasted("\n".join([*rows, "  0000b\tc3\t\t ret\t 0"]))).hex() == "9048b88877665544332211c3"


@pytest.mark.parametrize("target", ["gcc", "gcc-aarch64", "gcc-m4", "gcc-a32"])
def test_gnu_assemblers_listing_reads_as_its_source_does(target, tmp_path):
    compiler, *flags = ARM_TARGETS.get(target, ["gcc"])
    source = build("flow.c", "-O2", "-g", "-S", *flags, compiler=compiler)
    listing = run(compiler, *flags, "-xassembler", "-c", source, "-Wa,-alh", "-o", tmp_path / "a.o")
    program, expected = pasted(listing), pasted(source.read_text())
    assert (program.isa, code(program), outline(program)) == (expected.isa, code(expected), outline(expected))


def test_nasms_listing(tmp_path):
    text = (
        "bits 64\n%macro two 0\ninc eax\ninc ebx\n%endmacro\ntop: two\nmov rax, 1 << 60\ntimes 2 nop\njnz top"
    )
    (tmp_path / "a.asm").write_text(text)
    run("nasm", tmp_path / "a.asm", "-l", tmp_path / "a.lst", "-o", tmp_path / "a.bin")
    assert code(pasted((tmp_path / "a.lst").read_text())) == (tmp_path / "a.bin").read_bytes()


@pytest.mark.parametrize(("limit", "iterations"), [("100", 256), ("3E8", 1000), ("0A", 10)])
def test_benchmarkdotnet_writes_hex_with_no_mark(limit, iterations):
    program = pasted(f"""; Bench.Sum()
       xor       edx,edx
M00_L00:
       add       eax,[rcx+rdx*4+10]
       inc       edx
       cmp       edx,{limit}
       jl        short M00_L00
       ret
; Total bytes of code 17""")
    assert outline(program) == {"Bench.Sum()": ([(1, iterations)], [])}
    assert assemble("add eax, [rcx+rdx*4+16]") in code(program)


def test_benchmarkdotnet_is_known_by_its_columns_alone():
    program = pasted("       shl       eax,10\n       add       eax,64")
    assert code(program) == assemble("shl eax, 16; add eax, 100")


def test_dotnets_constants_padding_and_calls():
    program = pasted("""; Assembly listing for method K:Scale(double):double (FullOpts)
G_M000_IG01:                ;; offset=0x0000
       vmulsd   xmm0, xmm0, qword ptr [reloc @RWD00]
       align    [2 bytes for IG02]
       call     CORINFO_HELP_RNGCHKFAIL
       ret
RWD00  \tdq\t3FF8000000000000h\t;          1.5""")
    assert (count(program), callees(program)) == (3, ["CORINFO_HELP_RNGCHKFAIL"])
    assert code(program).startswith(bytes.fromhex("c5fb5905"))


def test_rust_names_with_brackets_and_semicolons():
    name, callee = "example::sum::<[u32; 4]>", "core::ptr::drop_in_place<[alloc::string::String; 2]>"
    program = pasted(f"{name}:\n        push    rax\n        call    {callee}\n        pop rax\n        ret")
    assert (count(program), outline(program)) == (4, {name: ([], [callee])})
    assert callees(pasted("callq core[c1f1a4ba060b9bfa]::panicking::panic")) == ["core::panicking::panic"]


@pytest.mark.parametrize(
    ("text", "isa", "same"),
    [
        (
            'asm volatile("again%=:\\n"\n " subs %[n], #1\\n"\n " bne again%=\\n" : [n] "+r"(n));',
            "thumb",
            "1: subs r0, #1; bne 1b",
        ),
        (
            '__asm__("imull %1, %0; addq (%2), %%rax" : "+r"(a) : "c"(b), "r"(p));',
            "x86-64",
            "imul r8d, ecx; add rax, [r9]",
        ),
        ('asm("madd %w0, %w0, %w1, %w0" : "+r"(a) : "r"(b));', "aarch64", "madd w0, w0, w1, w0"),
        (
            "sum .req v3\nqsum .req q3\n.macro get r\nldr q\\r, [x1], #16\n.endm\nget sum",
            "aarch64",
            "ldr q3, [x1], #16",
        ),
        ("f PROC\n\tmovsdx\txmm1, QWORD PTR [rcx]\nf ENDP", "x86-64", "movsd xmm1, [rcx]"),
    ],
)
def test_names_that_stand_for_registers_and_instructions(text, isa, same):
    program = pasted(text)
    assert (program.isa, code(program)) == (isa, assemble(same, isa))
