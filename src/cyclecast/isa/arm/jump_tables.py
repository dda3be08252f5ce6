"""Finding the table behind an indirect jump, by working out its target backwards through the code."""

from typing import NamedTuple

import numpy as np

from cyclecast.isa import AARCH64
from cyclecast.isa.arm.effects import (
    BITS,
    BRANCH,
    HERE,
    INSERT,
    LOAD,
    ROUNDING,
    SP,
    STORE,
    SUM,
    Effect,
    Placed,
    Term,
    inserted,
)
from cyclecast.isa.arm.syntax import ALWAYS, CONDITIONS
from cyclecast.isa.control import JumpTable
from cyclecast.isa.searching import FAR, MAX_ENTRIES, NEAR, Search

_FRAME_BASES = (SP, 7, 11, 29)
_DEPTH = 8
_OTHER_DEFINITIONS = 4  # they seem to reach the jump only past calls that never return
_BEYOND = {"ls": 1, "lo": 0}  # entries past the compared value, by the condition on the way to the jump
_FORMATS = {8: "B", 16: "H", 32: "I", 64: "Q"}
Cell = int | tuple[int, int]  # a register, or a stack slot by base register and displacement


class _Index(NamedTuple):
    """A value about which nothing is known, as an instruction reads it."""

    register: int
    user: Placed


class _Entry(NamedTuple):
    table: int
    bits: int
    is_signed: bool
    selector: _Index


class _Linear(NamedTuple):
    constant: int
    variable: _Index | _Entry | None = None
    scale: int = 1


