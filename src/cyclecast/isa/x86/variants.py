"""One way to write each x86-64 form that a CPU has, with its registers left open."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

import iced_x86 as iced

from cyclecast.isa.instruction import Form, Instruction, Read
from cyclecast.isa.x86.describe import describe
from cyclecast.isa.x86.encode import IMMEDIATES, STRINGS, encode, opcodes, operand_kinds, register_name
from cyclecast.isa.x86.forms import built_from, form_of
from cyclecast.isa.x86.names import Constant
from cyclecast.isa.x86.traits import operation_of

# The number of each file's first register.
FILES = {"general": 2, "vector": 18, "mask": 50, "mmx": 58, "x87": 66, "flags": 74}
RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8 = range(2, 11)
_FILE_OF_KIND = {"xmm": "vector", "ymm": "vector", "zmm": "vector", "k": "mask", "mm": "mmx"}
_KINDS = {"R8", "R16", "R32", "R64", "XMM", "YMM", "ZMM", "K", "MM"}
_LITERALS = {kind: kind.lower() for kind in ("AL", "CL", "AX", "EAX", "RAX", "ST0", *STRINGS)}
_LITERALS |= dict.fromkeys(IMMEDIATES, "3") | {"IMM8_CONST_1": "1", "STI_OPCODE": "st1"}
_BASELINE = re.compile(r"INTEL\d+6?|X64|CMOV|CX8|CMPXCHG16B|SSE2?|MULTIBYTENOP|MMX|FPU\d*|PAUSE|TSC|RDTSCP")
_COMMON = re.compile(r"INTEL.*|X64|CMOV|MULTIBYTENOP|S?SSE[234_1]*|AVX2?|FMA|BMI\d|POPCNT|LZCNT|MOVBE")
# A hypervisor or the kernel may trap these, or they change the state that the others run in.
_LEFT_OUT = re.compile(
    r"cpuid|rd(rand|seed|pmc|pkru)|wr.*|s[gil]dt|smsw|str|lar|lsl|ver[rw]|l[fgs]s|ldmxcsr|vldmxcsr|std|xlatb"
    r"|u?monitor.*|u?mwait.*|tpause|serialize|.*tile.*|xgetbv|reservednop|movdir.*|v?maskmov(q|dqu)"
    r"|f(n?(init|save|stenv|clex|eni|disi|setpm)|rstor|ldenv|ldcw|incstp|decstp|freep?|bld|bstp|stpnce)"
)
_HIGH_BYTES = {"mov", "movzx", "movsx", "test", "cmp", "and", "or", "xor", "add", "sub"}
_ADDRESSES = ("[{1}+8]", "[rip+8]", "[{1}+{2}]", "[{1}+{2}+8]", "[{1}+{2}*4]", "[{1}+{2}*4+8]")
_MEMORY = "[rsi+{at}]"
INDEX = FILES["vector"] + 15  # of a gather or a scatter


def file_of(number: int) -> str:
    return next(name for name, first in reversed(FILES.items()) if number >= first)


@dataclass(frozen=True)
class Variant:
    code: Constant
    operands: tuple[str, ...]  # `{0}` stands for the first open register, and `{at}` for a displacement
    kinds: tuple[str, ...]  # of the open registers
    marks: tuple[str, ...] = ()

    def encoded(self, registers: Sequence[int], at: int = 0) -> bytes:
        names = list(map(register_name, registers, self.kinds))
        return encode(self.code, tuple([text.format(*names, at=at) for text in self.operands]), self.marks)

    @cached_property
    def files(self) -> list[str]:
        return [_FILE_OF_KIND.get(kind, "general") for kind in self.kinds]

    @cached_property
    def registers(self) -> list[int]:
        """Distinct ones, which no instruction uses implicitly."""
        if "r8h" in self.kinds:
            return [RDX, RBX][: len(self.kinds)]
        return [R8 + n if file == "general" else FILES[file] + 2 + n for n, file in enumerate(self.files)]

    @cached_property
    def decoded(self) -> iced.Instruction:
        return iced.Decoder(64, self.encoded(self.registers)).decode()

    @cached_property
    def record(self) -> Instruction:
        return describe(self.decoded)

    @cached_property
    def form(self) -> Form:
        return form_of(self.record)

    @property
    def mnemonic(self) -> str:
        return operation_of(self.code).name

    @property
    def family(self) -> str:
        return operation_of(self.code).family

    @cached_property
    def is_x87(self) -> bool:
        return "FPU" in operation_of(self.code).features

    @property
    def is_masked(self) -> bool:
        return self.decoded.has_op_mask

    @property
    def uses_memory(self) -> bool:
        return bool(self.record.load.size or self.record.store.size)

    @property
    def only_moves(self) -> bool:
        """Whether it is a plain load or a plain store."""
        if self.record.store.size:
            is_move = re.fullmatch(r"[vk]?mov(?!be|s[bwq]$).*|push", self.mnemonic) and not self.is_masked
            return bool(is_move) and not self.record.load.size
        return self.form.domain == "load" and all(role >= Read.BASE for _, role in self.record.reads)

    @property
    def is_relic(self) -> bool:
        return "mm" in self.kinds or self.is_x87

    @property
    def is_common(self) -> bool:
        """Whether compilers emit it without being asked for AVX-512 or a special extension."""
        is_odd = self.is_relic or "r8h" in self.kinds or self.decoded.is_string_instruction
        return not is_odd and all(map(_COMMON.fullmatch, operation_of(self.code).features.split("+")))


@cache
def _variants(extensions: frozenset[str]) -> dict[str, Variant]:
    found: dict[str, Variant] = {}
    for mnemonic, codes in opcodes().items():
        for code in codes:
            if not _LEFT_OUT.fullmatch(mnemonic) and _is_ordinary(code, extensions):
                with suppress(KeyError, ValueError):  # an operand that we do not make, such as a segment
                    for variant in _ways_to_write(code):
                        found.setdefault(variant.form.name, variant)
    return found


def variants(extensions: Collection[str]) -> dict[str, Variant]:
    """By the name of the form's row."""
    return _variants(frozenset(extensions))


