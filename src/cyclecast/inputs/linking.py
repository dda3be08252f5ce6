"""Placing object files in memory together, with made-up addresses for what none of them defines."""

from collections.abc import Sequence
from typing import Protocol

from cyclecast.inputs.image import Image

PAGE = 4096
# By word size. More room could push other addresses out of the reach of a displacement or a branch.
MAX_EMPTY_SECTION = {8: 1 << 24, 4: 1 << 16}  # for a .bss
_EXTERNAL_ROOM = {8: PAGE + 64, 4: 64}  # keeps the fields of different symbols apart, also within a page


def aligned(address: int, alignment: int) -> int:
    return -(-address // alignment) * alignment


class Linker:
    """Hands out the addresses past all the objects."""

    def __init__(self, defined: dict[str, int], free: int, word_bytes: int) -> None:
        self._addresses = dict(defined)
        self._free, self._room = free, _EXTERNAL_ROOM[word_bytes]
        self.externals: dict[int, str] = {}

    def reserve(self, size: int) -> int:
        address, self._free = self._free, self._free + aligned(size, 64)
        return address

    def resolve(self, name: str) -> int:
        if name not in self._addresses:
            self._addresses[name] = address = self.reserve(self._room)
            self.externals[address] = name
        return self._addresses[name]

    def defined(self, address: int) -> int | None:
        return None if address in self.externals else address


class Unit(Protocol):
    """An object file that has been given its place."""

    isa: str
    word_bytes: int
    end: int

    def exported(self) -> dict[str, int]: ...

    def image(self, name: str, linker: Linker) -> Image: ...


def link(units: Sequence[Unit], name: str) -> list[Image]:
    """An image for each, with references between them resolved. The first definition of a name wins."""
    defined: dict[str, int] = {}
    for unit in reversed(units if len(units) > 1 else ()):
        defined |= unit.exported()
    linker = Linker(defined, aligned(units[-1].end, PAGE), units[0].word_bytes)
    images = [unit.image(name, linker) for unit in units]
    for image in images:
        image.externals = linker.externals
    return images
