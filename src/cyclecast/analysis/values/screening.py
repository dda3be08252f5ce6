"""A quick test that sets aside the branches that depend on a function's input, as nearly all do.

It walks back along one path, and keeps the set of cells that the condition is made from. A cell that comes in
twice cancels out, as between two ends of an array. A mistake here can lose a count, but cannot change one.
"""

from cyclecast.analysis.values.code import Code
from cyclecast.analysis.values.flow import Edge, Flow
from cyclecast.inputs.image import Image
from cyclecast.isa import semantics as s
from cyclecast.isa.semantics import Comparison, Expression

_NEAR = 6  # blocks ahead of a loop, unless the search is thorough
_SMALL_FUNCTION = 24  # blocks, up to which no effort is spared
_LOWEST_TABLE = 1 << 12  # a smaller number is the offset of a field
_PARTIAL = (-1 << 8, -1 << 16)  # what a write to part of a register keeps, which is seldom read
_Slot = tuple[int | None, int]  # a base register and an offset
_INPUT = -1  # as a set of registers


class Screen:
    def __init__(self, image: Image, flow: Flow, code: Code) -> None:
        self._image, self._flow, self._code = image, flow, code
        self.is_thorough = self.is_small = len(code.blocks) <= _SMALL_FUNCTION
        self._is_wide = False
        self._hopeful: dict[tuple[int, bool], bool] = {}
        self._passed: dict[tuple[int, bool], bool] = {}
        self._frame = code.semantics.STACK_POINTER, *code.semantics.FRAME_POINTERS
        self._about_slots = s.CALLS | s.STORES | sum(1 << base for base in self._frame[1:])

    def widen(self) -> None:
        """From now on, take the time to see whether any load has a constant address."""
        self.is_thorough = self._is_wide = True
        self._hopeful.clear()
        self._passed.clear()

    def may_have_count(self, loop: int) -> bool:
        if (key := (loop, self.is_thorough)) not in self._hopeful:
            self._hopeful[key] = self._are_fixed(loop, self._flow.exits(loop))
        return self._hopeful[key]

    def _are_fixed(self, loop: int, exits: list[Edge]) -> bool:
        flow = self._flow
        if len(exits) > 1:
            blocks, header = flow.graph.blocks, flow.nest.loops[loop].header
            # A loop that makes calls and ends in several places is a search, or checks for errors.
            if len({way for _, way in exits}) > 1 and not self.is_thorough:
                calls = [at for at in flow.nest.loops[loop].blocks if blocks[at].callee]
                if calls:
                    return False
            exits = sorted(exits, key=lambda edge: header in blocks[edge[0]].successors)  # breaks first
        for block, _ in exits:
            if len(flow.ways(block)) != 2 or not self.passes(block):
                return False
        return bool(exits)

    def passes(self, block: int) -> bool:
        """Whether constants may decide the branch that ends the block."""
        if (key := (block, self.is_thorough)) not in self._passed:
            self._passed[key] = self._walk(block)
        return self._passed[key]

    def may_read_table(self, load: Expression, block: int, index: int) -> bool:
        """Whether the address is a constant, or starts from read-only data here or just ahead of a loop."""
        _, _, base, offset = load
        if offset is None or base is None:
            return offset is not None
        if self._is_wide or self._is_table(offset):
            return True
        nest, places = self._flow.nest, [(block, index)]
        if (loop := nest.innermost[block]) is not None:
            ahead = nest.dominators.immediate[nest.loops[loop].header]
            places += [(ahead, len(self._code.writes(ahead)))] if ahead >= 0 else []
        for at, stop in places:
            if (found := self._code.last_to_write(at, stop, base)) >= 0 and self._is_table(
                self._code.meaning(at, found).results.get(base)
            ):
                return True
        return False

    def _is_table(self, value: Expression) -> bool:
        image = self._image
        if type(value) is tuple and value[0] == s.LOAD and value[2] is None and self._is_table(value[3]):
            value = int.from_bytes(image.read(value[3], value[1] // 8), "little")  # from a literal pool
        return type(value) is int and value >= _LOWEST_TABLE and image.is_read_only(value)

    def _walk(self, block: int) -> bool:
        code, slots = self._code, set[_Slot]()
        masks = code.writes(block)
        stop = len(masks) - 1
        _, _, condition, comparison = code.meaning(block, stop)
        if condition is None:
            return False
        live = s.WRITES_FLAGS if comparison is None else self._sources(comparison, block, stop, slots)
        nest, room = self._flow.nest, _NEAR
        header = block if (loop := nest.innermost[block]) is None else nest.loops[loop].header
        while live != _INPUT:
            code.spend(1 + (stop >> 4))
            for index in range(stop - 1, -1, -1):
                if masks[index] & (live | (self._about_slots if slots else s.CALLS)):
                    live = self._before(block, index, masks[index], live, slots)
                    if live == _INPUT or not (live or slots):
                        return not live
            if not (live or slots):
                return True
            if (block := self._flow.previous(block)) < 0:
                break
            if (
                not self.is_thorough
                and not nest.dominators.dominates(header, block)
                and (room := room - 1) < 0
            ):
                break
            masks = code.writes(block)
            stop = len(masks)
        return False

    def _before(self, block: int, index: int, mask: int, live: int, slots: set[_Slot]) -> int:
        """The registers that matter ahead of an instruction, given those that matter after it."""
        if mask & s.CALLS:
            return _INPUT if mask & live or self._code.call_changes(block, live) else live
        if slots and any(base and base in self._frame[1:] and mask >> base & 1 for base, _ in slots):
            return _INPUT  # that was no frame pointer
        if not mask & live and not (slots and mask & s.STORES):
            return live
        results, stores, _, _ = self._code.meaning(block, index)
        written, values = mask & live, []
        for store in stores if slots else ():
            if (store.base, store.offset) in slots:
                slots.remove((store.base, store.offset))
                values.append(store.value)
        live ^= written
        while written:
            register = written.bit_length() - 1
            written ^= 1 << register
            values.append(results.get(register))
        for value in values:
            if (sources := self._sources(value, block, index, slots)) == _INPUT:
                return _INPUT
            live = live ^ sources | sources & s.WRITES_FLAGS
        return live

    def _sources(self, value: Expression, block: int, index: int, slots: set[_Slot]) -> int:
        """A mask of the registers that `value` is made from. Its slots are added to the set."""
        if not isinstance(value, tuple):
            return _INPUT if value is None else 0
        if isinstance(value, Comparison):
            operation, (first, second) = s.SUBTRACT, value[:2]
        elif (operation := value[0]) == s.REGISTER:
            return 1 << value[1]
        elif operation <= s.SIGN_EXTEND:
            return self._sources(value[2], block, index, slots)
        elif operation == s.LOAD:
            return self._loaded(value, block, index, slots)
        elif operation == s.SELECT:
            return s.WRITES_FLAGS
        else:
            _, first, second = value
            if operation == s.AND and second in _PARTIAL:
                return 0
        left = self._sources(first, block, index, slots)
        if left == _INPUT or type(second) is int:
            return left
        right = self._sources(second, block, index, slots)
        return right if right == _INPUT else left ^ right if operation == s.SUBTRACT else left | right

    def _loaded(self, load: Expression, block: int, index: int, slots: set[_Slot]) -> int:
        image, (_, _, base, offset) = self._image, load
        if type(offset) is int:
            if base is None and image.is_read_only(offset):
                return 0
            if base in self._frame or (base is None and image.is_fixed(offset)):
                slots ^= {(base, offset)}
                return 0
            if base is None:
                return _INPUT
        if not self.may_read_table(load, block, index):
            return _INPUT
        return self._sources(
            offset if base is None else (s.ADD, (s.REGISTER, base), offset), block, index, slots
        )