def parent(variant: Variant, known: dict[str, Variant]) -> str | None:
    """The form that it probably times like: itself without a mask, or with a register in place of memory."""
    if variant.only_moves or not (variant.is_masked or variant.uses_memory):
        return None
    name = next((name for name in built_from(variant.form.name) if name in known), None)
    if name is None or (variant.uses_memory and known[name].only_moves):
        return None
    # A load saves `cvtsi2sd` and its like the move between files.
    return name if variant.is_masked or len(set(known[name].files)) == 1 or "k" in variant.kinds else None


def _is_ordinary(code: Constant, extensions: Collection[str]) -> bool:
    info, blank, operation = iced.OpCodeInfo(code), iced.Instruction(), operation_of(code)
    blank.code = code
    moves_a_word = operation.name in ("push", "pop") and abs(blank.stack_pointer_increment) == 8
    return (
        not (info.is_privileged or info.is_save_restore or info.fwait)
        and (moves_a_word or not blank.is_stack_instruction)
        and blank.flow_control == iced.FlowControl.NEXT
        and all(name in extensions or _BASELINE.fullmatch(name) for name in operation.features.split("+"))
    )


def _written(code: Constant, in_memory: bool) -> Variant:
    operands, kinds = [], list[str]()
    for kind in operand_kinds(code):
        if kind in _LITERALS:
            operands.append(_LITERALS[kind])
        elif kind.startswith("MEM_VSIB"):
            operands.append(f"[rsi+{register_name(INDEX, kind[-1].lower() + 'mm')}+{{at}}]")
        elif kind == "MEM" or (in_memory and kind.endswith("_OR_MEM")):
            operands.append(_MEMORY)
        elif (register := kind.split("_")[0]) in _KINDS:
            operands.append(f"{{{len(kinds)}}}")
            kinds.append(register.lower())
        else:
            raise KeyError(kind)
    return Variant(code, tuple(operands), tuple(kinds))


def _ways_to_write(code: Constant) -> Iterator[Variant]:
    info, plain, in_memory = iced.OpCodeInfo(code), _written(code, False), _written(code, True)
    if plain.mnemonic == "lea":
        for address in _ADDRESSES:
            yield Variant(code, ("{0}", address), (plain.kinds[0], *["r64"] * address.count("{")))
        return
    if info.require_op_mask_register:
        yield replace(plain, marks=("merging",))
        return
    yield from dict.fromkeys((plain, in_memory))
    if info.can_broadcast:
        yield replace(in_memory, marks=("broadcast",))
    if info.can_use_lock_prefix:
        yield replace(in_memory, marks=("lock",))
    if plain.decoded.is_string_instruction:
        yield replace(plain, marks=("repne" if plain.mnemonic.startswith("scas") else "rep",))
    if len(kinds := plain.kinds) > 1 and kinds[-1] == kinds[-2] and not plain.decoded.is_vsib:
        last, before = f"{{{len(kinds) - 1}}}", f"{{{len(kinds) - 2}}}"
        yield Variant(code, tuple(before if text == last else text for text in plain.operands), kinds[:-1])
    if plain.mnemonic in _HIGH_BYTES and "r64" not in kinds:
        for place in (place for place, kind in enumerate(kinds) if kind == "r8"):
            yield replace(plain, kinds=(*kinds[:place], "r8h", *kinds[place + 1 :]))
    if info.can_use_op_mask_register:
        moves = re.match("vmov|vp?(compress|expand|broadcast)", plain.mnemonic)
        for each in dict.fromkeys((plain, in_memory) if moves else (plain,)):
            yield replace(each, marks=("merging",))
            if info.can_use_zeroing_masking and each.operands[0] != _MEMORY:
                yield replace(each, marks=("zeroing",))
