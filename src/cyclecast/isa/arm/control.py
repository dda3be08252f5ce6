"""What the control-flow readers of AArch64, A32 and Thumb share. Branches are told by bit masks."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np

from cyclecast.isa import control
from cyclecast.isa.arm.effects import SP, Placed, decode_one, decode_run
from cyclecast.isa.arm.pools import Pools

Transfer = tuple[int, int]  # kind and target
NO_TRANSFER = control.FALL, 0
CONDITIONAL = {
    control.JUMP: control.BRANCH,
    control.CALL: control.CALL_IF,
    control.RETURN: control.RETURN_IF,
    control.JUMP_INDIRECT: control.JUMP_INDIRECT_IF,
    control.TRAP: control.FALL,
}
_NOT_IN_PROGRAMS = re.compile(
    r"|(ldc|stc)2?l?|(cdp|mcrr|v?cx\d).*|f(ld|st)m..x|setend|hlt|[hs]mc|hvc|bxj|swpb?"
    r"|(srs|rfe)([di][ab])?|(ldr|str)s?[bh]?t"
)


def matching(values: np.ndarray, *patterns: tuple[int, int]) -> np.ndarray:
    """Which of `values` have, under any of the masks, the bits that go with it."""
    found = np.zeros(len(values), bool)
    for mask, bits in patterns:
        found |= values & mask == bits
    return found


class ArmReader:
    """Decodes one region of code at any aligned address."""

    isa: ClassVar[str]
    alignment: ClassVar[int]
    _PADDING: ClassVar[re.Pattern[bytes]]
    _PROLOGUE: ClassVar[re.Pattern[bytes]]
    _STUB: ClassVar[re.Pattern[bytes] | None] = None

    def __init__(self, code: bytes, address: int) -> None:
        self._code = code
        self._address = address
        self._units = np.frombuffer(code, f"<u{self.alignment}", len(code) // self.alignment)
        self._unit = self._units.data.cast("B").cast("I" if self.alignment == 4 else "H") if code else b""
        self.pools = Pools(address, len(code))
        self.names: Mapping[int, str] = {}  # of functions, wherever they are

    def literals(self, start: int, end: int, marks: bytearray, base: int) -> list[range]:
        """What the marked instructions from `start` to `end` load from among the code."""
        found = []
        size, loads = self.alignment, self._loads
        index, stop = (start - self._address) // size, (end - self._address) // size
        while (index := loads.find(1, index, stop)) >= 0:
            if marks[self._address + index * size - base] and (literal := self._literal(index)):
                found.append(literal)
            index += 1
        return found

    def may_be_pool(self, address: int) -> bool:
        """Whether, padding aside, anything that resembles a load refers to `address`."""
        at = address - self._address
        match = self._PADDING.match(self._code, at, at + 8)
        last = self._address + match.end() if match else address
        return any(
            place in self._suspects or self.pools.holds(place)
            for place in range(address, last + 1, self.alignment)
        )

    def skip_padding(self, start: int, end: int) -> int:
        """The first address from `start` that is neither filler nor known data."""
        at, stop, known = start - self._address, end - self._address, self.pools.known
        while at < stop:
            if known[at]:
                after = known.find(0, at, stop)
                at = stop if after < 0 else after
            elif (self._address + at) % self.alignment:
                at += 1
            elif (match := self._PADDING.match(self._code, at, stop)) and match.end() > at:
                at = match.end()
            else:
                break
        return self._address + at

    def next_prologue(self, start: int, end: int) -> int:
        """The first aligned address from `start` that looks like the beginning of a function, or `end`."""
        at, stop = start - self._address, end - self._address
        while match := self._PROLOGUE.search(self._code, at, stop):
            if (self._address + match.start()) % self.alignment == 0:
                return self._address + match.start()
            at = match.start() + 1
        return end

    def looks_like_data(self, start: int, end: int) -> bool:
        """Whether these bytes decode to something that no compiler emits and few people write."""
        return any(_NOT_IN_PROGRAMS.fullmatch(effect.name) for _, effect in self._instructions(start, end))

    def is_rare_arm(self, code: bytes) -> bool:
        """Arm converts numbers without a branch."""
        return False

    def leaves_frame(self, start: int, end: int) -> bool:
        """Whether this run takes the stack frame down, as before a tail call."""
        return any(SP in effect.writes for _, effect in self._instructions(start, end))

    def instruction_at(self, address: int) -> Placed:
        """As if it were in no IT block."""
        return decode_one(self.isa, self._code, address - self._address, address)

    def read(self, address: int, size: int) -> bytes:
        at = address - self._address
        return self._code[at : at + size] if at >= 0 else b""

    def checks_stack(self, address: int) -> bool:
        """Whether the function at `address` first branches to code that grows the stack and starts over."""
        return False

    def linkage_stubs(self, start: int) -> Iterator[tuple[int, int]]:
        """The start and end of each entry, if a procedure linkage table begins at `start`."""
        while self._STUB and (match := self._STUB.match(self._code, start - self._address)):
            yield start, start + len(match[0])
            start += len(match[0])

    def stub_slot(self, address: int) -> int | None:
        """The pointer that the code at `address` jumps through, if that is all it does."""
        return None

    def veneer_target(self, address: int) -> int | None:
        """Where the code at `address` goes, if it is a linker's aid for a far call or a change of state."""
        return None

    def _instructions(self, start: int, end: int) -> list[Placed]:
        return list(decode_run(self.isa, start, self.read(start, end - start)))

    def _words(self, address: int, count: int) -> list[int]:
        """Zeros stand for what lies outside the region."""
        data = self.read(address, 4 * count)
        return [int.from_bytes(data[4 * index : 4 * index + 4], "little") for index in range(count)]

    def _room(self, start: int, marks: bytearray, base: int, end: int) -> int:
        """How far towards `end` a run from `start` can go: up to a marked instruction or known data."""
        if (marked := marks.find(1, start - base + 1, end - base)) >= 0:
            end = base + marked
        data = self.pools.known.find(1, start - self._address, end - self._address)
        return end if data < 0 else self._address + data

    @cached_property
    def _loads(self) -> bytes:
        return self._find_loads().tobytes()

    @cached_property
    def _suspects(self) -> set[int]:
        literals = map(self._literal, np.flatnonzero(np.frombuffer(self._loads, bool)).tolist())
        return {literal.start for literal in literals if literal}

    def _find_loads(self) -> np.ndarray:
        """Which units may start an instruction that loads a literal."""
        raise NotImplementedError

    def _literal(self, index: int) -> range | None:
        raise NotImplementedError


