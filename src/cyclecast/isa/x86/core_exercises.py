"""Exercises of a core's own figures: its front end, its queues, its bypasses and its way with memory.

Those that show one figure are named for it. The others are for a fit through the pipeline.
"""

from collections.abc import Collection, Iterator
from itertools import combinations_with_replacement

from cyclecast.isa.exercise import FIGURE, STEP, Exercise
from cyclecast.isa.x86.encode import assemble

_Text = tuple[str, str, int]  # a subject, its instructions, and the copies of the subject that they hold
_WIDTHS = {4: "mov eax", 8: "mov rax", 16: "movups xmm0", 32: "vmovups ymm0", 64: "vmovups zmm0"}
_STEP = "xor rax, rdx"
_NEEDS = {32: "AVX", 64: "AVX512F"}
_DOMAINS = {
    "vector": "paddd xmm0, xmm1",
    "shuffle": "pshufd xmm0, xmm0, 27",
    "add": "addps xmm0, xmm1",
    "multiply": "mulps xmm0, xmm1",
    "vector-multiply": "pmullw xmm0, xmm1",
}
_FILLERS = {
    "window": "nop m16[rax+rax*1+1]",
    "scheduler": "lea r8, [rax+rbx]",
    "vector_scheduler": "pshufd xmm2, xmm0, 27",
    "load_queue": "mov r8, [rsi]",
    "store_queue": "mov [rsi], r8",
    "memory_scheduler": "mov r8, [rsi+rax]",
}


def core_exercises(extensions: Collection[str]) -> Iterator[Exercise]:
    widths = [size for size in _WIDTHS if size not in _NEEDS or _NEEDS[size] in extensions]
    texts = (*_front_end(), *_loads(widths), *_stores(widths), *_forwarding(widths), *_aliasing(widths))
    for subject, text, copies in (*texts, *_bypasses(), *_queues()):
        closing = {
            "vector to general": text.count("movq rax, xmm0"),
            STEP: 2 * text.count("and ebx, 0") + text.count(_STEP),
        }
        beside = {what: count for what, count in closing.items() if count}
        yield Exercise(assemble(text), FIGURE, subject, copies, beside)


def _load(size: int, address: str) -> str:
    return f"{_WIDTHS[size]}, [{address}];"


def _store(size: int, address: str) -> str:
    mnemonic, register = _WIDTHS[size].split()
    return f"{mnemonic} [{address}], {register};"


def _front_end() -> Iterator[_Text]:
    yield "taken_branch", "nop", 1
    work = ["add r8, rbx;", "xorps xmm1, xmm1;", "mov r9, [rsi];", "add r10, rbx;", "mov r11, rbx;", "nop;"]
    for slots in (*range(1, 21), 23, 27, 31, 39, 47, 63, 95):
        yield "branch_ends_issue" if slots > 8 else "small loop", f"{_FILLERS['window']};" * slots, 1
        yield "small loop", "".join(work[place % len(work)] for place in range(slots)), 1
    for count in (4, 6, 7, 9, 12, 13, 19):
        yield "long instructions", "lea r8, [rbx+rbp*2+4096];nop m32[rax+rax*1+4096];" * count, 1
    for count in (3, 4, 6, 8, 12):
        idle = f"{_FILLERS['window']};" * 5
        yield "splits_indexed", "xor ebx, ebx;" + f"cmp [rsi+rbx], r8; {idle}" * count, 1
        yield "indexed store", "xor ebx, ebx;" + f"mov [rsi+rbx], r8; {idle}" * count, 1


def _loads(widths: list[int]) -> Iterator[_Text]:
    """Every word of the timer's memory points to another."""
    yield "load_latency", "mov rax, [rax];" * 12, 12
    yield "indexed_load", "xor ebx, ebx;" + "mov rax, [rax+rbx*8];" * 12, 12
    yield "load chain", "xor ebx, ebx;" + "mov rax, [rax+rbx];" * 12, 12
    yield "load chain", "mov rax, [rax+8]; add rax, 8;" * 6, 6
    yield "load chain", "movzx eax, m8[rsi+rbx]; movzx ebx, al;" * 6, 6
    yield "vector_load_latency", "movups xmm0, [rax]; movq rax, xmm0;" * 6, 6
    for size in widths[3:]:
        yield "wide_load", (_load(size, "rax") + "vmovq rax, xmm0;") * 6, 6
    for name, offset in (("whole load", 0), ("split_load", 60)):
        yield name, f"mov rbx, [rsi+{offset}]; and ebx, 0; add rsi, rbx;" * 4, 4
    for size in widths:
        for offset, step in ((0, size), (0, 64), (62, 64), (4, size)):
            yield "loads", "".join(_load(size, f"rsi+{offset + step * n}") for n in range(24)), 24


