"""Listings of embedded tools and language runtimes: their bytes and their text must agree."""

import pytest
from assembling import assemble
from pasting import callees, code, count, loop_sizes, outline, pasted, refused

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
        ("IAR", "BNE.N", "BEQ.N", 3),
        ("Go, AArch64", "f1000421", "aa0303e0", 3),
        (".NET, with bytes", "dec ", "inc ", 3),
        (".NET, with bytes", "0FAF07", "0FAF", 2),
    ],
)
def test_a_line_that_disagrees_with_its_bytes_is_named(tool, right, wrong, line):
    assert f"line {line}: the bytes and the text disagree" in refused(LOOPS[tool][1].replace(right, wrong))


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
