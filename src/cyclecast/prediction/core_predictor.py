"""Pricing paths with a core model: the pipeline, then the correction, then the interval."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from cyclecast.analysis.executions import ROW, Executions, execute
from cyclecast.analysis.unfolding import repeated
from cyclecast.core.card import Card, PathKind
from cyclecast.core.correction import Correction, pipeline_cycles
from cyclecast.core.folder import Model
from cyclecast.core.intervals import widened, with_guesses
from cyclecast.core.machine import Machine
from cyclecast.core.pipeline import TOTAL
from cyclecast.core.stored import read_correction, read_table
from cyclecast.core.table import CoreTable
from cyclecast.isa import backend
from cyclecast.isa.blocks import Blocks, Integers, decode_blocks, stretches
from cyclecast.isa.operands import Operands, tabulate_operands
from cyclecast.labels.kinds import Definition
from cyclecast.prediction.costs import UNSEEN_FACTOR, Costs, Floats, Refusals, chunks, forms_among
from cyclecast.prediction.overlap import Job, run_jobs

_INSTRUCTIONS_AT_ONCE = 4000  # in blocks, each of which runs many times; their executions stay in the caches


class Figures(NamedTuple):
    """One entry for each path."""

    cycles: Floats
    low: Floats
    high: Floats
    predicted_error: Floats
    totals: Floats  # rows of pipeline.Totals


class CoreModel:
    """A loaded core model."""

    def __init__(self, card: Card, table: CoreTable, correction: Correction) -> None:
        assert card.core is not None
        self.card, self.table, self.correction = card, table, correction
        self.machine, self.refusals = Machine(table, card.isa), Refusals(card)
        self._spreads = {
            kind: (
                np.array([interval.shortest for interval in judged.intervals[1:]], np.int64),
                np.array([(each.low, each.high) for each in judged.intervals] or [(np.nan, np.nan)]).T,
            )
            for kind, judged in card.core.judged.items()
        }

    def figures(self, executions: Executions, kind: PathKind, totals: Floats | None = None) -> Figures:
        """`totals` are the pipeline's, if it has already run these executions."""
        totals = self.machine.totals(executions) if totals is None else totals
        cycles, error = self.correction(totals, pipeline_cycles(totals, self.machine, kind == "call"))
        shortest, spreads = self._spreads[kind]
        logs = spreads.take(shortest.searchsorted(totals[:, TOTAL.instructions] + 0.5), axis=1) * error
        low, high = cycles * np.exp(logs.clip(-10, 10))
        low, high = widened(low, high, cycles, totals, self.table.core)
        blocks = executions.blocks
        if np.count_nonzero(is_guess := self.machine.is_guess(blocks.instructions)):
            run = np.cumsum(is_guess[blocks.instruction[executions.columns[:, ROW]]] * executions.weights)
            low, high = with_guesses(
                low, high, cycles, np.diff(np.r_[0, run][executions.starts]), UNSEEN_FACTOR
            )
        return Figures(cycles, low, high, error, totals)

    def notes(self, totals: Floats) -> dict[int, tuple[str, ...]]:
        """By path: what its figure leaves out."""
        if not np.count_nonzero(totals[:, TOTAL.uncounted]):
            return {}
        core = self.table.core
        said = (
            f"a 'rep' has no known count: add {core.cycles_per_string_byte:.2g} cycles for each byte "
            f"copied or filled, and {core.cycles_per_string_step:.2g} for each element compared"
        )
        return dict.fromkeys(np.flatnonzero(totals[:, TOTAL.uncounted]).tolist(), (said,))

    def block_jobs(
        self, blocks: Blocks, operands: Operands, definition: Definition, costs: Costs, first: int = 0
    ) -> Iterator[Job]:
        """Note the flags of these blocks, which start at `first` in `costs`. The jobs then price them."""
        places, lengths = slice(first, first + len(blocks)), blocks.lengths
        if definition == "unrolled":
            lengths = lengths - blocks.end_in_branch
        costs.instructions[places], costs.lengths[places] = blocks.counts, lengths
        costs.value[places] = 0  # which a block that is only a branch keeps
        for block, forms in forms_among(blocks, self.machine.is_guess(blocks.instructions)).items():
            costs.unseen[first + block] = forms
        for block, reason in self.refusals(blocks).items():
            costs.unpriced[first + block], costs.value[first + block], lengths[block] = reason, np.nan, 0
            costs.unseen.pop(first + block, None)

        def price(chosen: Integers) -> None:
            executions = execute(repeated(blocks, chosen, definition == "loop"), operands)
            found, at = (
                self.figures(executions, "loop" if definition == "loop" else "unrolled"),
                first + chosen,
            )
            costs.value[at], costs.low[at], costs.high[at], costs.predicted_error[at] = found[:-1]
            costs.notes.update({at.item(path): said for path, said in self.notes(found.totals).items()})

        wanted = lengths.nonzero()[0]
        if len(wanted) == 1:
            yield partial(price, wanted)
            return
        for part in stretches(np.cumsum(lengths[wanted]) // _INSTRUCTIONS_AT_ONCE):
            yield partial(price, wanted[part])


@lru_cache(maxsize=32)
def core_model(model: Model) -> CoreModel:
    return CoreModel(model.card, read_table(model), read_correction(model))


class CorePredictor:
    """Prices byte strings as blocks on their own, as a network's Predictor does."""

    def __init__(self, core: CoreModel, definition: Definition) -> None:
        assert core.card.core is not None
        self.card, self.core, self.trained = core.card, core, core.card.core.as_trained(definition)

    def __call__(self, codes: Sequence[bytes]) -> Costs:
        costs, parts = Costs.blank(len(codes)), chunks(codes)
        run_jobs(
            (job for part in parts for job in self._jobs(codes[part], costs, part.start)), len(parts) > 1
        )
        return costs

    def has_seen(self, code: bytes) -> bool:
        return not self.core.machine.is_guess(decode_blocks([code], self.card.isa).instructions).any()

    def _jobs(self, codes: Sequence[bytes], costs: Costs, first: int) -> Iterator[Callable[[], None]]:
        blocks, definition = decode_blocks(codes, self.card.isa, with_branch=True), self.trained.definition
        counts = blocks.counts
        if definition == "loop" and not (ends := blocks.end_in_branch).all():
            closing = backend(self.card.isa, "forms").LOOP_END
            closed = [
                code if is_closed or not code or block in blocks.faults else code + closing
                for block, (code, is_closed) in enumerate(zip(codes, ends.tolist(), strict=True))
            ]
            blocks = decode_blocks(closed, self.card.isa, with_branch=True)
        yield from self.core.block_jobs(blocks, tabulate_operands(blocks), definition, costs, first)
        costs.instructions[first : first + len(codes)] = counts
