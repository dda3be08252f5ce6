"""Where a register or a stack slot last got its value: static single assignment, on demand."""

from collections.abc import Callable

from cyclecast.analysis.loops import Nest
from cyclecast.analysis.values.code import Code
from cyclecast.analysis.values.stack import Exposure, Slot, Stack
from cyclecast.inputs.image import Image
from cyclecast.isa import semantics as s
from cyclecast.isa.semantics import Expression

Cell = int | Slot  # a register by its number, the flags, or a slot
MERGE = -1  # as the index of a definition: the paths into the block bring different ones
_LOWEST_TABLE = 1 << 12  # a smaller number is the offset of a field


class Definition:
    __slots__ = ("block", "cell", "index", "value")

    def __init__(self, block: int, index: int, cell: Cell, value: Expression = None) -> None:
        self.block, self.index, self.cell, self.value = block, index, cell, value


class Definitions:
    def __init__(
        self,
        image: Image,
        code: Code,
        nest: Nest,
        stack: Stack,
        exposure: Exposure,
        changes: Callable[[int, int], bool],
        caller_saved: int,
    ) -> None:
        """`changes` says whether the call that ends a block changes one of the `caller_saved` registers."""
        self._image, self._nest = image, nest
        self._code, self._stack, self._exposure = code, stack, exposure
        self._predecessors, self._dominators = nest.predecessors, nest.dominators.immediate
        self._changes, self._caller_saved = changes, caller_saved
        self._made: dict[tuple[int, int, Cell], Definition] = {}
        self._entering: dict[tuple[int, Cell], Definition] = {}
        self._origins: dict[tuple[Definition, int], Definition] = {}
        self.slots: set[Slot] = set()  # those that were followed

    def before(self, block: int, index: int, cell: Cell) -> Definition:
        return self._within(block, index, cell) or self._on_entry(block, cell)

    def after(self, block: int, cell: Cell) -> Definition:
        return self.before(block, len(self._code.writes(block)), cell)

    def origin(self, merge: Definition, bits: int) -> Definition:
        """The one definition that all paths bring a copy of, or else the merge itself.

        Without this, a value that is only moved about in a nest is proved again for each loop around it.
        """
        if (merge, bits) not in self._origins:
            seen, pending, found = {merge}, [merge], list[Definition]()
            while pending and len(found) < 2:
                sources = self._copied(definition := pending.pop(), bits)
                if not sources:
                    found.append(definition)
                pending += [source for source in sources if source not in seen]
                seen.update(sources)
            self._code.spend(len(seen))
            self._origins[merge, bits] = found[0] if len(found) == 1 else merge
        return self._origins[merge, bits]

    def _copied(self, definition: Definition, bits: int) -> list[Definition]:
        block, index, value = definition.block, definition.index, definition.value
        if index == MERGE:
            sources = self._predecessors[block] if self._dominators[block] >= 0 else []
            return list(dict.fromkeys(self.after(source, definition.cell) for source in sources))
        if type(value) is tuple and value[0] == s.ZERO_EXTEND and value[1] >= bits:
            value = value[2]
        if type(value) is tuple and value[0] == s.REGISTER:
            return [self.before(block, index, value[1])]
        is_load = type(value) is tuple and value[0] == s.LOAD and value[1] >= bits
        slot = self._stack.slot(block, index, *value[1:]) if is_load else None
        return [self.before(block, index, slot)] if slot else []

    def tests_data(self, block: int) -> bool:
        """Whether the block by itself shows that its branch depends on memory or on what is not followed.

        That is true of most branches, and is much quicker to see than their values.
        """
        index = len(self._code.writes(block)) - 1
        _, _, condition, comparison = self._code.meaning(block, index)
        if condition is None:
            return True
        if comparison is None:
            if (flags := self._within(block, index, s.FLAGS)) is None:
                return False
            if (comparison := flags.value) is None:
                return True
            index = flags.index
        return self._is_data(comparison.first, block, index) or self._is_data(comparison.second, block, index)

    def _is_data(self, value: Expression, block: int, index: int, depth: int = 6) -> bool:
        if type(value) is not tuple:
            return value is None
        if value[0] == s.LOAD:
            _, _, base, offset = value
            if offset is None or base is None or base in self._stack.bases:
                return offset is None
            return not self._is_table(offset) and not self._points_at_table(block, index, base)
        if value[0] == s.REGISTER:
            found = self._within(block, index, value[1]) if depth else None
            return found is not None and self._is_data(found.value, block, found.index, depth - 1)
        if value[0] <= s.SIGN_EXTEND:
            return self._is_data(value[2], block, index, depth)
        # A difference can take away what is unknown, as between two ends of an array.
        return value[0] != s.SUBTRACT and any(self._is_data(part, block, index, depth) for part in value[-2:])

    def _is_table(self, value: Expression) -> bool:
        return type(value) is int and value >= _LOWEST_TABLE and self._image.is_read_only(value)

    def _points_at_table(self, block: int, index: int, register: int) -> bool:
        """Whether the register is set to read-only data in this block, or just ahead of the block's loop."""
        if (found := self._within(block, index, register)) and self._is_table(found.value):
            return True
        if (loop := self._nest.innermost[block]) is None:
            return False
        ahead = self._dominators[self._nest.loops[loop].header]
        return (
            ahead >= 0
            and (found := self._within(ahead, None, register)) is not None
            and self._is_table(found.value)
        )

    def _within(self, block: int, stop: int | None, cell: Cell) -> Definition | None:
        """The last among the block's instructions up to `stop`."""
        code = self._code
        if not isinstance(cell, int):
            return self._stored(block, stop, cell)
        bit = 1 << cell
        wanted = bit | s.CALLS if bit & self._caller_saved else bit
        if not code.written(block) & wanted:
            return None
        masks = code.writes(block)
        stop = len(masks) if stop is None else stop
        for index in range(stop - 1, -1, -1):
            if masks[index] & bit:
                code.spend((stop - index) >> 4)
                return self._define(block, index, cell, code.meaning(block, index).results.get(cell))
            if masks[index] & wanted and self._changes(block, cell):
                return self._define(block, index, cell, None)
        code.spend(stop >> 4)
        return None

    def _stored(self, block: int, stop: int | None, slot: Slot) -> Definition | None:
        self.slots.add(slot)
        written, end = self._code.written(block), len(self._code.writes(block))
        stop = end if stop is None else stop
        if written & s.CALLS and stop == end and self._exposure.to_callees(slot):
            return self._define(block, end - 1, slot, None)
        stores = self._stack.stores(block) if written & s.STORES else []
        self._code.spend(len(stores) >> 2)
        for index, target, value in stores:
            if index < stop and (target.overlaps(slot) if target else self._exposure.to_pointers(slot)):
                is_whole = target and target.offset == slot.offset and target.size >= slot.size
                return self._define(block, index, slot, value if is_whole else None)
        return None

    def _define(self, block: int, index: int, cell: Cell, value: Expression) -> Definition:
        key = block, index, cell
        return self._made.get(key) or self._made.setdefault(key, Definition(block, index, cell, value))

    def _on_entry(self, block: int, cell: Cell) -> Definition:
        """Up the dominator tree, until a block or the paths between two write the cell."""
        entering, passed = self._entering, []
        while (found := entering.get((block, cell))) is None:
            passed.append(block)
            above = self._dominators[block]
            if above < 0 or (len(self._predecessors[block]) > 1 and self._is_written(above, block, cell)):
                found = Definition(block, MERGE, cell)
                break
            if found := self._within(above, None, cell):
                break
            block = above
        self._code.spend(len(passed))
        for block in passed:
            entering[block, cell] = found
        return found

    def _is_written(self, dominator: int, block: int, cell: Cell) -> bool:
        """Whether anything may write the cell between the end of `dominator` and the start of `block`."""
        seen, pending, is_written = {dominator}, [block], False
        while pending and not is_written:
            for source in self._predecessors[pending.pop()]:
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
                    if is_written := self._within(source, None, cell) is not None:
                        break
        self._code.spend(len(seen))
        return is_written
