from random import Random

import iced_x86 as iced
import numpy as np
import pytest
from assembling import assemble

from cyclecast.analysis import addresses
from cyclecast.analysis.addresses import LOAD, follow_addresses
from cyclecast.analysis.dependencies import FIRST_MEMORY_KIND, RETIREMENT_KIND, find_edges
from cyclecast.compiled import Scan
from cyclecast.isa.blocks import decode_blocks
from cyclecast.isa.control import signed
from cyclecast.isa.operands import tabulate_operands
from cyclecast.isa.x86 import decode, heads
from cyclecast.isa.x86.cpus import extensions, identify
from cyclecast.isa.x86.describe import describe
from cyclecast.isa.x86.generate import exercises
from cyclecast.networks.graph import IS_DOUBTFUL, IS_TRACKED, GraphEncoding
from cyclecast.networks.vocabulary import Vocabulary


def analyse(text):
    blocks = decode_blocks([assemble(text)], "x86-64")
    operands = tabulate_operands(blocks)
    followed = follow_addresses(blocks, operands)
    return followed, find_edges(blocks, operands, followed).rows.tolist()


def certain_edges(text):
    """(producer, consumer, iterations between them)"""
    return {tuple(row[:3]) for row in analyse(text)[1] if not (IS_DOUBTFUL[row[3]] or IS_TRACKED[row[3]])}


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("add rax, rbx", {(0, 0, 1)}),
        ("mov rax, rbx", set()),
        ("xor eax, eax; add eax, ebx", {(0, 1, 0)}),
        ("vpxor xmm0, xmm1, xmm1; vpaddd ymm1, ymm0, ymm2", {(0, 1, 0)}),
        ("mov al, bl", {(0, 0, 1)}),
        ("cmp rsi, rdi; cmovb rax, rbx", {(0, 1, 0), (1, 1, 1)}),
        ("adc rax, 0; dec rcx", {(0, 0, 1), (1, 1, 1)}),  # dec leaves the carry alone
        ("mul rbx; mov rbx, rdx", {(0, 0, 1), (0, 1, 0), (1, 0, 1)}),
        ("mov rax, [rax]", {(0, 0, 1)}),
        ("vaddps zmm0 {k1}, zmm1, zmm2", {(0, 0, 1)}),
        ("vaddps zmm0 {k1} {z}, zmm1, zmm2", set()),
        ("nop dword ptr [rax]; inc rax", {(1, 1, 1)}),
        ("push rax; push rbx", set()),
        ("popcnt rax, rbx", set()),
        ("vpcmpeqb ymm5, ymm5, ymm5", set()),
    ],
)
def test_register_dependencies(text, edges):
    assert certain_edges(text) == edges


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("add qword ptr [rdi], 1", [(0, 0, 1, addresses.SAME_OPERAND)]),
        ("mov [rdi], rax; mov rbx, [rsi]", []),
        ("mov [rdi], rax; mov rbx, [rdi+8]", []),
        ("mov [rdi], rax; mov ebx, [rdi]", [(0, 1, 0, addresses.SAME_START)]),
        ("mov [rdi], rax; mov ebx, [rdi+4]", [(0, 1, 0, addresses.INSIDE)]),
        ("mov [rdi], eax; mov rbx, [rdi]", [(0, 1, 0, addresses.PARTIAL)]),
        ("mov [rdi+24], rax; lea rsi, [rdi+8]; mov rbx, [rsi+16]", [(0, 2, 0, addresses.SAME_BYTES)]),
        ("push rax; pop rbx", [(0, 1, 0, addresses.SAME_OPERAND)]),
        ("add [rdi], rax; add rdi, 8", []),
        ("mov rax, [rdi+rcx*8-16]; mov [rdi+rcx*8], rax; inc rcx", [(1, 0, 2, addresses.SAME_OPERAND)]),
        ("mov rax, [rbp-8]; inc dword ptr [rax]", [(1, 1, 1, addresses.SAME_OPERAND)]),
        (
            "1: mov [rip+1b+256], rax; mov rbx, [rip+1b+256]; mov rcx, [rip+1b+512]",
            [(0, 1, 0, addresses.SAME_OPERAND)],
        ),
        ("vmovups [rdi+128], zmm0; mov rax, [rdi+136]", [(0, 1, 0, addresses.INSIDE)]),  # EVEX scales disp8
    ],
)
def test_loads_find_their_stores(text, expected):
    rows = [row for row in analyse(text)[1] if FIRST_MEMORY_KIND <= row[3] < RETIREMENT_KIND]
    assert [(*row[:3], row[3] - FIRST_MEMORY_KIND) for row in rows] == expected


def test_a_failed_forward_waits_for_the_one_before_its_store():
    rows = analyse("mov [rdi], eax; mov rbx, [rdi]; mov [rsi], eax; mov rcx, [rsi]")[1]
    assert {tuple(row[:3]) for row in rows if row[3] == RETIREMENT_KIND} == {(3, 1, 1), (1, 3, 0)}


