"""Blocks together with the blocks that ran before them, which the ORXESTRA paper's networks read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.paths import BlockPaths
from cyclecast.isa.blocks import Blocks, Integers, decode_blocks
from cyclecast.networks.encoding import Batch, Encoded, encoding_named
from cyclecast.networks.vocabulary import Vocabulary

Settings = Mapping[str, Any]  # a network's configuration, as its card has it


class Windows(NamedTuple):
    """Each path ends in a block to price, and holds its context."""

    paths: BlockPaths
    blocks: Blocks  # the paths' codes, with their branches

    @property
    def targets(self) -> Integers:
        return self.paths.block[self.paths.last_steps]


def windows_of(paths: BlockPaths, steps: Integers, settings: Settings, isa: str) -> Windows:
    paths = paths.without_events().contexts(steps, settings.get("context", 0)).compacted()
    return Windows(paths, decode_blocks(paths.codes, isa, with_branch=True))


class WindowEncoding(ABC):
    """Like `Encoding`, but its items are windows."""

    RESERVED: ClassVar[tuple[str, ...]]
    UNKNOWN: ClassVar[str] = "<UNK>"
    LONGEST: ClassVar[int | None] = None
    CUTS_BY_LENGTH = True
    MOST_TOKENS: ClassVar[int | None] = None  # in the block to price

    sizes: Integers

    @staticmethod
    @abstractmethod
    def words(blocks: Blocks) -> set[str]: ...

    @abstractmethod
    def __init__(self, windows: Windows, vocabulary: Vocabulary, settings: Settings) -> None: ...

    @abstractmethod
    def batch(self, chosen: Integers) -> Batch: ...


class Selection:
    """Items of another encoding, in any order and with repeats."""

    def __init__(self, encoded: Encoded, items: Integers) -> None:
        self._encoded, self._items = encoded, items
        self.sizes, self.CUTS_BY_LENGTH = encoded.sizes[items], encoded.CUTS_BY_LENGTH

    def batch(self, chosen: Integers) -> Batch:
        return self._encoded.batch(self._items[chosen])


def encode_windows(
    name: str, windows: Windows, vocabulary: Vocabulary, settings: Settings
) -> tuple[Encoded, NDArray[np.bool_]]:
    """The windows as items, and which have few enough tokens. An encoding of blocks skips the context."""
    encoding: Any = encoding_named(name)
    if not issubclass(encoding, WindowEncoding):
        selection = Selection(encoding(windows.blocks, vocabulary), windows.targets)
        return selection, np.ones(len(windows.paths), bool)
    encoded = encoding(windows, vocabulary, settings)
    return encoded, encoded.sizes <= (encoding.MOST_TOKENS or np.inf)
