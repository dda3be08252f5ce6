"""How much work one iteration of a loop does, in units that mean the same in two builds."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from cyclecast.analysis.program import Function, Loop
from cyclecast.analysis.strides import Motion, Moving, Piece, follow_path
from cyclecast.comparison.builds import Build
from cyclecast.comparison.result import Unit
from cyclecast.isa import backend
from cyclecast.isa.idioms import arithmetic, is_packed, mnemonic

_LINE = 64  # accesses further apart than this, on average, are no unit-stride stream
_LARGEST_STEP = 1 << 16
_DEEPEST_CALL = 4
_MOST_PIECES = 512  # of a path, past which its calls are not followed


@dataclass(eq=False)
class Work:
    """A loop that is compared as a whole: an innermost one, or one whose inner loops have fixed counts."""

    function: Function
    loop: Loop
    shape: bytes
    is_likely: bool  # on the function's likely path
    depth: int  # counting the loops around a call to its function
    motion: Motion
    loaded: list[int]  # for each unit-stride stream, the bytes by which it advances
    stored: list[int]
    scattered: int  # bytes accessed along the busiest stream of any other stride
    is_vector: bool
    exits: int
    operations: Counter[str]
    arithmetic: frozenset[str]
    helpers: list["Work"] = field(default_factory=list)  # its remainder loops and fallbacks
    copies: list["Work"] = field(default_factory=list)  # made by unrolling the loop around it

    @property
    def header(self) -> int:
        return self.function.blocks[self.loop.header].address

    @property
    def size(self) -> int:
        """Bytes along its widest stream; 0 if it has none."""
        return max(self.loaded + self.stored, default=self.scattered)

    @property
    def step(self) -> int:
        """Of its slowest counter; 0 if it has none."""
        return min((abs(step) for step in self.motion.steps if abs(step) < _LARGEST_STEP), default=0)


class Scale(NamedTuple):
    """The units in one iteration of each of two loops."""

    unit: Unit
    old: int
    new: int


def _trace(build: Build, function: Function, path: list[int], calls: int = 0) -> list[Piece]:
    """A likely path, with inner loops written out and with callees that have no loops."""
    inner = {loop.header: loop for loop in function.loops}
    pieces: list[Piece] = []
    for node in path:
        if node in inner and node != path[0]:
            pieces += _trace(build, function, inner[node].path, calls) * (inner[node].trip_count or 1)
            continue
        block = function.blocks[node]
        pieces.append((block.address, block.code))
        if block.callee:
            callee = build.at.get(block.callee_address)  # type: ignore[arg-type]
            pieces.append("call")
            is_near = calls < _DEEPEST_CALL and len(pieces) < _MOST_PIECES >> 2 * calls
            if callee and is_near and not callee.loops and callee.isa == function.isa:
                pieces += _trace(build, callee, callee.path, calls + 1)
            pieces.append("return")
    return pieces


def motion_of(build: Build, function: Function, loop: Loop) -> Motion:
    """Followed once, though every caller that may have inlined the function asks."""
    key = function.address, loop.header
    if key not in build.motions:
        build.motions[key] = follow_path(_trace(build, function, loop.path), function.isa)
    return build.motions[key]


def work_of(build: Build, function: Function, loop: Loop, is_likely: bool, depth: int) -> Work:
    motion = motion_of(build, function, loop)
    loaded, scattered_loads = _streams([access for access in motion.accesses if not access.is_store])
    stored, scattered_stores = _streams([access for access in motion.accesses if access.is_store])
    members, own = set(loop.blocks), [function.blocks[node] for node in loop.path]
    moves_vectors = backend(function.isa, "vectors").vector_bytes(b"".join(block.code for block in own))
    return Work(
        function,
        loop,
        build.loop_shape(function, loop),
        is_likely,
        depth + loop.depth,
        motion,
        loaded,
        stored,
        scattered_loads or scattered_stores,
        bool(moves_vectors) or any(map(is_packed, motion.forms)),
        sum(block.returns or not members.issuperset(block.successors) for block in own),
        Counter(map(mnemonic, motion.forms)),
        frozenset().union(*map(arithmetic, motion.forms)),
    )


def _streams(accesses: list[Moving]) -> tuple[list[int], int]:
    """Each unit-stride stream's advance, and the most bytes accessed at any other one stride.

    The advance, unlike the bytes accessed, does not grow when vector code loads fields that it then drops.
    """
    by_stride: dict[int, dict[int, int]] = defaultdict(dict)
    for access in accesses:
        by_stride[abs(access.stride)][access.address] = access.size
    advances, scattered = [], 0
    for stride, sizes in by_stride.items():
        runs: list[list[int]] = []
        for address in sorted(sizes):
            if not runs or address - runs[-1][-1] > max(stride, _LINE):
                runs.append([])
            runs[-1].append(address)
        dense = [run for run in runs if stride <= _LINE * len({address % stride for address in run})]
        advances += [stride] * len(dense)
        if not dense:
            scattered = max(scattered, sum(sizes.values()))
    return sorted(advances), scattered


def common_scale(old: Work, new: Work) -> Scale | str:
    """The unit in which two loops can be compared, or why there is none."""
    if old.depth != new.depth:
        return (
            f"the loop's depth went from {old.depth} to {new.depth}, so its iterations are not the same work"
        )
    # Loads come first: a store is more often conditional, and off the likely path.
    for first, second in ((old.loaded, new.loaded), (old.stored, new.stored)):
        if first and second:
            return Scale("byte", max(first), max(second))
    if old.size and new.size:
        return Scale("byte", old.size, new.size)
    if old.shape == new.shape and old.step == new.step:
        return Scale("iteration", 1, 1)
    if old.size or new.size:
        return (
            f"only the {'old' if old.size else 'new'} loop steps through memory, so there is no common unit"
        )
    if old.step and new.step and _is_unrolled(old, new, old.step, new.step):
        # GCC counts the iterations of a vector loop, not its elements.
        if not any(loop.is_vector and loop.step == 1 for loop in (old, new)):
            return Scale("step", old.step, new.step)
    elif old.step == new.step == 0 and old.exits and new.exits and old.is_vector == new.is_vector:
        fewest = min(old.exits, new.exits)  # without a counter, every unrolled copy must test for the end
        if _is_unrolled(old, new, old.exits, new.exits):
            return Scale("iteration", old.exits // fewest, new.exits // fewest)
    return "the loop has no stream through memory, and nothing shows how much work an iteration does"


def _is_unrolled(old: Work, new: Work, old_units: int, new_units: int) -> bool:
    """Whether the code bears out that one loop does a whole number of the other's iterations."""
    wider = old if old_units > new_units else new
    times, rest = divmod(max(old_units, new_units), min(old_units, new_units))
    return not rest and (wider.is_vector or max(wider.operations.values(), default=0) >= times)
