"""Exercises of x86-64 forms: a chain through each input, and independent copies alone or beside other work.

They rely on the timer's starting state. rsi points to memory, and r15 is left for the loop's counter.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import cycle, islice
from random import Random

from iced_x86 import EncodingKind

from cyclecast.isa.exercise import ELEMENTS, IDLE, REPEATS, ROUND_TRIP, STEP, THROUGHPUT, Exercise
from cyclecast.isa.instruction import Read, Write
from cyclecast.isa.x86.encode import assemble, padded, register_name, unpadded
from cyclecast.isa.x86.registers import CARRY, OTHER_FLAGS, OVERFLOW, X87_TOP
from cyclecast.isa.x86.variants import (
    FILES,
    INDEX,
    R8,
    RAX,
    RBP,
    RBX,
    RCX,
    RDI,
    RDX,
    RSI,
    Variant,
    file_of,
    variants,
)

INTEGER, VECTOR = "integer operations", "vector logic operations"
X87_MOVE = "stack to stack"
LINKS = 12  # in a chain. The timer gives a body of this length few trips, so it is quick to measure
_VECTORS, _MASKS, _MMX = FILES["vector"], FILES["mask"], FILES["mmx"]
_TARGETS = {
    "general": (RAX, RCX, RDX, RDI, *range(R8, R8 + 7)),
    "vector": tuple(range(_VECTORS, _VECTORS + 13)),
    "mask": (_MASKS, *range(_MASKS + 4, _MASKS + 8)),
    "mmx": tuple(range(_MMX, _MMX + 6)),
}
_SOURCES = {
    "general": (RBX, RBP),
    "vector": (_VECTORS + 13, _VECTORS + 14, _VECTORS + 15),
    "mask": (_MASKS + 2, _MASKS + 3),
    "mmx": (_MMX + 6, _MMX + 7),
}
_SCRATCH = R8 + 6
_INPUTS = {Read.FIRST: "first", Read.SECOND: "second", Read.LATER: "later", Read.IMPLICIT: "implicit"}
_INPUTS |= {Read.MERGED: "merged", Read.FLAGS: "flags", Read.CARRY: "flags", Read.DOUBTFUL: "unneeded"}
_SETS = {CARRY: "setb", OVERFLOW: "seto", OTHER_FLAGS: "sete"}
_MOVES = {
    ("general", "general"): "movsxd {r64}, {from_r32}",
    ("general", "vector"): "{v}movd {xmm}, {from_r32}",
    ("vector", "general"): "{v}movd {r32}, {from_xmm}",
    ("vector", "vector"): "{v}movaps {xmm}, {from_xmm}",
    ("general", "mask"): "kmovw {k}, {from_r32}",
    ("mask", "general"): "kmovw {r32}, {from_k}",
    ("vector", "mask"): "vpcmpud {k}, {from_xmm}, {from_xmm}, 5",  # true in every lane
    ("mask", "vector"): "vpmovm2d {xmm}, {from_k}",
    ("mask", "mask"): "kmovw {k}, {from_k}",
    ("general", "mmx"): "movd {mm}, {from_r32}",
    ("mmx", "general"): "movd {r32}, {from_mm}",
    ("mmx", "mmx"): "movq {mm}, {from_mm}",
}
_KINDS = {"general": ("r64", "r32"), "vector": ("xmm",), "mask": ("k",), "mmx": ("mm",)}
_ORDINARY_FLOATS = (0x3FF3C0CA, 0x3FE5BF0B)  # from 0.5 to 2 in every precision, and with many bits set
_STRING_BYTES = (64, 2048)


class Body:
    """Instructions, and a count of those that are not the subject."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.beside: Counter[str] = Counter()

    def add(self, text: str, what: str | None = None) -> None:
        pieces = assemble(text)
        self.pieces += pieces
        if what and pieces:
            self.beside[what] += len(pieces)

    def extend(self, other: "Body", times: int = 1) -> None:
        self.pieces += other.pieces * times
        for what, count in other.beside.items():
            self.beside[what] += count * times

    def exercise(self, kind: str, subject: str, copies: int) -> Exercise:
        return Exercise(padded(self.pieces), kind, subject, copies, self.beside)


def _is_vex(variant: Variant) -> bool:
    return variant.decoded.encoding != EncodingKind.LEGACY


