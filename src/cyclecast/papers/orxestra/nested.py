"""Tokens within instructions within blocks within a window, which CATREEN reads."""

from collections.abc import Iterable

import numpy as np

from cyclecast.isa import backend
from cyclecast.isa.blocks import Blocks, Integers, members, offsets
from cyclecast.networks.encoding import Batch
from cyclecast.networks.vocabulary import Vocabulary
from cyclecast.papers.deeppm.splitter import split_instruction
from cyclecast.papers.deeppm.tokens import PADDING, TokenEncoding, Tokens
from cyclecast.papers.orxestra.windows import Settings, WindowEncoding, Windows

_LONGEST = 400


class _FixedLanguage(TokenEncoding):
    """Words and punctuation, with one token for every constant and address."""

    @staticmethod
    def tokenize(encodings: list[bytes], isa: str) -> Iterable[Tokens]:
        for text in backend(isa, "tokens").texts(encodings):
            yield tuple("<CONST>" if t[0] == "<" else t for t in split_instruction(text) if t not in ",#")


def _rows(items: Integers, lengths: Integers) -> Integers:
    """Sequences that lie end to end, as rows with padding after them."""
    grid = np.full((len(lengths), lengths.max()), PADDING)
    grid[np.arange(lengths.max()) < lengths[:, None]] = items
    return grid


class NestedEncoding(WindowEncoding):
    """A batch holds each distinct instruction and block once. A block of the context is read from its last
    400 instructions, and one that does not decode is skipped."""

    RESERVED = ("<UNK>", "<CONST>")
    LONGEST = _LONGEST

    @staticmethod
    def words(blocks: Blocks) -> set[str]:
        return _FixedLanguage.words(blocks)

    def __init__(self, windows: Windows, vocabulary: Vocabulary, settings: Settings) -> None:
        paths, blocks = windows
        self._language = _FixedLanguage(blocks, vocabulary)
        self._lengths = np.minimum(blocks.lengths, _LONGEST)
        self._firsts = blocks.starts[1:] - self._lengths
        is_read = self._lengths[paths.block] > 0
        self._block, self._starts = paths.block[is_read], offsets(is_read.astype(np.int64))[paths.starts]
        # Blocks are padded to a batch's longest, so that is what a window costs.
        self.sizes = np.maximum.reduceat(self._lengths[paths.block], paths.starts[:-1]) * paths.lengths

    def batch(self, chosen: Integers) -> Batch:
        steps = self._starts[chosen + 1] - self._starts[chosen]
        blocks, block_at = np.unique(self._block[members(self._starts[chosen], steps)], return_inverse=True)
        lengths = self._lengths[blocks]
        held = self._language.instruction[members(self._firsts[blocks], lengths)]
        instructions, instruction_at = np.unique(held, return_inverse=True)
        tokens, counts = self._language.tokens_of(instructions)
        return {
            "tokens": tokens,
            "instruction_grid": _rows(np.arange(len(tokens)), counts),
            "block_grid": _rows(instruction_at, lengths),
            "window_grid": _rows(block_at, steps),
        }
