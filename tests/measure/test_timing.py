import random

import pytest
from iced_x86 import Decoder, Mnemonic
from measure.measuring import ADD, IMUL, about, assemble, needs_x86_linux, table_of

from cyclecast.errors import CyclecastError
from cyclecast.measure.campaign import Settings, measure_table
from cyclecast.measure.host.contention import WidthGate
from cyclecast.measure.host.cores import choose_cores
from cyclecast.measure.host.job import Rejected
from cyclecast.measure.host.runner import Runner, Samples, host_stubs
from cyclecast.measure.host.timer import Timer

pytestmark = needs_x86_linux

EVERY_REGISTER = "; ".join(
    f"lea {name}, [{name}]"
    for name in ["rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16))]
)
UNROLLED_CHAINS = {
    ADD: 1,
    IMUL: 3,
    f"{IMUL}; {ADD}; jne top": 4,
    f"{IMUL}; call top": 3,
    f"{IMUL}; {IMUL}; ret": 6,
    f".rept 300; {IMUL}; .endr": 900,
}
LOOP_CHAINS = {
    f"{IMUL}; add rcx, 4; cmp rcx, rdx; jne top": (3, "own"),
    f"{IMUL}; cmp edx, ecx; lea ecx, [rcx - 3]; jne top": (3, "own"),
    f"{IMUL}; {IMUL}; sub ecx, 1; jne top": (6, "own"),
    f"{IMUL}; mov ebx, [rsi + rcx]; add rcx, 4; cmp rcx, 400; jne top": (3, "own"),
    f"{IMUL}; add rcx, 4; cmp rcx, rdx; jb top": (3, "replaced"),
    f"{IMUL}; test rax, rax; jne top": (3, "replaced"),
    f"{IMUL}; cmp byte ptr [rsi], 0; jne top": (3, "appended"),
    IMUL: (3, "appended"),
    f".rept 3; {IMUL}; .endr; mov rbx, [rsi]; add rsi, 64; sub rcx, 1; jne top": (9, "own"),
    f".rept 3; {IMUL}; .endr; mov rbx, [rsi]; add rsi, rdi; sub rcx, 1; jne top": (9, "own"),
    f".rept 40; {IMUL}; .endr; jmp top": (120, "appended"),
    f".rept 8; {IMUL}; .endr; {EVERY_REGISTER}": (24, "memory"),
}
REASONS = {
    "ret": "is only a branch",
    f"{ADD}; jne top; {ADD}": "holds a branch before its end",
    ".byte 0x48": "does not decode",
    f"{ADD}; .byte 0x06": "does not decode",
    "syscall": "makes a system call",
    "int 0x80": "makes a system call",
    f"{ADD}; ud2": "holds a trap instruction",
    "hlt": "needs a privileged instruction",
    "xor ecx, ecx; div ecx": "divide error",
    "xor eax, eax; mov eax, [rax]": "cannot be mapped",
    "movaps [rax + 4], xmm0": "misaligned",
    "add rax, 4096; mov ebx, [rax]": "more than 48 pages",
    "v4fmaddps zmm0, zmm4, [rax]": "this CPU lacks",  # only Knights Mill has it
    ".fill 70000, 1, 0x90": "is longer than 65,536 bytes",
}


def rows_by_text(texts, settings):
    columns = measure_table(table_of(*texts), settings).columns
    return {text: {name: cells[row] for name, cells in columns.items()} for row, text in enumerate(texts)}


@pytest.fixture(scope="module")
def unrolled():
    return rows_by_text([*REASONS, *UNROLLED_CHAINS], Settings())


@pytest.fixture(scope="module")
def loops():
    return rows_by_text(list(LOOP_CHAINS), Settings("loop"))


@pytest.fixture(scope="module")
def runner():
    with Runner(choose_cores()[0]) as started:
        yield started


@pytest.mark.parametrize("text", UNROLLED_CHAINS)
def test_known_chains(unrolled, text):
    row = unrolled[text]
    assert (row["cycles"], row["reason"]) == (about(UNROLLED_CHAINS[text]), None)
    assert row["spread"] >= 0


@pytest.mark.parametrize("text", REASONS)
def test_every_rejected_block_has_its_reason(unrolled, text):
    assert unrolled[text]["cycles"] is None
    assert REASONS[text] in unrolled[text]["reason"]


@pytest.mark.parametrize("text", LOOP_CHAINS)
def test_known_loops(loops, text):
    cycles, control = LOOP_CHAINS[text]
    assert (loops[text]["cycles"], loops[text]["loop_control"]) == (about(cycles), control)


def holds(runner, job):
    """Blocks assert by dividing by a flag, which faults if it is clear."""
    try:
        runner.repeat(job, 1, cpu_seconds=1)
    except Rejected as rejection:
        assert "divide error" in str(rejection)
        return False
    return True


def word_at(address):
    return 0x12345000 + 64 * ((address // 8 * 0x9E3779B1 % 2**32) >> 26)


@pytest.mark.parametrize(
    "comparison",
    [
        f"cmp rbx, {0x01000000 + 3 * 0x111100}",
        f"cmp rsp, {0x01000000 + 4 * 0x111100}",
        f"cmp r15, {0x01000000 + 15 * 0x111100}",
        f"cmp qword ptr [0x5000ff8], {word_at(0x5000FF8)}",
        f"cmp qword ptr fs:[0x28], {word_at(0x01000000 + 16 * 0x111100 + 0x28)}",
        "pshufd xmm0, xmm15, 255; movd ecx, xmm0; cmp ecx, 0x3f800000",
        "mov ecx, 1; movd xmm0, ecx; addss xmm0, xmm0; movd ecx, xmm0; test ecx, ecx",  # a denormal is 0
        "lea rcx, [rip + top + 1000]; lea rsi, [rip + top + 1001]; sub rsi, rcx; cmp rsi, 64",
        "lea rcx, [rip + top + 1000]; lea rsi, [rip + top + 1000]; cmp rsi, rcx",
    ],
)
def test_blocks_start_in_the_documented_state(runner, comparison):
    for condition, expected in (("sete", True), ("setne", False)):
        block = assemble(f"{comparison}; {condition} cl; mov eax, 1; div cl")
        assert holds(runner, host_stubs().plan_unrolled(block).jobs[0]) == expected


def test_every_copy_uses_the_same_slot():
    job = host_stubs().plan_unrolled(assemble("add dword ptr [rip + 77], 1")).jobs[0]
    decoded = Decoder(64, job.code[job.fewer.offset :], ip=job.fewer.offset)
    targets = [each.ip_rel_memory_address for each in decoded if each.mnemonic == Mnemonic.ADD]
    assert len(targets) == 500 + 1000
    assert len(set(targets)) == 1
    assert targets[0] % 64 == 0


@pytest.mark.parametrize(
    "ending",
    [
        "add rsi, 8; cmp rsi, rdi; jne top",
        "cmp edi, esi; lea esi, [rsi - 3]; jne top",
        "sub rsi, 8; add rsi, 2; cmp rsi, -1; jne top",
        "dec esi; jne top",
        "add rsi, 16; jne top",
        "cmp rsi, rdi; jb top",
        f"{EVERY_REGISTER}; jmp top",
    ],
)
def test_loops_run_exactly_the_planned_trips(runner, ending):
    start = 0x01000000 + 3 * 0x111100

    def reaches(trips):
        block = assemble(f"inc ebx; cmp ebx, {start + trips}; setne cl; mov eax, 1; div cl; {ending}")
        return not holds(runner, host_stubs().plan_loop(block).jobs[-1])

    assert (reaches(4), reaches(5)) == (True, False)


def test_random_bytes_get_a_label_or_a_reason():
    generator = random.Random(4)
    table = table_of().with_columns(
        hex=[generator.randbytes(generator.randint(1, 6)).hex() for _ in range(200)]
    )
    for definition in ("unrolled", "loop"):
        columns = measure_table(table, Settings(definition, passes=1)).columns
        assert all(
            (cycles is None) == bool(reason)
            for cycles, reason in zip(columns["cycles"], columns["reason"], strict=True)
        )
        assert any(columns["cycles"])


class SharedCore:
    """Stands in for a runner whose sibling thread is busy whenever `busy()` says so."""

    def __init__(self, busy):
        self.busy = busy

    def sample(self, job, probe_limit, use_counter=False):
        if use_counter:
            raise Rejected("no counter")
        slowdown = 1.6 if self.busy() else 1
        if 0.3 * slowdown > probe_limit:
            return None
        extra = 4 * job.extra_executions * (slowdown if job.extra_executions < 500 else 1)
        return Samples(*((ticks,) * 15 for ticks in (1000, 1000 + extra, 3000, 900 * slowdown)))


def test_samples_from_a_shared_core_are_never_used():
    generator = random.Random(1)
    timer = Timer(SharedCore(lambda: generator.random() < 0.8), WidthGate())
    timer.survey()
    wide = host_stubs().plan_unrolled(b"\x90" * 8).jobs[0]
    assert {timer.time(wide).cycles for _ in range(100)} == {1}


def test_a_core_that_stays_shared_is_reported(monkeypatch):
    core = SharedCore(lambda: False)
    timer = Timer(core, WidthGate())
    timer.survey()
    core.busy = lambda: True
    monkeypatch.setattr("cyclecast.measure.host.timer.PATIENCE_SECONDS", 0)
    with pytest.raises(CyclecastError, match="too busy"):
        timer.time(host_stubs().plan_unrolled(b"\x90").jobs[0])


def test_the_gate_ignores_freaks_and_tightens_on_evidence():
    gate = WidthGate()
    for probe in [0.5] * 50 + [0.1] * 2:
        gate.observe(probe)
    assert 0.5 < gate.limit < 0.55
    for probe in [0.3] * 10:
        gate.observe(probe)
    assert 0.3 < gate.limit < 0.33
    assert gate.quiet_share() == 12 / 62


@pytest.mark.parametrize("definition", ["unrolled", "loop"])
def test_an_access_with_an_empty_mask_finds_its_page(definition):
    """Unmapped, each would take hundreds of cycles."""
    table = table_of("vmaskmovps ymm0, ymm1, [rsi]", "vpmaskmovq ymm0, ymm1, [rdi]; add rdi, 32; jne top")
    assert max(measure_table(table, Settings(definition, passes=1)).column("cycles")) < 15
