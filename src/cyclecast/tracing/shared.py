"""The file that the plugin writes into while the program runs: its blocks, and a ring of windows."""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.paths import EVENT_NAMES
from cyclecast.isa.blocks import Integers, offsets

# The plugin is built with these. The file is sparse, so only what is used takes room.
LIMITS = {"MOST_BLOCKS": 1 << 22, "MOST_MAPPINGS": 4096, "PATH_BYTES": 4096, "RING_WORDS": 1 << 22}
LIMITS["CODE_BYTES"] = 1 << 28
REGULAR, HAS_NEW_BLOCK = 1, 2  # a window's flags
CONSTANTS = LIMITS | {"REGULAR": REGULAR, "HAS_NEW_BLOCK": HAS_NEW_BLOCK}
CONSTANTS |= {name.upper().replace("-", "_"): kind for kind, name in enumerate(EVENT_NAMES)}

_HEADER_WORDS = 5
_BLOCK = np.dtype(
    [(name, "<i8") for name in ("count", "mispredictions", "misses", "far_misses", "address", "offset")]
    + [(name, "<i4") for name in ("mapping", "code", "size", "instructions")]
    + [("private", "V24")]
)
_MAPPING = np.dtype([("range", "<u8", 3), ("path", f"S{LIMITS['PATH_BYTES']}")])
_COUNTERS = "blocks", "code", "mappings", "threads", "children", "has_ended", "is_full", "last_block"
_SHARED = np.dtype(
    [(name, "<i8") for name in (*_COUNTERS, "written", "read")]
    + [("block", _BLOCK, LIMITS["MOST_BLOCKS"]), ("mapping", _MAPPING, LIMITS["MOST_MAPPINGS"])]
    + [("ring", "<u4", LIMITS["RING_WORDS"]), ("bytes", "u1", LIMITS["CODE_BYTES"])]
)


class Window(NamedTuple):
    """A stretch of one thread's trace."""

    flags: int
    weight: int  # the time that a regular one stands for; else how often its first block has run
    time: int  # of a regular one, by the plugin's rough clock
    words: NDArray[np.uint32]  # each block's number, followed by its events


def unpack(windows: list[Window]) -> tuple[Integers, Integers, Integers]:
    """The `block`, `starts` and `events` of BlockPaths."""
    words = np.concatenate([np.zeros(0, np.int64), *(window.words for window in windows)])
    is_event = words >> 31 == 1
    steps_before = offsets(~is_event)
    places, events = np.flatnonzero(is_event), words[is_event]
    columns = steps_before[places] - 1, events >> 12 & 0xFFF, events >> 24 & 0x7F, events & 0xFFF
    ends = offsets(np.array([len(window.words) for window in windows], np.int64))
    return words[~is_event], steps_before[ends], np.stack(columns, 1)


class Shared:
    def __init__(self, path: Path) -> None:
        with path.open("w+b") as file:
            file.truncate(_SHARED.itemsize)
            self._fields = np.frombuffer(mmap.mmap(file.fileno(), 0), _SHARED)

    def __getitem__(self, counter: str) -> int:
        return int(self._fields[counter][0])

    def windows(self) -> Iterator[Window]:
        """Those written since the last call. Taking them lets the plugin go on."""
        ring, start, end = self._fields["ring"][0], self["read"], self["written"]
        first = start % len(ring)
        head = ring[first : first + end - start]
        words = np.concatenate((head, ring[: end - start - len(head)]))
        self._fields["read"] = end
        while len(words):
            length, flags, low, high, time = words[:_HEADER_WORDS].tolist()
            yield Window(flags, high << 32 | low, time, words[_HEADER_WORDS:length].copy())
            words = words[length:]

    def blocks(self) -> NDArray[np.void]:
        """The emulator's, which overlap where one runs through another's start. Block 0 stands for none."""
        return self._fields["block"][0][: self["blocks"]].copy()

    def codes(self, blocks: NDArray[np.void]) -> list[bytes]:
        stored = self._fields["bytes"][0].data
        return [bytes(stored[start : start + size]) for start, size in blocks[["code", "size"]].tolist()]

    def paths(self) -> list[bytes]:
        """Of each mapping; empty for memory that is no file's."""
        return [
            path.partition(b"\0")[0]
            for path in self._fields["mapping"][0]["path"][: self["mappings"]].tolist()
        ]