def _widest(variant: Variant) -> str:
    return max((kind for kind in variant.kinds if kind.endswith("mm") and kind != "mm"), default="xmm")


def _divides_floats(variant: Variant) -> bool:
    return variant.form.varies and "vector" in variant.files


def _values(variant: Variant, registers: Sequence[int], elements: int = 0) -> dict[int, int]:
    """What general registers must hold for it to run at all, or to do an ordinary amount of work."""
    if variant.mnemonic in ("div", "idiv"):
        is_narrow = variant.record.form.endswith(("8", "16"))
        divisor = dict.fromkeys(registers, 77 if is_narrow else 1009)
        return {RAX: 5000 if is_narrow else 10**9, RDX: 0} | divisor
    if "cl" in variant.operands:  # a count of nothing keeps the flags, which some cores take slowly
        return {RCX: 3}
    if variant.decoded.is_string_instruction:
        target = 0x2000000 if variant.mnemonic.startswith("cmps") else 0x2001800
        return {RSI: 0x2000000, RDI: target, RAX: 0x77777777, RCX: elements}
    return {}


def _renewal(variant: Variant, number: int, values: Mapping[int, int], keep_flags: bool = False) -> Body:
    """Gives the register a value that waits for nothing."""
    body, file = Body(), file_of(number)
    if file == "general" and (number in values or keep_flags):
        body.add(f"mov {register_name(number, 'r32')}, {values.get(number, 1)}", INTEGER)
    elif file in ("general", "flags"):
        name = register_name(number if file == "general" else RBP, "r32")
        body.add(f"xor {name}, {name}", IDLE)
    elif file == "mask":
        body.add(f"kxnorw {register_name(number, 'k')}, k3, k3", VECTOR)
    elif file == "mmx":
        body.add(f"movq {register_name(number, 'mm')}, mm7", VECTOR)
    elif variant.decoded.is_vsib and not variant.is_masked:
        body.add(f"vpcmpeqd {register_name(number, 'ymm')}, ymm14, ymm14", VECTOR)
    else:
        name = register_name(number, "xmm")
        body.add(f"vxorps {name}, {name}, {name}" if _is_vex(variant) else f"xorps {name}, {name}", IDLE)
    return body


def _opening(variant: Variant, sources: Sequence[int], changed: Sequence[int]) -> Body:
    """What an iteration starts with, so that no mask is empty and no operand is special."""
    body, kind = Body(), _widest(variant)
    if variant.decoded.is_vsib:
        index = register_name(INDEX, "xmm")
        body.add(f"vpxor {index}, {index}, {index}", IDLE)
    elif variant.is_masked:
        body.add("kxnorq k1, k3, k3", VECTOR)
    elif "maskmov" in variant.mnemonic:
        for number in sources:
            body.add(f"vcmpps {register_name(number, 'ymm')}, ymm15, ymm15, 15", VECTOR)
    if _divides_floats(variant):
        for place, number in enumerate([_VECTORS + 15, *sources]):
            name, address = register_name(number, kind), f"m32[rsi-{8 + 4 * place}]"
            body.add(f"mov {address}, {_ORDINARY_FLOATS[place % 2]}", "stores")
            spread = f"movss {name}, {address}; shufps {name}, {name}, 0"
            body.add(f"vbroadcastss {name}, {address}" if _is_vex(variant) else spread, "vector loads")
        constant = register_name(_VECTORS + 15, kind)
        for name in (register_name(number, kind) for number in changed):  # which keeps a chain unbroken
            target = f"{name}, {name}" if _is_vex(variant) else name
            v = "v" * _is_vex(variant)
            body.add(f"{v}andps {target}, {constant}; {v}orps {target}, {constant}", VECTOR)
    return body


def _carried(variant: Variant) -> list[int]:
    """The registers through which one copy would wait for the one before, with one flag for all."""
    written = {number for number, role in variant.record.writes if role != Write.TRACKED}
    found = dict.fromkeys(number for number, _ in variant.record.reads if number in written)
    flags = [number for number in found if file_of(number) == "flags"]
    return [number for number in found if file_of(number) not in ("flags", "x87")] + flags[:1]


