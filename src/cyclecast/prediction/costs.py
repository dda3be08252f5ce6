"""What a network or a core model says of some blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from cyclecast.core.card import Card
from cyclecast.isa.blocks import Blocks, Integers, stretches
from cyclecast.isa.instruction import lacking_extensions
from cyclecast.isa.tabulating import record_test

Floats = NDArray[np.float64]

UNSEEN_FACTOR = 2.0  # held-out data says little about an instruction that no label held
_FLAGS = "unpriced", "unseen", "notes"
_CHUNK_BYTES = 200_000  # decoded at once, while other cores price the chunk before


@dataclass(slots=True)
class Costs:
    """One entry for each block. `value`, `low` and `high` are NaN for an unpriced one."""

    value: Floats
    low: Floats  # with `high`, a 90% interval; NaN too for a model that had no held-out data
    high: Floats
    predicted_error: Floats  # the model's own guess at its error, which the interval is scaled by
    instructions: Integers  # the final branch included
    lengths: Integers  # without it
    unpriced: dict[int, str] = field(default_factory=dict)  # block: why
    unseen: dict[int, list[str]] = field(default_factory=dict)  # block: forms that the model never saw
    raised: set[int] = field(default_factory=set)  # blocks whose output was not positive
    notes: dict[int, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def blank(cls, count: int) -> "Costs":
        figures, sizes = np.empty((4, count)), np.zeros((2, count), np.int64)
        figures.fill(np.nan)
        return cls(figures[0], figures[1], figures[2], figures[3], sizes[0], sizes[1])

    @classmethod
    def flagged(
        cls, blocks: Blocks, chosen: Integers, refusals: dict[int, str], unseen: dict[int, list[str]]
    ) -> "Costs":
        """An entry for each chosen block, with its flags but no figures yet."""
        costs = replace(
            cls.blank(len(chosen)), instructions=blocks.counts[chosen], lengths=blocks.lengths[chosen]
        )
        for entry in np.flatnonzero(np.isin(chosen, [*refusals, *unseen])).tolist():
            if (block := int(chosen[entry])) in refusals:
                costs.unpriced[entry] = refusals[block]
            else:
                costs.unseen[entry] = unseen[block]
        return costs

    @property
    def _figures(self) -> tuple[Floats, ...]:
        return self.value, self.low, self.high, self.predicted_error

    def copy_twins(self, places: Integers, firsts: Integers) -> None:
        """Give these blocks the figures of the like ones that were priced for them."""
        for column in self._figures:
            column[places] = column[firsts]
        if self.notes:
            for twin in np.flatnonzero(np.isin(firsts, list(self.notes))).tolist():
                self.notes[places.item(twin)] = self.notes[firsts.item(twin)]

    def put(self, places: Sequence[int], other: "Costs") -> None:
        """Let `other`'s entries replace these."""
        for column, given in zip(self._figures, other._figures, strict=True):
            column[places] = given
        self.raised.difference_update(places)
        for name in _FLAGS:
            own = getattr(self, name)
            for place in own.keys() & places:
                del own[place]
            own.update({places[entry]: said for entry, said in getattr(other, name).items()})


class Refusals:
    """Why a CPU cannot run some blocks."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self._is_lacking = record_test(lambda record: bool(lacking_extensions(record, card.extensions)))

    def __call__(self, blocks: Blocks) -> dict[int, str]:
        refusals, card = dict(blocks.faults), self._card
        if card.extensions is not None:
            for block, (first, *_) in blocks.holding(self._is_lacking(blocks.instructions)).items():
                lacking = lacking_extensions(first, card.extensions)
                refusals[block] = f"{card.cpu} lacks {lacking}, which '{first.form}' needs"
        return refusals


def forms_among(blocks: Blocks, wanted: NDArray[np.bool_]) -> dict[int, list[str]]:
    """For each block that has any, the forms of the `wanted` records."""
    found = blocks.holding(wanted)
    return {block: list(dict.fromkeys(record.form for record in held)) for block, held in found.items()}


def chunks(codes: Sequence[bytes]) -> list[slice]:
    if sum(map(len, codes)) <= _CHUNK_BYTES:
        return [slice(0, len(codes))]
    return stretches(np.cumsum(np.fromiter(map(len, codes), np.int64, len(codes))) // _CHUNK_BYTES)