def test_strides_follow_the_index():
    assert analyse("movsxd rdx, ecx; mov eax, [rdi+rdx*4]; sub ecx, 3")[0].stride[1, LOAD] == -12


def test_final_branches_count_but_stay_out_of_the_body():
    codes = [assemble("1: inc rax; jne 1b"), b"\xc3", b"\xc3\x90", b"\x90\x48", b"\x90"]
    blocks = decode_blocks(codes, "x86-64")
    assert (blocks.counts[:2].tolist(), blocks.lengths.tolist()) == ([2, 1], [1, 0, 0, 0, 1])
    assert "not one block" in blocks.faults[2]
    assert "offset 1" in blocks.faults[3]
    assert decode_blocks(codes[:2], "x86-64", with_branch=True).lengths.tolist() == [2, 1]


def test_compiled_and_interpreted_scans_agree_on_every_form(monkeypatch):
    random = Random(1)
    pieces = [piece for body in exercises(extensions("znver5"), random) for piece in body]
    codes = [b"".join(random.sample(pieces, random.randint(1, 30))) for _ in range(300)]
    batches = []
    for way in ("interpreted", "compiled"):
        monkeypatch.setattr(Scan, "suited_to", lambda scan, _, way=way: getattr(scan, way))
        blocks = decode_blocks(codes, "x86-64")
        assert not blocks.faults
        vocabulary = Vocabulary(["?", *sorted(GraphEncoding.words(blocks))], "?")
        batches.append(GraphEncoding(blocks, vocabulary).batch(np.arange(len(blocks))))
    for name, array in batches[0].items():
        np.testing.assert_array_equal(array, batches[1][name], name)


def described_alone(code):
    """The record and the constants, from iced-x86 on this one instruction."""
    decoded = (decoder := iced.Decoder(64, code)).decode()
    at, plain, constants = decoder.get_constant_offsets(decoded), bytearray(code), []
    for start, size in (
        (at.displacement_offset, at.displacement_size),
        (at.immediate_offset, at.immediate_size + at.immediate_size2),
    ):
        constants.append(int.from_bytes(code[start : start + size], "little", signed=True))
        plain[start : start + size] = b"\1".ljust(size, b"\0")[:size]
    if at.displacement_size == 1:  # which EVEX scales
        constants[0] = signed(decoded.memory_displacement, 32)
    return describe(iced.Decoder(64, plain).decode()), *constants


@pytest.mark.parametrize("room", [heads._MOST_ENTRIES, 1 << 17])
def test_what_is_learned_from_one_encoding_holds_for_those_that_share_it(monkeypatch, room):
    monkeypatch.setattr(heads, "_MOST_ENTRIES", room)
    monkeypatch.setattr(decode, "_known", heads.Heads())
    random = Random(3)
    starts = [b"", b"", b"\x0f", b"\x0f\x0f", b"\xc4\xe3", b"\x62"]  # some end in an opcode or a register
    codes = [random.choice(starts) + random.randbytes(13) for _ in range(30_000)]
    codes += [code[: random.randrange(1, 7)] + random.randbytes(9) for code in codes]
    codes = [code[: len(first)] for code in codes if (first := iced.Decoder(64, code).decode())]
    codes += [piece for body in exercises(extensions("znver5"), random) for piece in body]
    blocks = decode_blocks(codes, "x86-64", with_branch=True)
    assert blocks.bodies() == codes
    for at, code in enumerate(codes):
        record = blocks.described(at)
        assert (record, blocks.displacement[at], blocks.immediate[at]) == described_alone(code), code.hex()


def test_random_bytes_decode_the_same_alone_and_together():
    random = Random(2)
    codes = [random.randbytes(random.randint(1, 12)) for _ in range(1500)]
    together = decode_blocks(codes, "x86-64")
    for index, code in enumerate(codes):
        alone = decode_blocks([code], "x86-64")
        assert (alone.pieces(0), alone.faults.get(0)) == (together.pieces(index), together.faults.get(index))


@pytest.mark.parametrize(
    ("vendor", "family", "model", "flags", "name"),
    [
        ("AuthenticAMD", 26, 2, "", "znver5"),
        ("AuthenticAMD", 25, 97, "", "znver4"),
        ("AuthenticAMD", 25, 33, "", "znver3"),
        ("GenuineIntel", 6, 158, "", "skylake"),
        ("GenuineIntel", 6, 85, "avx512_vnni", "cascadelake"),
        ("../Other", 7, 1, "", "other-7-1"),
    ],
)
def test_cpus_get_their_gcc_names(vendor, family, model, flags, name):
    assert (
        identify({"vendor_id": vendor, "cpu family": str(family), "model": str(model), "flags": flags})
        == name
    )
