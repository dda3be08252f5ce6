"""What Mach-O and COFF files share: LIEF reads them, and their symbols have no sizes."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import pairwise

import lief

from cyclecast.inputs.elf_tables import MAX_NAME_BYTES, DamagedError
from cyclecast.inputs.image import Frame, Image, Region, Slot, Symbol
from cyclecast.inputs.linking import Linker
from cyclecast.isa import backend

lief.logging.disable()  # it would print its doubts about good files
lief.disable_leak_warning()  # the command exits without a last collection, which its bindings would report


def text_of(name: str | bytes) -> str:
    name = name[:MAX_NAME_BYTES]
    return name if isinstance(name, str) else name.decode(errors="replace")


def stored(data: bytes, offset: int, size: int, what: str = "a section") -> bytes:
    if size and offset + size > len(data):
        raise DamagedError(f"{what} ends at byte {offset + size:,}, but the file has {len(data):,}")
    return data[offset : offset + size]


def check_sizes(data: bytes, sizes: Iterable[int]) -> None:
    if sum(sizes) > 2 * len(data):
        raise DamagedError("its sections are larger than the file")


def new_image(name: str, isa: str, sections: Iterable[tuple[Region, bool]]) -> Image:
    """From each section's contents, and whether it is code."""
    ordered = sorted((item for item in sections if item[0].data), key=lambda item: item[0].address)
    memory = [region for region, _ in ordered]
    if any(before.end > after.address for before, after in pairwise(memory)) or (
        memory and memory[-1].end >> 63
    ):
        raise DamagedError("its sections overlap, or lie past the end of memory")
    return Image(name, isa, [region for region, is_code in ordered if is_code], memory)


def add_functions(image: Image, names: Iterable[tuple[int, str]], starts: Iterable[int] = ()) -> None:
    """Where every function is listed, each reaches to the next, or to data that ends it."""
    named = [(address, name) for address, name in names if image.code_at(address)]
    ordered = sorted({*(address for address, _ in named), *filter(image.code_at, starts)})
    data = sorted(image.data_in_code, key=lambda data: data.start)
    sizes = {}
    for start, following in pairwise([*ordered, 1 << 64]):
        region = image.code_at(start)
        assert region is not None
        end = min(following, region.end)
        index = bisect_right(data, end - 1, key=lambda data: data.start) - 1
        while index >= 0 and start < data[index].start and end - data[index].stop < 16:
            end, index = data[index].start, index - 1
        sizes[start] = end - start
    image.symbols += [Symbol(address, sizes[address], name, True) for address, name in named]
    image.frames += [Frame(address, size, False) for address, size in sizes.items()]


class Relocator:
    """Applies relocations that have been put in ELF's terms."""

    def __init__(self, isa: str, linker: Linker) -> None:
        self._kinds, self._linker = backend(isa, "relocations"), linker
        self._slot_of: dict[int, int] = {}
        self.slots: dict[int, Slot] = {}

    def slot(self, name: str, target: int) -> int:
        if target not in self._slot_of:
            self._slot_of[target] = address = self._linker.reserve(8)
            self.slots[address] = Slot(name, self._linker.defined(target))
        return self._slot_of[target]

    def apply(
        self, data: bytearray, base: int, offset: int, kind: int, target: tuple[str, int], addend: int
    ) -> None:
        address = self.slot(*target) if kind in self._kinds.THROUGH_SLOT else target[1]
        patch = self._kinds.patch(kind, address + addend, base + offset, 0, word_at(data, offset))
        if not 0 <= offset <= len(data) - len(patch):
            raise DamagedError("a relocation lies outside its section")
        data[offset : offset + len(patch)] = patch


def word_at(data: bytearray, offset: int, size: int = 4) -> int:
    return int.from_bytes(data[offset : offset + size], "little")
