"""A paste cannot read files or exhaust the machine, and its errors point at its own lines."""

import random
import re
import subprocess
import sys

import pytest
from pasting import count, pasted, refused

from cyclecast import predict_text
from cyclecast.errors import CyclecastError
from cyclecast.inputs.paste import assembler

READERS = [
    '.incbin "{}"',
    '.INCLUDE "{}"',
    '%include "{}"',
    'incbin "{}"',
    'nop; .incbin "{}"',
    'a: b : .IncBin "{}"',
    'rep .incbin "{}"',
    'xacquire/.incbin "{}"',
    '".incbin" "{}"',
    '"\\056incbin" "{}"',
    '.irp x, bin\n.inc\\x "{}"\n.endr',
    '.macro m a, b\n\\a\\()\\b "{}"\n.endm\nm .inc, lude',
    '%define get inc %+ bin\nget "{}"',
    'nop\r.incbin "{}"',
    'nop\x0c.incbin "{}"',
]
BOMBS = [
    ".rept 1000000000\nnop\n.endr",
    ".rept 1 << 62\n.endr",
    ".rept 9999\n.rept 9999\n.endr\n.endr",
    "times 4000000000 nop",
    "%rep 1000000000\nnop\n%endrep",
    ".macro m\nm\n.endm\nm",
    ".macro m a\nm \\a\\a\\a\\a\\a\\a\\a\\a\n.endm\nm x",
    "%macro m 1\nm %1%1%1%1%1%1%1%1\n%endmacro\nm x",
    ".macro m0\n.endm\n" + "".join(f".macro m{n + 1}\nm{n}\nm{n}\n.endm\n" for n in range(50)) + "m50",
    "".join(f"%define a{n} a{n + 1} a{n + 1}\n" for n in range(50)) + "add eax, a0",
    "a = x\n" + "a = a + a\n" * 60,
    "add eax, " + "(" * 30_000,
    "nop " + "x" * 100_000,
]


@pytest.fixture
def sent(monkeypatch):
    """All that reaches the assembler."""
    texts, communicate = [], subprocess.Popen.communicate

    def recording(process, source, timeout):
        texts.append(source.decode())
        return communicate(process, source, timeout)

    monkeypatch.setattr(assembler.subprocess.Popen, "communicate", recording)
    return texts


@pytest.mark.parametrize("text", READERS)
def test_other_files_are_not_read(text, tmp_path, sent):
    (tmp_path / "other").write_text("PPPP\n")  # valid machine code, and a line that an error would quote
    assert "PPPP" not in refused("add %eax, %ebx\n" + text.format(tmp_path / "other"))
    assert not any('"' in source or "other" in source for source in sent)


def test_an_include_of_the_c_preprocessor_is_a_comment(tmp_path):
    (tmp_path / "other").write_text("nop\n")
    assert count(pasted(f'#include "{tmp_path / "other"}"\n#define N 1\nadd $N, %eax')) == 1


def test_no_jumble_gets_a_directive_to_the_assembler_or_a_traceback(sent):
    words = [
        "nop",
        "add",
        "rep",
        "jne",
        "ldr",
        "%rax",
        "x0",
        "r0",
        "eax",
        ".fill",
        ".rept",
        ".endr",
        ".byte",
        "db",
    ]
    words += [
        ".macro",
        ".endm",
        ".if",
        ".endif",
        "%define",
        "times",
        "1",
        "0x10:",
        "48 01",
        "a",
        "<f>",
        "é",
        "::",
    ]
    words += [*"\n\n\n\n\t   ,,;:\"'\\()[]{}.=$#@*/|+-", "/*", "LLVM-MCA-BEGIN", "equ", "PROC", "%1", ".set"]
    chance = random.Random(1)
    for _ in range(150):
        text = "".join(chance.choice(words) + chance.choice(["", " "]) for _ in range(chance.randint(1, 9)))
        try:
            pasted(text)
        except CyclecastError as error:
            assert "\n" not in str(error)
    own = r"\.(?:text|space|[248]?byte|balign|ltorg|set|section|rodata|att_syntax|intel_syntax)\b"
    assert sent
    assert not any(re.search(r'["\\]|(?<!\w)\.[a-z]', re.sub(own, "", source)) for source in sent)


def test_bombs_are_refused_under_a_memory_cap(tmp_path):
    for number, text in enumerate(BOMBS):
        (tmp_path / f"{number}.s").write_text(text)
    script = """if True:
        import pathlib, resource, sys
        from cyclecast import CyclecastError
        from cyclecast.inputs.paste.load import load_paste
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 29, 1 << 29))
        for path in pathlib.Path(sys.argv[1]).iterdir():
            try:
                load_paste(path.read_bytes(), path.name)
            except CyclecastError as error:
                print(error)"""
    environment = {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, env=environment
    )
    assert sum("limit" in line for line in done.stdout.splitlines()) == len(BOMBS), done


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "# a\n\n.p2align 4\nadd %rax, %rbx\n  frob   %rax  # why\n",
            "line 5: invalid instruction mnemonic 'frob': frob %rax # why",
        ),
        ("Text\n```\nadd x0, x0, x1\nadd x0, w1\n```", "line 4: "),
        (".macro m r\nadd \\r, %rax\n.endm\nnop\nm %rzx", "line 5: invalid register name: m %rzx"),
        ("add rax, rbx\n.frob 1", "line 2: this directive is unknown"),
        (".rept N\nadd %rax, %rbx\n.endr", "line 1: this needs a constant"),
        ("add %rax, %rbx\n.rept 2\nnop", "line 2: this has no .endr"),
        (".if 1\nadd %rax, %rbx", "line 1: this condition has no end"),
        ("bits 32\npush ebp", "only 64-bit"),
        ("adds r0, #1\nmoveq r0, r1", "line 2: predicated instructions must be in IT block"),
        ("48 01 d8\n48 0", "line 2: the hex has an odd number"),
        ("name,cycles\nfoo,1.5", "a table with a 'hex' column"),
        (".data\n.long 1", "holds no instructions"),
        ("\n \n", "is empty"),
        (b"\x01\0\x02\xff", "--base"),
    ],
)
def test_an_error_quotes_the_users_line(text, message):
    assert message in refused(text)


def test_an_error_cannot_drive_the_terminal(refusal, tmp_path):
    (tmp_path / "a.s").write_text("add rax, rbx\n\x1b]0;title\x07 eax\n")
    assert "\x1b" not in refusal("predict", tmp_path / "a.s")


@pytest.mark.parametrize(
    "misread",
    [
        "ffff b510    \t<unknown>",
        "f8d0 b510    \tldr.w\tr11, [r0, #0x510]",
        "f000 b510    \tb.w\t0x401a26 <far>",
    ],
)
def test_data_that_was_disassembled_may_run_into_the_next_function(misread):
    listing = (
        f"00001000 <first>:\n    1000: 4770         \tbx\tlr\n    1002: {misread}\n\n"
        "00001004 <second>:\n    1004: b510\tpush\t{r4, lr}\n    1006: bd10\tpop\t{r4, pc}\n"
    )
    result = predict_text(listing, "cortex-m4")
    assert [(f.name, f.instructions) for f in result.functions] == [("first", 1), ("second", 2)]
    with pytest.raises(CyclecastError, match="overlaps"):
        predict_text(listing.replace("1004: b510", "1004: b511"), "cortex-m4")
