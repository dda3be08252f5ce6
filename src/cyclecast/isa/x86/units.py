"""The units of x86-64 cores, the forms that keep each one busy, and mixes of them with other forms."""

from collections.abc import Mapping, Sequence

from cyclecast.isa.exercise import CONFLICT, IDLE, MIX, SLOTS, Exercise, Unit
from cyclecast.isa.x86.encode import assemble
from cyclecast.isa.x86.generate import INTEGER, VECTOR, Body, copies, joined, targets
from cyclecast.isa.x86.variants import Variant

STORE_ADDRESSES, WIDE = "store addresses", "512-bit operations"


def _vector(mnemonic: str, last: str = "xmm") -> Unit:
    return Unit((f"v{mnemonic} xmm, xmm, {last}", f"{mnemonic} xmm, {last}"), VECTOR)


UNITS = {
    INTEGER: Unit(("test r64, r64",)),
    "shifts": Unit(("rorx r64, r64, imm", "shl r64, imm"), INTEGER),
    "multiplies": Unit(("imul r64, r64, imm",), INTEGER),
    "bit counts": Unit(("popcnt r64, r64", "bsf r64, r64"), INTEGER),
    "conditional moves": Unit(("cmove r64, r64",), INTEGER),
    "bit deposits": Unit(("pdep r64, r64, r64",), INTEGER),
    VECTOR: Unit(_vector("por").blockers),
    "vector integer additions": _vector("paddd"),
    "vector averages": _vector("pavgw"),
    "vector shifts": _vector("pslld", "imm"),
    "vector shuffles": Unit(("vpshufd xmm, xmm, imm", "pshufd xmm, xmm, imm"), VECTOR),
    "cross-lane shuffles": Unit(("vperm2f128 ymm, ymm, ymm, imm",), VECTOR),
    "vector integer multiplies": _vector("pmullw"),
    "floating-point additions": _vector("addps"),
    "floating-point multiplies": _vector("mulps"),
    "conversions": Unit(("vcvtdq2ps xmm, xmm", "cvtdq2ps xmm, xmm"), VECTOR),
    "mask operations": Unit(("kandw k, k, k",), VECTOR),
    "moves from vectors": Unit(("vmovd r32, xmm", "movd r32, xmm"), VECTOR),
    "moves to vectors": Unit(("vmovd xmm, r32", "movd xmm, r32"), VECTOR),
    "loads": Unit(("mov r64, m64",)),
    "vector loads": Unit(("vmovups xmm, m128", "movups xmm, m128"), "loads"),
    STORE_ADDRESSES: Unit((), "loads"),
    "stores": Unit(("mov m64, r64",), also=STORE_ADDRESSES),
    "vector stores": Unit(("vmovups m128, xmm", "movups m128, xmm"), "stores", STORE_ADDRESSES),
}
# Instructions that may take no port. Some cores issue a nop together with its neighbour.
FILLERS = {"nops": "nop m16[rax+rax*1+1]", "zeroings": "xor ebp, ebp"}
MOVERS = ("moves from vectors", "moves to vectors")
BRANCHES = "branches"
BRANCHES_SHARE = "shifts"  # the timer runs no branch but the loop's, so their ports are taken to be these
# Forms that the timer cannot run: the slots of each, and the unit of its operation.
UNTIMED = dict.fromkeys(("jne other", "jmp other", "jmp r64", "jmp m64", "ret", "ret imm"), (1, BRANCHES))
UNTIMED |= dict.fromkeys(("call other", "call r64", "call m64"), (2, BRANCHES)) | {"leave": (2, INTEGER)}
_WIDE_BLOCKER = "vpord zmm, zmm, zmm"
_BLOCKERS_MEMORY = {"loads": -1024, "vector loads": -1024, "stores": -512, "vector stores": -512}


def can_be_compared(first: str, second: str) -> bool:
    """Whether a mix of two units' blockers shows the ports that they share, and no other limit.

    All stores go through one queue. A move between register files may also need a port on the integer side.
    """
    if {first, second} == {"stores", "vector stores"}:
        return False
    on_integer_side = {INTEGER, "loads", "stores"} | {name for name in UNITS if UNITS[name].within == INTEGER}
    return on_integer_side.isdisjoint((first, second)) or not any(n in MOVERS for n in (first, second))


class Blockers:
    """Those of one CPU."""

    def __init__(self, known: Mapping[str, Variant]) -> None:
        choices = {name: unit.blockers for name, unit in UNITS.items()} | {WIDE: (_WIDE_BLOCKER,)}
        found = {name: [known[form] for form in forms if form in known] for name, forms in choices.items()}
        self.variants = {name: each[0] for name, each in found.items() if each}
        self._made: dict[tuple[str, int, tuple[int, ...]], list[Body]] = {}

    def suits(self, unit: str, variant: Variant) -> bool:
        """Whether the form might use the unit, and can run beside its blocker without a penalty."""
        blocker = self.variants[unit]
        if "ymm" in blocker.kinds and not variant.mnemonic.startswith(("v", "k")):
            return False
        if blocker.uses_memory:
            return variant.uses_memory or (unit == "vector stores" and len(set(variant.files)) > 1)
        if blocker.form.is_vector:
            return variant.form.is_vector
        return not variant.form.is_vector or "general" in variant.files

    def _copies(self, unit: str, count: int, pools: dict[str, list[int]], share: int) -> list[Body]:
        """It takes its registers out of `pools`."""
        if unit in FILLERS:
            filler = Body()
            filler.pieces = assemble(FILLERS[unit])
            return [filler] * count
        blocker = self.variants[unit]
        file = blocker.files[0]
        own = pools[file][-share:] if blocker.registers[0] in dict(blocker.record.writes) else []
        pools[file] = [number for number in pools[file] if number not in own]
        if (key := (unit, count, tuple(own))) not in self._made:
            self._made[key] = copies(blocker, count, pools | {file: own}, _BLOCKERS_MEMORY.get(unit, 0))[1]
        return self._made[key]

    def _needs(self, unit: str) -> int:
        """Registers, so that its copies are independent. Some cores wait for a bit count's target."""
        blocker = self.variants.get(unit)
        waits = blocker and blocker.registers[0] in dict(blocker.record.reads)
        return 4 if waits else 1

    def mix(self, counts: Mapping[str, int], runs: int | None = None) -> Exercise:
        """Blockers alone, evenly mixed or in so many runs of each."""
        pools = targets(self.variants[INTEGER])
        parts = [self._copies(unit, count, pools, 10 // len(counts)) for unit, count in counts.items()]
        return joined(Body(), _interleaved(parts, runs), Body()).exercise(MIX, "", 0)._replace(beside=counts)

    def beside(self, variant: Variant, count: int, unit: str, others: int) -> Exercise:
        """Independent copies of the form among those of a blocker or a filler."""
        pools = targets(variant)
        if "r8h" in variant.kinds:
            blockers = self._copies(unit, others, targets(self.variants[INTEGER]), self._needs(unit))
        else:
            blockers = self._copies(unit, others, pools, self._needs(unit))
        opening, own, closing = copies(variant, count, pools)
        body = joined(opening, _interleaved([own, blockers]), closing)
        body.beside[IDLE if unit in FILLERS else unit] += others
        return body.exercise(SLOTS if unit in FILLERS else CONFLICT, variant.form.name, count)


def _interleaved(groups: Sequence[Sequence[Body]], runs: int | None = None) -> list[Body]:
    placed = [((place + 0.5) / len(group), body) for group in groups for place, body in enumerate(group)]
    return [body for _, body in sorted(placed, key=lambda each: int(each[0] * runs) if runs else each[0])]