class WordReader(ArmReader):
    """For instructions of four bytes each, where a run can be found by one search."""

    alignment = 4

    def run(self, start: int, marks: bytearray, base: int) -> tuple[int, int, int]:
        """Decode up to a transfer, a marked instruction or the end of `marks`, whose first byte is at `base`.

        Marks the first byte of each instruction. Returns the end, the kind of transfer and its target.
        """
        origin, limit = self._address, base + len(marks)
        if (start | origin) & 3:
            return start, control.INVALID, 0
        end = start
        while True:
            stop = (limit - origin) >> 2
            index = self._events.find(1, (end - origin) >> 2, stop)
            reach = origin + 4 * (stop if index < 0 else index + 1)
            room = self._room(end - (end > start), marks, base, reach)
            if room < reach or index < 0:
                end, (kind, target) = room & ~3, NO_TRANSFER
                break
            end = reach
            kind, target = self._transfer(self._unit[index], end - 4)
            if kind:
                end -= 4 * (kind == control.INVALID)
                break
        marks[start - base : end - base] = b"\1\0\0\0" * ((end - start) >> 2)
        return end, kind if end > start else control.INVALID, target

    @cached_property
    def _events(self) -> bytes:
        return self._find_events().tobytes()

    def _find_events(self) -> np.ndarray:
        """Which words may be a transfer or no instruction."""
        raise NotImplementedError

    def _transfer(self, word: int, address: int) -> Transfer:
        raise NotImplementedError
