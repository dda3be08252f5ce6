import numpy as np
import pytest
from assembling import assemble
from lawful import lawful_labels

from cyclecast.isa.blocks import decode_blocks
from cyclecast.networks.vocabulary import Vocabulary
from cyclecast.papers.deeppm.splitter import split_instruction
from cyclecast.papers.deeppm.tokens import PADDING, DeepPMEncoding, IthemalEncoding


def encoded(encoding, codes, known=None, **options):
    blocks = decode_blocks(codes, "x86-64", **options)
    vocabulary = Vocabulary(encoding.RESERVED, encoding.UNKNOWN)
    vocabulary.extend(encoding.words(decode_blocks(known, "x86-64") if known else blocks))
    return encoding(blocks, vocabulary).batch(np.arange(len(codes))), vocabulary


def spelled(encoding, code, known=None, **options):
    batch, vocabulary = encoded(encoding, [bytes.fromhex(code)], known and [bytes.fromhex(known)], **options)
    return " ".join(vocabulary.words[token] for token in batch["tokens"])


def test_the_papers_example():
    assert spelled(DeepPMEncoding, "415c c7448ef000000000") == (
        "<BLOCK_START> pop r12 <END> <START> mov dword ptr [ rsi + rcx * 4 - <NUM_1_BYTES> ] , "
        "<ZERO_4_BYTES> <BLOCK_END>"
    )


@pytest.mark.parametrize(
    ("code", "tokens"),
    [
        ("83c001", "add eax , <NUM_1_BYTES>"),
        ("0501000000", "add eax , <NUM_4_BYTES>"),
        ("4883e4f0", "and rsp , - <NUM_1_BYTES>"),
        ("48b80100000000000000", "mov rax , <NUM_8_BYTES>"),
        ("d1e0", "shl eax , 1"),
        ("c8100000", "enter <NUM_2_BYTES> , <ZERO_1_BYTES>"),
        ("8b4500", "mov eax , dword ptr [ rbp + <ZERO_1_BYTES> ]"),
        ("488d0500000000", "lea rax , [ rip + <ZERO_4_BYTES> ]"),
        ("62f17c48104810", "vmovups zmm1 , zmmword ptr [ rax + <NUM_1_BYTES> ]"),  # 0x400, compressed
        ("64488b042528000000", "mov rax , qword ptr fs : [ <NUM_4_BYTES> ]"),
    ],
)
def test_an_x86_constant_is_as_wide_as_its_encoding(code, tokens):
    assert spelled(DeepPMEncoding, code) == f"<BLOCK_START> {tokens} <BLOCK_END>"


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("ldr r0, [r1, #-4]!", "ldr r0 , [ r1 , # - <NUM_1_BYTES> ] !"),
        ("push {r4-r7, lr}", "push { r4 - r7 , lr }"),
        ("vadd.f32 s0, s1, s2", "vadd.f32 s0 , s1 , s2"),
        ("movw r3, #256", "movw r3 , # <NUM_2_BYTES>"),
        ("MOV x0, #0x10000", "mov x0 , # <NUM_4_BYTES>"),
        ("cmp w1, #0", "cmp w1 , # <ZERO_1_BYTES>"),
        ("fmov d0, #-1.5e+00", "fmov d0 , # - <NUM_4_BYTES>"),
        ("fmla v0.4s, v1.4s, v2.s[3]", "fmla v0.4s , v1.4s , v2.s [ 3 ]"),
    ],
)
def test_the_splitter_reads_arm(text, tokens):
    assert split_instruction(text) == tokens.split()


@pytest.mark.parametrize(
    ("code", "tokens"),
    [
        ("4801d8", "add <SRCS> rax rbx <DSTS> rax"),
        ("c7448ef000000000", "mov <SRCS> <CONST> <DSTS> <MEM> rsi rcx <CONST> </MEM>"),
        ("48f7f1", "div <SRCS> rcx rax rdx <DSTS> rax rdx"),
        ("415c", "pop <SRCS> rsp <MEM> rsp </MEM> <DSTS> r12 rsp"),
        ("ff30", "push <SRCS> <MEM> rax </MEM> rsp <DSTS> rsp <MEM> rsp <CONST> </MEM>"),
        ("488d0500000000", "lea <SRCS> <MEM> rip </MEM> <DSTS> rax"),
    ],
)
def test_ithemal_lists_sources_and_destinations(code, tokens):
    assert spelled(IthemalEncoding, code) == f"{tokens} <END>"


def test_a_word_that_training_lacked_is_unknown():
    assert spelled(DeepPMEncoding, "5b", known="58") == "<BLOCK_START> pop <UNK> <BLOCK_END>"


def test_the_final_branch_is_read_only_in_a_loop():
    assert spelled(DeepPMEncoding, "58 75fd") == "<BLOCK_START> pop rax <BLOCK_END>"
    assert spelled(DeepPMEncoding, "58 75fd", with_branch=True).endswith("<NUM_1_BYTES> <BLOCK_END>")


@pytest.mark.parametrize("scope", ["block", "intra", "inter"])
def test_a_grid_holds_every_item_once_and_keeps_each_sequence_in_one_row(scope):
    batch, _ = encoded(DeepPMEncoding, lawful_labels(40, longest=12).codes)
    grid, (cells, owner, position, length) = batch[f"{scope}_grid"], batch[f"{scope}_items"]
    assert grid[grid != PADDING].tolist() == grid.flat[cells].tolist() == list(range(len(cells)))
    assert ((cells - position) // grid.shape[1] == cells // grid.shape[1]).all()
    assert (np.bincount(owner)[owner] == length).all()


@pytest.mark.parametrize(
    ("isa", "source", "tokens"),
    [
        ("aarch64", "adds x0, x1, #4", "adds x|<SRCS>|<R3>|<CONST>|<DSTS>|<R2>|<R82>"),
        ("aarch64", "ldr w0, [x1, x2]", "ldr w|<SRCS>|<MEM>|<R3>|<R4>|</MEM>|<DSTS>|<R2>"),
        ("thumb", "str r0, [r1, #8]", "str r|<SRCS>|<R2>|<DSTS>|<MEM>|<R3>|<CONST>|</MEM>"),
        ("thumb", "pop {r4, r5}", "pop {r*2}|<SRCS>|<MEM>|<R15>|</MEM>|<DSTS>|<R6>|<R7>|<R15>"),
    ],
)
def test_ithemal_reads_arm(isa, source, tokens):
    assert list(IthemalEncoding.tokenize([assemble(source, isa)], isa)) == [(*tokens.split("|"), "<END>")]
