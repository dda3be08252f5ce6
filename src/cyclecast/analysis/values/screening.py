"""A quick test that sets aside the branches that depend on a function's input, as nearly all do.

It looks back along one path only. Each unknown that it meets gets a random tag, and a value is the exclusive
or of its tags, so that unknowns which two sides share cancel out. A mistake here can lose a count, but cannot
change one.
"""

from cyclecast.analysis.values.code import Code
from cyclecast.analysis.values.flow import Flow
from cyclecast.inputs.image import Image
from cyclecast.isa import semantics as s
from cyclecast.isa.semantics import Comparison, Expression

_MOST_DEPTH = 40  # of instructions that wait for others
_LOWEST_TABLE = 1 << 12  # a smaller number is the offset of a field
_Place = tuple[int, int]  # a block and an index in it
_ENTRY = -1, -1


class Screen:
    def __init__(self, image: Image, flow: Flow, code: Code) -> None:
        self._image, self._flow, self._code = image, flow, code
        self._is_wide = False
        self._passed: dict[int, bool] = {}
        self._writers: dict[tuple[int, object], _Place] = {}  # on entry to a block
        self._tagged: dict[tuple[_Place, object, int], int] = {}

    def widen(self) -> None:
        """From now on, take the time to see whether any load has a constant address."""
        self._is_wide = True
        self._passed.clear()
        self._tagged.clear()

    def may_have_count(self, loop: int) -> bool:
        flow = self._flow
        exits = flow.exits(loop)
        if not exits or any(len(flow.ways(block)) != 2 for block, _ in exits):
            return False
        return all(self.passes(block) for block, _ in exits)

    def passes(self, block: int) -> bool:
        """Whether constants may decide the branch that ends the block."""
        if block not in self._passed:
            index = len(self._code.writes(block)) - 1
            _, _, condition, comparison = self._code.meaning(block, index)
            self._passed[block] = condition is not None and not self._compared(comparison, block, index, 0)
        return self._passed[block]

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
            if (found := self._written(at, stop, base)) >= 0 and self._is_table(
                self._code.meaning(at, found).results.get(base)
            ):
                return True
        return False

    def _is_table(self, value: Expression) -> bool:
        image = self._image
        if type(value) is tuple and value[0] == s.LOAD and value[2] is None and self._is_table(value[3]):
            value = int.from_bytes(image.read(value[3], value[1] // 8), "little")  # from a literal pool
        return type(value) is int and value >= _LOWEST_TABLE and image.is_read_only(value)

    def _compared(self, comparison: Comparison | None, block: int, index: int, depth: int) -> int:
        if comparison is None:
            block, index = self._writer(block, index, s.FLAGS)
            if block < 0 or (comparison := self._code.meaning(block, index).results.get(s.FLAGS)) is None:
                return hash((block, index))
        first, second, bits, _ = comparison
        for side in (first, second):  # what is loaded here is on no other side, so look no further
            if type(side) is tuple and side[0] == s.LOAD and self._is_data(side, block, index):
                return hash((block, index))
        return self._tags(first, block, index, bits, depth) ^ self._tags(second, block, index, bits, depth)

    def _tags(self, value: Expression, block: int, index: int, bits: int, depth: int) -> int:
        if type(value) is not tuple:
            return hash((block, index)) if value is None else 0
        operation = value[0]
        if operation == s.REGISTER:
            return self._held(value[1], block, index, bits, depth)
        if operation <= s.SIGN_EXTEND:
            return self._tags(value[2], block, index, min(bits, value[1]), depth)
        if operation == s.LOAD:
            return self._loaded(value, block, index, bits, depth)
        if operation == s.SELECT:
            return self._compared(None, block, index, depth + 1) if depth < _MOST_DEPTH else 0
        _, first, second = value
        if operation > s.SHIFT_LEFT:
            bits = 64
        if type(second) is not int:
            return self._tags(first, block, index, bits, depth) ^ self._tags(
                second, block, index, bits, depth
            )
        is_cleared = operation == s.AND and not second % (1 << bits)
        return 0 if is_cleared else self._tags(first, block, index, bits, depth)

    def _loaded(self, load: Expression, block: int, index: int, bits: int, depth: int) -> int:
        _, _, base, offset = load
        if type(offset) is int:
            if base is None:
                return 0 if self._image.is_read_only(offset) else hash((offset,))
            if self._is_frame(base, block, index):
                return self._held((base, offset), block, index, bits, depth)
        if self.may_read_table(load, block, index):
            address = offset if base is None else (s.ADD, (s.REGISTER, base), offset)
            return self._tags(address, block, index, 64, depth)
        return hash((block, index))

    def _is_data(self, load: Expression, block: int, index: int) -> bool:
        base = load[2]
        return (
            base is not None
            and not self._is_frame(base, block, index)
            and not self.may_read_table(load, block, index)
        )

    def _is_frame(self, base: int, block: int, index: int) -> bool:
        pointer = self._code.semantics.STACK_POINTER
        if base not in self._code.semantics.FRAME_POINTERS:
            return base == pointer
        block, index = self._writer(block, index, base)
        value = self._code.meaning(block, index).results.get(base) if block >= 0 else None
        while type(value) is tuple and value[0] in (s.ADD, s.ZERO_EXTEND):
            value = value[1 if value[0] == s.ADD else 2]
        return bool(value == (s.REGISTER, pointer))

    def _held(self, cell: int | tuple[int, int], block: int, index: int, bits: int, depth: int) -> int:
        """A register, or a stack slot by its base and offset."""
        if depth >= _MOST_DEPTH:
            return 0
        block, index = place = self._writer(block, index, cell)
        if (tags := self._tagged.get((place, cell, bits))) is None:
            if block < 0:
                value = None
            elif isinstance(cell, int):
                value = self._code.meaning(block, index).results.get(cell)
            else:
                value = next(
                    each.value for each in self._code.meaning(block, index).stores if each[1:3] == cell
                )
            tags = hash((place, cell)) if value is None else self._tags(value, block, index, bits, depth + 1)
            self._tagged[place, cell, bits] = tags
        return tags

    def _writer(self, block: int, index: int, cell: int | tuple[int, int]) -> _Place:
        if (found := self._written(block, index, cell)) >= 0:
            return block, found
        previous, passed = self._flow.previous, []
        while (place := self._writers.get((block, cell))) is None:
            passed.append(block)
            block = previous(block)
            if block < 0 or (found := self._written(block, None, cell)) >= 0:
                place = (block, found) if block >= 0 else _ENTRY
                break
        self._code.spend(len(passed))
        for block in passed:
            self._writers[block, cell] = place
        return place

    def _written(self, block: int, stop: int | None, cell: int | tuple[int, int]) -> int:
        """The index of the last instruction before `stop` to write the cell, or -1."""
        code = self._code
        if isinstance(cell, int):
            return code.last_to_write(block, stop, cell)
        if code.written(block) & s.STORES:
            masks = code.writes(block)
            code.spend(len(masks) >> 4)
            for index in range((len(masks) if stop is None else stop) - 1, -1, -1):
                if masks[index] & s.STORES:
                    for store in code.meaning(block, index).stores:
                        if store[1:3] == cell:
                            return index
        return -1