def referenced_addresses(code: bytes, address: int) -> set[int]:
    """Where tables and other data may begin: in 32-bit code, any word may be a literal address."""
    skipped = -address % 4
    return set(np.frombuffer(code[skipped:], "<u4", max(len(code) - skipped, 0) // 4).tolist())


def _slot(effect: Effect) -> Cell | None:
    if len(effect.terms) == 1 and effect.terms[0].register in _FRAME_BASES:
        return effect.terms[0].register, effect.constant
    return None


class TableFinder(Search):
    def find(self, jump_address: int) -> JumpTable | None:
        jump = self._at(jump_address)
        effect = jump.effect
        if effect.name == "bl":
            return self._after_call(jump)
        target = self._result(jump, _DEPTH) if effect.target == HERE else None
        if target is None or target.variable is None:
            return None
        if effect.name in ("tbb", "tbh"):
            target = target._replace(constant=jump_address + 4, scale=2)
        base, entry, scale = target
        if isinstance(entry, _Index):  # into a row of branches
            length, most = self._bounds(entry, jump)
            is_row = base and scale in (2, 4) and most < MAX_ENTRIES
            return JumpTable(base, "", base, length, most, scale) if is_row else None
        assert entry is not None
        entry_format = _FORMATS[entry.bits]
        if entry.is_signed or (base and entry.bits == 32 and self._reader.isa != AARCH64):
            entry_format = entry_format.lower()
        length, most = self._bounds(entry.selector, jump)
        if scale < 0 and length is None and base == entry.table > jump_address:
            most = self._entries_pointing_back(base, entry_format, most, (base - jump_address) // -scale)
        return JumpTable(entry.table, entry_format, base, length, most, scale)

    def _entries_pointing_back(self, table: int, entry_format: str, most: int, reach: int) -> int:
        """Hand-written code puts a table after its cases, and the next function right behind it."""
        width = np.dtype(entry_format).itemsize
        data = self._reader.read(table, most * width)
        entries = np.frombuffer(data, entry_format, len(data) // width)
        return int(np.append((entries <= 0) | (entries >= reach), True).argmax())

    def _after_call(self, call: Placed) -> JumpTable | None:
        """A helper of libgcc's reads the table that follows the call, at the index in r0."""
        end, _, helper = self._reader.run(call.ip, bytearray(4), call.ip)
        entry_format, scale = self._reader.switch_helper(helper)
        table = end + (end % 4 if scale == 1 else 0)
        return JumpTable(table, entry_format, table, *self._bounds(_Index(0, call), call), scale)

    def _writes(self, instruction: Placed, held: Cell) -> bool:
        effect = instruction.effect
        return (
            effect.action == STORE and _slot(effect) == held
            if isinstance(held, tuple)
            else held in effect.writes
        )

    def _value(self, register: int, user: Placed, depth: int) -> _Linear:
        if register in ROUNDING:
            return _Linear(user.ip - user.ip % ROUNDING[register])
        definitions = self._definitions(register, user, FAR) if depth and register != SP else ()
        for tries, source in enumerate(definitions):
            value = self._result(source, depth - 1) if source.effect.target == register else None
            if value and (not tries or value.variable is None):
                return value
            if tries == _OTHER_DEFINITIONS or (not tries and 0 < user.ip - source.ip <= NEAR):
                break
        return _Linear(0, _Index(register, user))

    def _result(self, instruction: Placed, depth: int) -> _Linear | None:
        """None if it is no address, no entry of a table and no multiple of an index."""
        effect = instruction.effect
        if effect.action == INSERT:
            low = next(self._definitions(effect.terms[0].register, instruction, NEAR), None)
            if low and low.effect.action == SUM and not low.effect.terms:
                return _Linear(inserted(low.effect.constant, effect))
            return None
        if effect.action == BITS and effect.name == "orr" and effect.constant == 1:  # marks a Thumb address
            marked = self._value(effect.terms[0].register, instruction, depth)
            return marked if isinstance(marked.variable, _Entry) else None
        if effect.action == LOAD:
            return self._loaded(instruction, depth)
        value = self._sum(instruction, depth) if effect.action == SUM and effect.terms else None
        # An index stays as the code compares it, with whatever was added to it before.
        is_offset_index = (
            value and isinstance(value.variable, _Index) and value.scale == 1 and len(effect.terms) == 1
        )
        return None if is_offset_index else value

    def _loaded(self, load: Placed, depth: int) -> _Linear | None:
        effect = load.effect
        if (slot := _slot(effect)) and (store := next(self._definitions(slot, load, FAR), None)):
            spilt = store.effect.target
            value = None if spilt is None else self._value(spilt, store, depth)
            return value if value and not isinstance(value.variable, _Index) else None
        address = self._sum(load, depth) if effect.terms and effect.bits in _FORMATS else None
        if address is None:
            return None
        if address.variable is None:
            literal = (
                self._reader.read(address.constant, effect.bits // 8)
                if effect.terms[0].register in ROUNDING
                else b""
            )
            return _Linear(int.from_bytes(literal, "little")) if literal else None
        if (
            address.constant == effect.constant
            or address.scale != effect.bits // 8
            or isinstance(address.variable, _Entry)
        ):
            return None
        return _Linear(0, _Entry(address.constant, effect.bits, effect.is_signed, address.variable))

    def _sum(self, instruction: Placed, depth: int) -> _Linear | None:
        effect = instruction.effect
        total = _Linear(effect.constant)
        for term in effect.terms:
            value = self._term(term, instruction, depth)
            if value.variable and total.variable:
                return None
            total = (value if value.variable else total)._replace(constant=total.constant + value.constant)
        return total._replace(constant=total.constant % (1 << (64 if self._reader.isa == AARCH64 else 32)))

    def _term(self, term: Term, user: Placed, depth: int) -> _Linear:
        if (
            user.effect.action == LOAD
            and (term.weight != 1 or term.bits < 64 or user.effect.name == "tbb")
            and term.register != HERE
        ):
            return _Linear(0, _Index(term.register, user), term.weight)
        constant, variable, scale = self._value(term.register, user, depth)
        if (
            isinstance(variable, _Entry)
            and (user.effect.action == LOAD or (user.effect.name == "lsl" and term.weight > 2))
            and scale == 1
            and not constant
        ):
            variable = _Index(term.register, user)  # an index that was itself looked up
        elif isinstance(variable, _Entry) and term.bits <= variable.bits:
            variable = variable._replace(is_signed=term.is_signed)
        return _Linear(constant * term.weight, variable, scale * term.weight)

    def _bounds(self, index: _Index, jump: Placed) -> tuple[int | None, int]:
        """The table's length if the code compares the index with it, and the most that the index allows."""
        holders: set[Cell] = {index.register}
        compared: tuple[Cell, int] | None = None
        beyond, after = _BEYOND.get(CONDITIONS[jump.effect.condition]), index.user.ip
        for _ in range(NEAR):
            if self._budget <= 0 or not (before := self._predecessors(after)):
                break
            self._budget -= len(before)
            address, effect = self._at(before[0])
            if effect.action == BRANCH and effect.condition != ALWAYS:
                falls_through = (
                    0 < after - address <= 4 and self._reader.run(address, bytearray(4), address)[0] == after
                )
                beyond = _BEYOND.get(CONDITIONS[effect.condition ^ falls_through])
            elif beyond is not None and effect.sets_flags and effect.name in ("cmp", "sub"):
                if len(effect.terms) == 1 and compared is None:
                    compared = effect.terms[0].register, beyond - effect.constant
                beyond = None
            elif copy := _copy(effect):
                target, source = copy
                if compared and compared[0] == target:
                    compared = source, compared[1]
                if target in holders:
                    holders = holders - {target} | {source}
            elif holders & effect.writes:
                return (
                    None,
                    effect.constant + 1
                    if effect.action == BITS and effect.name == "and" and 0 < effect.constant < MAX_ENTRIES
                    else MAX_ENTRIES,
                )
            elif compared and compared[0] in effect.writes:
                compared = None
            if compared and compared[0] in holders and 0 < compared[1] <= MAX_ENTRIES:
                return compared[1], compared[1]
            after = address
        return None, MAX_ENTRIES


def _copy(effect: Effect) -> tuple[Cell, Cell] | None:
    """Where to and where from."""
    if effect.target is None:
        return None
    if (
        effect.action == SUM
        and len(effect.terms) == 1
        and effect.terms[0].weight == 1
        and not effect.constant
    ):
        return effect.target, effect.terms[0].register
    if effect.action in (LOAD, STORE) and (slot := _slot(effect)):
        return (effect.target, slot) if effect.action == LOAD else (slot, effect.target)
    return None