def _move(body: Body, source: int, target: int, is_vex: bool) -> None:
    """Makes `target` wait for `source`."""
    files = file_of(source), file_of(target)
    if files[0] == "flags":
        body.add(f"{_SETS[source]} {register_name(_SCRATCH, 'r8')}", STEP)
        _move(body, _SCRATCH, target, is_vex)
    elif files == ("general", "flags"):
        body.add(f"cmp {register_name(source, 'r64')}, rbp", STEP)
    elif files in _MOVES:
        names = {kind: register_name(target, kind) for kind in _KINDS[files[1]]}
        names |= {f"from_{kind}": register_name(source, kind) for kind in _KINDS[files[0]]}
        what = STEP if files == ("general", "general") else " to ".join(files)
        body.add(_MOVES[files].format(v="v" * is_vex, **names), what)
    else:
        _move(body, source, _SCRATCH, is_vex)
        _move(body, _SCRATCH, target, is_vex)


def round_trips(extensions: Collection[str]) -> Iterator[Exercise]:
    """The moves that close other chains, there and back."""
    for files in _MOVES:
        is_there = "mask" not in files or "AVX512DQ" in extensions
        if is_there and files[0] <= files[1] and files != ("general", "general"):
            link, body, here, there = Body(), Body(), _TARGETS[files[0]][1], _TARGETS[files[1]][2]
            _move(link, here, there, "AVX" in extensions)
            _move(link, there, here, "AVX" in extensions)
            body.extend(link, LINKS // 2)
            yield body.exercise(ROUND_TRIP, " to ".join(files), LINKS // 2)


def _chain(variant: Variant, kind: str, source: int, result: int, has_avx: bool) -> Exercise:
    """From the register `source`, or from memory if that is rsi, to `result` and round again."""
    registers, written = variant.registers, [number for number, _ in variant.record.writes]
    values, file = _values(variant, registers), file_of(source)
    inputs = [number for number in registers if number not in written and number != source]
    carried = [n for n in _carried(variant) if n != source and not file == file_of(n) == "flags"]
    is_ring = source != result and {source, result} <= set(registers) and file == file_of(result)
    if is_ring and source not in written and not values:
        ring = (
            [RAX, RCX, RDX] if "r8h" in variant.kinds else [n for n in _TARGETS[file] if n not in registers]
        )
        ring = [number for number in ring if number not in dict(variant.record.reads)][-4:] or ring
        ring = ring if len(ring) > 2 else [source, result, *ring]
        body = _opening(variant, inputs, ring)
        for turn in range(LINKS):
            for number in carried:
                if number != result:
                    body.extend(_renewal(variant, number, values))
            places = {source: ring[turn % len(ring)], result: ring[(turn + 1) % len(ring)]}
            body.pieces.append(variant.encoded([places.get(number, number) for number in registers]))
        return _without_ports(body).exercise(kind, variant.form.name, LINKS)
    closing, link, body = Body(), Body(), _opening(variant, inputs, [result] * (file_of(result) == "vector"))
    if variant.is_masked and source == _MASKS + 1:  # the chain itself keeps the mask full
        body = Body()
    if source == RSI:
        _move(closing, result, _SCRATCH, has_avx)
        closing.add("and r14d, 0; add rsi, r14", STEP)
    elif source != result:
        _move(closing, result, source, has_avx)
    if source in values:
        name = register_name(source, "r32")
        closing.add(f"and {name}, 0; or {name}, {values[source]}", STEP)
    link.extend(closing, file == "flags")  # the loop's own `dec` would cut a chain in the flags
    for number in dict.fromkeys([*carried, *(n for n in values if n != source)]):
        link.extend(_renewal(variant, number, values, keep_flags=file == "flags"))
    link.pieces.append(variant.encoded(registers))
    link.extend(closing, file != "flags")
    copies = -(-LINKS // len(link.pieces))
    body.extend(link, copies := max(copies, LINKS if _divides_floats(variant) else 4))
    return _without_ports(body).exercise(kind, variant.form.name, copies)


def _without_ports(body: Body) -> Body:
    """Only what lengthens a chain counts beside it."""
    body.beside = Counter({what: n for what, n in body.beside.items() if what == STEP or " to " in what})
    return body


def chains(variant: Variant, has_avx: bool) -> Iterator[Exercise]:
    record = variant.record
    if variant.is_x87:
        yield from _x87_chains(variant)
        return
    results = {role: number for number, role in reversed(record.writes) if role != Write.TRACKED}
    if not results or variant.decoded.is_string_instruction or variant.decoded.is_stack_instruction:
        return
    result = results[min(results)]
    inputs = [(number, _INPUTS[role]) for number, role in record.reads if role in _INPUTS]
    flags = [each for each in inputs if file_of(each[0]) == "flags"]
    inputs = [each for each in inputs if each not in flags[1:]]
    if variant.decoded.is_vsib or "maskmov" in variant.mnemonic:  # a chain would spoil the mask
        inputs = [each for each in inputs if each[0] == result]
    if variant.mnemonic == "lea":
        inputs += [(number, "second") for number in variant.registers[1:2]]
    elif record.load.size and not record.store.size:
        inputs.append((RSI, "memory"))
    for number, name in inputs:
        yield _chain(variant, f"latency from {name}", number, result, has_avx)
    if result not in dict(record.reads) and file_of(result) != "flags":
        yield _chain(variant, "latency from destination", result, result, has_avx)
    needed = [each for each in inputs if each[1] != "unneeded" and each not in flags]
    for role, what in ((Write.OTHER_RESULT, "other_result"), (Write.FLAGS, "flags_result")):
        if needed and results.get(role, result) != result and not variant.decoded.is_vsib:
            yield _chain(variant, f"{what} from {needed[-1][1]}", needed[-1][0], results[role], has_avx)


def _x87_chains(variant: Variant) -> Iterator[Exercise]:
    """The stack is empty between iterations, so the value goes round through memory."""
    pops = -variant.decoded.fpu_stack_increment_info().increment
    is_arithmetic = variant.mnemonic.removesuffix("p").removesuffix("r")[1:] in ("add", "sub", "mul", "div")
    if (
        is_arithmetic or variant.mnemonic in ("fsqrt", "fabs", "fchs", "frndint")
    ) and not variant.uses_memory:
        body = Body()
        body.add("fld m32[rsi]", "x87 to x87")
        for _ in range(LINKS):
            body.add("fld1; fxch st0, st1" if variant.operands[:1] != ("st1",) else "fld1")
            body.pieces.append(variant.encoded(()))
            if not pops:
                body.add(*(("fstp st0",) if variant.operands[:1] == ("st1",) else ("fstp st1", X87_MOVE)))
        body.add("fstp m32[rsi]")
        yield body.exercise("latency from first", variant.form.name, LINKS)


def x87_round_trips() -> Iterator[Exercise]:
    yield Exercise(assemble("fld m32[rsi]; fstp m32[rsi]") * 6, ROUND_TRIP, "x87 to x87", 6, {})
    moves = "fld1; fxch st0, st1; fstp st1;" * 4 * LINKS
    yield Exercise(assemble(f"fld m32[rsi]; {moves} fstp m32[rsi]"), ROUND_TRIP, X87_MOVE, 2 * LINKS, {})


def targets(variant: Variant) -> dict[str, list[int]]:
    """The registers that its independent copies may write."""
    used = {number for number, _ in (*variant.record.reads, *variant.record.writes)} - set(variant.registers)
    found = {file: [n for n in pool if n not in used] or list(pool) for file, pool in _TARGETS.items()}
    if "r8h" in variant.kinds:
        found["general"] = [RAX, RCX, RDX]
    return found


def copies(
    variant: Variant, count: int, pools: Mapping[str, Sequence[int]], at: int = 0, elements: int = 0
) -> tuple[Body, list[Body], Body]:
    """What comes first, `count` copies that do not wait for each other, and what comes last."""
    record, closing = variant.record, Body()
    written, turns = dict(record.writes), {file: cycle(pool) for file, pool in pools.items()}
    unused = {file: iter(pool) for file, pool in _SOURCES.items()}
    if "r8h" in variant.kinds:
        unused["general"] = iter((RBX, RDX))
    fixed = [
        None if number in written else next(unused[file])
        for number, file in zip(variant.registers, variant.files, strict=True)
    ]
    sources = [number for number in fixed if number]
    values = _values(variant, sources, elements)
    opening, renewals = _opening(variant, sources, ()), Body()
    flags = [number for number, _ in record.reads if file_of(number) == "flags"]
    if flags and not set(flags) & set(written):  # or they would wait for the loop's counter
        opening.extend(_renewal(variant, flags[0], values))
    for number in _carried(variant):
        if number not in variant.registers:
            renewals.extend(_renewal(variant, number, values))
    for number in values.keys() - set(_carried(variant)):
        opening.extend(_renewal(variant, number, values))
    step = max(record.load.size, record.store.size, 8)
    pushed = variant.decoded.fpu_stack_increment_info().increment * -1 if variant.is_x87 else 0
    if variant.is_x87:
        if record.load.size and not variant.mnemonic.startswith("fi"):  # the timer's doubles are denormal
            opening.add(f"fldpi; fstp m{8 * record.load.size}[rsi+{at}]", VECTOR)
        step = 0 if record.load.size else 16
        opening.add("fldl2e; fldln2", VECTOR)
        closing.add("fstp st0; fstp st0", VECTOR)
    if moved := variant.decoded.stack_pointer_increment:
        closing.add(f"lea rsp, [rsp+{-moved * count}]", INTEGER)
    made = []
    for copy in range(count):
        body = Body()
        registers = [number or next(turns[file]) for number, file in zip(fixed, variant.files, strict=True)]
        body.extend(renewals)
        if _divides_floats(variant) and variant.registers[0] in _carried(variant):
            target, constant = (register_name(n, _widest(variant)) for n in (registers[0], _VECTORS + 15))
            body.add(f"{'v' * _is_vex(variant)}movaps {target}, {constant}", IDLE)
        if variant.decoded.is_vsib and len(registers) > 1:
            body.extend(_renewal(variant, registers[1], values))
        if variant.is_x87:
            _on_the_x87_stack(body, variant, variant.encoded(registers, at + copy * step), pushed)
        else:
            body.pieces.append(
                variant.encoded(
                    registers, at + copy % (LINKS if record.load.size and record.store.size else 24) * step
                )
            )
        made.append(body)
    return opening, made, closing


def _on_the_x87_stack(body: Body, variant: Variant, encoded: bytes, pushed: int) -> None:
    """It works on copies of the two constants below, and leaves the stack as it was."""
    changed = {number for number, _ in variant.record.writes if file_of(number) == "x87"}
    needs = max(
        -pushed, 2 if X87_TOP + 1 in changed else int(bool(changed) and X87_TOP in dict(variant.record.reads))
    )
    body.add("fld st1;" * needs, VECTOR)
    body.pieces.append(encoded)
    body.add("fstp st0;" * (needs + pushed), VECTOR)


def joined(opening: Body, parts: Sequence[Body], closing: Body) -> Body:
    body = Body()
    for part in (opening, *parts, closing):
        body.extend(part)
    return body


def independent(variant: Variant) -> Iterator[Exercise]:
    pools, name = targets(variant), variant.form.name
    if variant.form.repeats:
        for size in _STRING_BYTES:
            elements = size // variant.form.element_size
            body = joined(*copies(variant, 4, pools, elements=elements))
            yield Exercise(body.pieces, REPEATS, name, 4, {ELEMENTS: 4 * elements})
        return
    turn = len(pools[variant.files[0]]) if variant.kinds and not variant.is_x87 else LINKS
    # A core may follow only so many words from their stores to their next loads.
    is_short = variant.form.varies or (variant.record.load.size and variant.record.store.size)
    count = turn * max(1, round((LINKS if is_short else 2 * LINKS) / turn))
    yield joined(*copies(variant, count, pools)).exercise(THROUGHPUT, name, count)


def exercises(extensions: Collection[str], random: Random) -> Iterator[list[bytes]]:
    """Blocks for a corpus. For each form: one of its chains, and a few independent copies."""
    for variant in variants(extensions).values():
        is_skipped = variant.is_masked and not variant.decoded.is_vsib and random.random() < 0.8
        if not variant.form.repeats and not is_skipped:
            pools = {file: random.sample(pool, len(pool)) for file, pool in targets(variant).items()}
            yield joined(*copies(variant, random.randint(1, 5), pools)).pieces
            yield from (unpadded(chain.pieces) for chain in islice(chains(variant, "AVX" in extensions), 1))
