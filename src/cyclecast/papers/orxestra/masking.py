"""Text with some words hidden, for pre-training."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cyclecast.isa.blocks import Integers, members
from cyclecast.networks.encoding import Batch
from cyclecast.papers.orxestra.pieces import PALMTREE_POSITIONS, in_segments, with_summaries
from cyclecast.papers.orxestra.subwords import MASK, RESERVED, Pieces
from cyclecast.papers.orxestra.windows import Settings

HIDDEN_SHARE = 0.15
_MASKED, _REPLACED = 0.8, 0.1  # of the hidden words; the rest are left as they are


def hide_words(
    text: Pieces, places: Integers, pieces: int, random: np.random.Generator
) -> tuple[Integers, NDArray[np.bool_]]:
    """For these places, the token shown and whether it must be guessed. A word's pieces share one fate."""
    tokens, word = text.tokens[places], text.word[places]
    numbers = np.cumsum(np.diff(word, prepend=word[:1]) != 0)
    draw = random.random(numbers[-1] + 1)[numbers] / HIDDEN_SHARE
    draw[~text.is_code[places]] = np.inf
    shown = np.where(draw < _MASKED + _REPLACED, random.integers(len(RESERVED), pieces, len(tokens)), tokens)
    return np.where(draw < _MASKED, MASK, shown), draw < 1


class MaskedText:
    """Its items are runs of tokens: a few segments for Transformer-XL, and one block for BERT.

    With `is_fixed`, which words are hidden depends on the text and the seed alone, not on how it is cut.
    """

    CUTS_BY_LENGTH = True

    def __init__(
        self, text: Pieces, pieces: int, settings: Settings, seed: int, is_fixed: bool = False
    ) -> None:
        self._text, self._pieces, self._random = text, pieces, np.random.default_rng(seed)
        self._fixed = self._hide(np.arange(len(text.tokens))) if is_fixed else None
        self._lay_out: Callable[[str, Integers, Integers], Batch]
        if "segment" in settings:
            segment, memory = settings["segment"], settings["memory"]
            self._lay_out = partial(in_segments, segment=segment, memory=memory)
            self._firsts = np.arange(0, len(text.tokens), 2 * segment + memory)
        else:
            self._lay_out = with_summaries
            within = np.arange(len(text.tokens)) - np.repeat(text.starts[:-1], np.diff(text.starts))
            self._firsts = np.flatnonzero(within % (PALMTREE_POSITIONS - 1) == 0)
        self.sizes = np.diff(self._firsts, append=len(text.tokens))

    def _hide(self, places: Integers) -> tuple[Integers, NDArray[np.bool_]]:
        return hide_words(self._text, places, self._pieces, self._random)

    def batch(self, chosen: Integers) -> Batch:
        lengths, fixed = self.sizes[chosen], self._fixed
        places = members(self._firsts[chosen], lengths)
        shown, is_hidden = (fixed[0][places], fixed[1][places]) if fixed else self._hide(places)
        batch, hidden = self._lay_out("text", shown, lengths), np.flatnonzero(is_hidden)
        owner = np.repeat(np.arange(len(chosen)), lengths)[hidden]
        return batch | {
            "hidden": hidden + (owner + 1) * (self._lay_out is with_summaries),
            "answers": self._text.tokens[places[hidden]],
            "counts": np.bincount(owner, minlength=len(chosen)),
        }