def _stores(widths: list[int]) -> Iterator[_Text]:
    def stores(size: int, offset: int, step: int) -> str:
        return "".join(_store(size, f"rsi+{offset + step * n}") for n in range(24))

    names = {(4, 0, 4): "store_to_same_line"}
    names |= {(64, 0, 64): "store_of_512_bits", (8, 62, 64): "split_store"}
    yield "narrow_store", "".join(f"mov [rsi+{n}], al;" for n in range(24)), 24
    for size in widths:
        for offset, step in dict.fromkeys(((0, size), (0, 64), (62, 64), (4, size), (0, 0))):
            yield names.get((size, offset, step), "stores"), stores(size, offset, step), 24
        two = (_store(size, f"{base}+{size * n}") for n in range(12) for base in ("rsi", "rdi"))
        yield "store_to_new_line" if size == 8 else "stores to two lines", "".join(two), 24
        for loads in (1, 2, 3):
            text = "".join(
                "".join(_load(size, f"rsi+{size * n + 512 * k}") for k in range(loads))
                + _store(size, f"rdi+{2048 + size * n}")
                for n in range(8)
            )
            yield "loads and stores", text, 8


def _forwarding(widths: list[int]) -> Iterator[_Text]:
    """Each link has a step, without which a load that takes no time would show only the pace of stores."""
    yield "same_operand_forwarding", f"mov [rsi+8], rax; mov rax, [rsi+8]; {_STEP};" * 6, 6
    there = f"mov [rsi+8], rax; add rsi, 8; mov rax, [rsi]; {_STEP};"
    back = f"mov [rsi+8], rax; sub rsi, 8; mov rax, [rsi+16]; {_STEP};"
    yield "same_base_forwarding", (there + back) * 3, 6
    yield "forwarding", "lea rdi, [rsi+8];" + f"mov [rsi], rax; mov rax, [rdi-8]; {_STEP};" * 6, 6
    yield "vector_forwarding", "movups [rsi], xmm0; movups xmm0, [rsi];" * 6, 6
    yield "failed_forwarding", "mov [rsi], eax; mov rax, [rsi];" * 6, 6
    others = (
        "add rsi, 8; lea rdi, [rsi+8]; mov [rsi], rax; mov rax, [rdi-8]; add rax, rbx",
        "mov [rsi], rax; movzx eax, m16[rsi+2]",
        "add [rsi], rax",
        "add m32[rsi], 1",
        "add m8[rsi], 1",
        "add m16[rsi], 1",
        "push rax; pop rax",
        "mov [rsp+8], eax; mov eax, [rsp+8]; add eax, ebx",
        "mov [rsi], al; movzx eax, m8[rsi]",
        "mov [rsi], rax; mov eax, [rsi+4]",
        "mov [rsi], rax; add rax, [rsi]",
        "mov [rip+64], rax; mov rax, [rip+57]",
        "xor ebx, ebx; mov [rsi+rbx*8], rax; mov rax, [rsi+rbx*8]",
        "mov [rsi], rax; movq xmm0, m64[rsi]; movq m64[rsi+8], xmm0; mov rax, [rsi+8]",
        "movsd m64[rsi], xmm0; movsd xmm0, m64[rsi]; addsd xmm0, xmm1",
        "movups [rsi], xmm0; movss xmm0, m32[rsi+4]",
        "movss m32[rsi], xmm0; movups xmm0, [rsi]",
        "movups [rsi], xmm0; movups xmm0, [rsi+4]",
        *(_store(size, "rsi") + _load(size, "rsi") for size in widths[3:]),
    )
    yield from (("forwarded chain", text, 1) for text in others)
    for links in (1, 3, 6):
        late = "imul rbx, rbx;" * links + "and ebx, 0; mov [rdi+rbx+2048], r8;"
        yield "waits_for_store_addresses", late + "mov rbx, [rsi];", 1
        yield "waits_for_store_addresses", late + "mov rax, [rax];", 1


def _aliasing(widths: list[int]) -> Iterator[_Text]:
    """A copy whose target is a whole number of pages and a little from its source. rdi is 256 bytes ahead."""
    for size in widths[1:]:
        for distance in (0, size, 2 * size, 4 * size, 8 * size, 16 * size, 2048):
            pairs = (
                _load(size, f"rsi+{size * n}") + _store(size, f"rdi+{size * n + distance - 256}")
                for n in range(16)
            )
            yield "4K aliasing", "".join(pairs), 16
    for distance in (0, 8, 64, 512):
        yield "4K aliasing", f"mov [rdi+{distance - 256}], rbx; mov rbx, [rsi]; and ebx, 0; add rsi, rbx", 1


def _bypasses() -> Iterator[_Text]:
    for first, second in combinations_with_replacement(_DOMAINS, 2):
        yield f"bypass {first} and {second}", f"{_DOMAINS[first]}; {_DOMAINS[second]};" * 6, 6
    for name, text in _DOMAINS.items():
        yield f"bypass from a load to {name}", f"movups [rsi], xmm0; movups xmm0, [rsi]; {text};" * 4, 4


def _queues() -> Iterator[_Text]:
    """A slow chain starts afresh in each iteration, and overlaps the next if the filler leaves room."""
    for name, filler in _FILLERS.items():
        slow = "xor eax, eax;" + "imul rax, rax;" * 30
        if name == "vector_scheduler":
            slow = "xorps xmm0, xmm0;" + "mulps xmm0, xmm0;" * 24
        for count in (8, 16, 32, 48, 64, 80, 112, 160, 224, *((320, 448, 576) if name == "window" else ())):
            yield name, slow + f"{filler};" * count, 1
