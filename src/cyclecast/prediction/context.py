"""Pricing the steps of paths, each after those before it."""

from collections.abc import Iterator
from functools import lru_cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from cyclecast.analysis.joined import Joined, join, with_forwarding
from cyclecast.analysis.paths import BlockPaths
from cyclecast.core.folder import Model
from cyclecast.isa.blocks import Blocks, Integers, decode_blocks
from cyclecast.labels.kinds import IN_CONTEXT
from cyclecast.networks.encoding import Batch
from cyclecast.networks.path import encode_paths
from cyclecast.networks.timeline import Core, Timeline
from cyclecast.prediction.core_context import LEAST_CYCLES, PipelinePredictor, paths_at_once
from cyclecast.prediction.costs import Costs, Floats
from cyclecast.prediction.predictor import Predictor

if TYPE_CHECKING:
    from cyclecast.papers.orxestra.prediction import SequencePredictor

PATH = "path"  # the architecture
_CHUNK_INSTRUCTIONS = 20_000  # few enough that the tape stays in the caches


def timeline(batch: Batch, use: Any, delay: Any, config: dict[str, Any]) -> Timeline:
    if config["context"] == 0:
        batch = batch | {"starts": batch["step_starts"]}
    return Timeline(batch, use, delay, Core(*(config[name] for name in Core._fields)))


class PathPredictor(Predictor):
    def __init__(self, model: Model) -> None:
        super().__init__(model, "cycles", IN_CONTEXT)

    def __call__(self, paths: BlockPaths, steps: Integers) -> Costs:  # type: ignore[override]
        """One entry for each of these steps."""
        blocks = decode_blocks(paths.codes, self.card.isa, with_branch=True)
        parts = [joined.by_step(times.cycles) for joined, times in self.walk(paths, blocks)]
        return flagged(self, blocks, paths.block[steps], np.concatenate([np.zeros(0), *parts])[steps])

    def statically(self, paths: BlockPaths, calls: int) -> Floats:
        """The cycles of every step, where the first `calls` paths are calls from code that is not known.

        A core overlaps a call with its caller. Of the time that a path of n instructions would wait in an
        empty pipeline, a window of w hides all but n / (n + w). A block with a form that the network never
        saw gets NaN.
        """
        blocks = decode_blocks(paths.codes, self.card.isa, with_branch=True)
        parts, done = [np.zeros(0)], 0
        for joined, times in self.walk(paths, blocks):
            sizes, is_call = np.diff(joined.path_starts), done + np.arange(len(joined.paths)) < calls
            shown = np.where(is_call, sizes / (sizes + self.network.config["window"]).clip(1), 1)
            parts.append(joined.by_step(times.pace + (times.cycles - times.pace) * np.repeat(shown, sizes)))
            done += len(sizes)
        return np.where(np.isin(paths.block, list(self._unseen_forms(blocks))), np.nan, np.concatenate(parts))

    def walk(self, paths: BlockPaths, blocks: Blocks) -> Iterator[tuple[Joined, Timeline]]:
        """Some of the paths at a time, in order."""
        for part in paths_at_once(paths, blocks, _CHUNK_INSTRUCTIONS):
            joined = join(paths.take(np.arange(part.start, part.stop)), blocks)
            own = joined.narrowed() if paths.is_traced else with_forwarding(joined)
            batch = encode_paths(own, self._vocabulary)
            rates = self._graphs[0](batch)
            yield joined, timeline(batch, rates["use"], rates["delay"], self.network.config)


def flagged(predictor: Predictor, blocks: Blocks, chosen: Integers, cycles: Floats) -> Costs:
    """These figures for these blocks, with the intervals and flags of the predictor's network."""
    costs = predictor.blank(blocks, chosen)
    costs.value[:], costs.predicted_error[:] = np.maximum(cycles, LEAST_CYCLES), 1
    costs.value[list(costs.unpriced)] = costs.predicted_error[list(costs.unpriced)] = np.nan
    predictor.finish(costs)
    return costs


def averaged(costs: Costs, owner: Integers, count: int) -> Costs:
    """The mean of each owner's entries, with all their flags. NaN for one that has none."""
    entries, owners = np.bincount(owner, minlength=count), owner.tolist()
    figures = costs.value, costs.low, costs.high, costs.predicted_error
    value, low, high, predicted_error = (
        np.bincount(owner, each, count) / np.where(entries, entries, np.nan) for each in figures
    )
    instructions, lengths = np.zeros((2, count), np.int64)
    instructions[owner], lengths[owner] = costs.instructions, costs.lengths
    unpriced = {owners[entry]: reason for entry, reason in costs.unpriced.items()}
    unseen = {owners[entry]: forms for entry, forms in costs.unseen.items()}
    return Costs(
        value,
        low,
        high,
        predicted_error,
        instructions,
        lengths,
        unpriced,
        unseen,
        {owners[e] for e in costs.raised},
    )


@lru_cache(maxsize=8)
def context_predictor(model: Model) -> "PipelinePredictor | PathPredictor | SequencePredictor":
    """Each is called with some paths, and the steps of them to price. A model's own network comes first."""
    network = model.card.network("cycles", IN_CONTEXT)
    if network is None and model.card.core:
        return PipelinePredictor(model)
    if network is None or network.architecture == PATH:
        return PathPredictor(model)  # which says what the model has instead
    return resolve_name("cyclecast.papers.orxestra.prediction:SequencePredictor")(model)
