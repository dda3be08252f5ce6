"""Where loads and stores lie in a function's stack frame, and which slots other code could write."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from cyclecast.analysis.values.code import Code
from cyclecast.analysis.values.flow import Flow
from cyclecast.isa import semantics as s
from cyclecast.isa.semantics import Expression

Place = tuple[Hashable, int]  # an offset from some value of the stack pointer, or from None for a constant
Places = dict[int, Place]  # by register


class Slot(NamedTuple):
    origin: Hashable
    offset: int
    size: int

    def overlaps(self, other: "Slot") -> bool:
        return self.origin == other.origin and -self.size < self.offset - other.offset < other.size


class Exposure(NamedTuple):
    """What a look at the whole function shows."""

    taken: frozenset[Place] = frozenset()  # addresses that get into other registers or into memory
    unsteady: frozenset[int] = frozenset()  # frame pointers that are none, since they differ between paths
    counters: frozenset[Slot] = frozenset()  # what loops store to directly

    def to_pointers(self, slot: Slot) -> bool:
        """A counter is taken to be no part of an array that lies below it."""
        if slot not in self.counters:
            return self.to_callees(slot)
        return any((slot.origin, slot.offset + byte) in self.taken for byte in range(slot.size))

    def to_callees(self, slot: Slot) -> bool:
        """An object reaches upwards from its address, and nothing says how far."""
        end = slot.offset + slot.size
        return any(origin == slot.origin and offset < end for origin, offset in self.taken)


class Stack:
    """Compilers keep the frame alike on every path to a block, so one path is followed."""

    def __init__(
        self, code: Code, flow: Flow, exposure: Callable[[], Exposure], ignored: frozenset[int] = frozenset()
    ) -> None:
        self._code, self._flow, self._pointer = code, flow, code.semantics.STACK_POINTER
        self.bases = {self._pointer, *code.semantics.FRAME_POINTERS} - ignored
        self.exposure, self.is_used = exposure, False
        self._mask = sum(1 << base for base in self.bases)
        self._places: dict[int, list[Places]] = {}  # before each instruction of a block, and after the last
        self._stores: dict[int, list[tuple[int, Slot | None, Expression]]] = {}

    def slot(self, block: int, index: int, bits: int, base: int | None, offset: Expression) -> Slot | None:
        if base in self.bases and isinstance(offset, int) and (place := self._in(block)[index].get(base)):
            self.is_used = True
            if base == self._pointer or base not in self.exposure().unsteady:
                return Slot(place[0], place[1] + offset, bits // 8)
        return None

    def depth(self, block: int, index: int) -> int | None:
        """The stack pointer, less what it was on entry."""
        origin, offset = self._in(block)[index][self._pointer]
        return offset if isinstance(origin, int) else None

    def stores(self, block: int) -> list[tuple[int, Slot | None, Expression]]:
        """The index, the slot and the value of each, last first. Those through pointers have no slot."""
        if block not in self._stores:
            found: list[tuple[int, Slot | None, Expression]] = []
            for index, mask in enumerate(self._code.writes(block)):
                if mask & s.STORES:
                    stores = self._code.meaning(block, index).stores
                    found += [(index, self.slot(block, index, *store[:3]), store.value) for store in stores]
                    found += [(index, None, None)] * (not stores)
            self._stores[block] = found[::-1]
        return self._stores[block]

    def survey(self) -> Exposure:
        taken: set[Place] = set()
        unsteady: set[int] = set()
        for block, successors in enumerate(each.successors for each in self._code.blocks):
            taken.update(self._taken(block))
            after = self._in(block)[-1]
            for before in (self._in(successor)[0] for successor in successors):
                unsteady.update(base for base in self.bases if before.get(base) != after.get(base))
        looped = [block for block, loop in enumerate(self._flow.nest.innermost) if taken and loop is not None]
        counters = frozenset(slot for block in looped for _, slot, _ in self.stores(block) if slot)
        return Exposure(frozenset(taken), frozenset(unsteady - {self._pointer}), counters)

    def _taken(self, block: int) -> Iterator[Place]:
        """Other registers are followed within the block, as Thumb takes two instructions to add an offset."""
        others: Places = {}
        places, instructions = self._in(block), self._code.instructions(block)
        for index, mask in enumerate(self._code.writes(block)):
            if not others and not self._code.semantics.may_copy(instructions[index], places[index]):
                continue
            meaning, known = self._code.meaning(block, index), others | places[index]
            others = {register: others[register] for register in others if not mask >> register & 1}
            values = [(None, store.value) for store in meaning.stores]
            for _, base, offset, _ in meaning.stores:
                if base is not None and isinstance(offset, tuple):
                    values.append((None, (s.ADD, (s.REGISTER, base), offset)))
            for register, value in (*values, *meaning.results.items()):
                if register != s.FLAGS and register not in self.bases:
                    if register is not None and (place := _place(value, known)):
                        others[register] = place
                    yield from _addresses(value, known)

    def _in(self, block: int) -> list[Places]:
        missing, at = [], block
        while at >= 0 and at not in self._places:
            missing.append(at)
            at = self._flow.previous(at)
        places: Places = self._places[at][-1] if at >= 0 else {self._pointer: (missing[-1], 0)}
        for at in reversed(missing):
            found = [places]
            for index, mask in enumerate(self._code.writes(at)):
                if mask & self._mask:
                    places = self._after(at, index, mask, places)
                found.append(places)
            self._places[at] = found
        return self._places[block]

    def _after(self, block: int, index: int, mask: int, before: Places) -> Places:
        after = {base: place for base, place in before.items() if not mask >> base & 1}
        for base, value in self._code.meaning(block, index).results.items():
            if base in self.bases and (place := _place(value, before)) and place[0] is not None:
                after[base] = place
        after.setdefault(self._pointer, ((block, index), 0))
        return after


def find_exposure(code: Code, flow: Flow) -> Exposure:
    found = Stack(code, flow, Exposure).survey()
    if found.unsteady:  # what gets into those registers is exposed too
        return Stack(code, flow, Exposure, found.unsteady).survey()._replace(unsteady=found.unsteady)
    return found


def _place(value: Expression, known: Places) -> Place | None:
    if not isinstance(value, tuple):
        return None if value is None else (None, value)
    if value[0] == s.REGISTER:
        return known.get(value[1])
    if value[0] != s.ADD or not (first := _place(value[1], known)) or not (second := _place(value[2], known)):
        return None
    if first[0] is None:
        return second[0], first[1] + second[1]
    return (first[0], first[1] + second[1]) if second[0] is None else None


def _addresses(value: Expression, known: Places) -> Iterator[Place]:
    """The places in the frame that `value` is made from. An unknown index counts as zero."""
    if place := _place(value, known):
        if place[0] is not None:
            yield place
    elif isinstance(value, tuple) and value[0] >= s.SELECT:
        first, second = value[-2:]
        is_indexed = value[0] == s.ADD and isinstance(second, tuple) and second[0] == s.ADD
        yield from _addresses((s.ADD, first, second[2]) if is_indexed else first, known)
        yield from _addresses(second, known)
