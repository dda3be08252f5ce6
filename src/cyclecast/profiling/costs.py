"""What each instruction of a run costs on average, from the sampled windows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cyclecast.analysis.joined import Joined, sum_runs, taken_steps
from cyclecast.analysis.paths import FORWARDED, KIND, SPLIT, BlockPaths
from cyclecast.core.folder import Model
from cyclecast.isa.blocks import Blocks, Integers, decode_blocks, offsets
from cyclecast.labels.kinds import Quantity
from cyclecast.prediction.context import PathPredictor, context_predictor, flagged
from cyclecast.prediction.core_context import PipelinePredictor
from cyclecast.prediction.costs import Costs, Floats
from cyclecast.prediction.pricing import Pricer
from cyclecast.prediction.steps import price_both_ways
from cyclecast.tracing.run import Run

_LEAST_WEIGHT = 1e-12  # of a step outside the fair sample, which counts only for a block that has none in it
_STEPS_READ = 8  # of each block, by a network that reads each context anew


class RunCosts(NamedTuple):
    """Per execution, for each instruction of each block. Unpriced ones are 0."""

    blocks: Blocks
    cycles: Floats
    ideal: Floats  # without misses and mispredictions
    energy: Floats | None
    by_block: Costs


def price_run(run: Run, warm_up: int, model: Model, pacer: Model) -> RunCosts:
    """`pacer` prices paths. Where it is another CPU's, the blocks are scaled to `model`."""
    paths, predictor = run.paths, context_predictor(pacer)
    blocks = decode_blocks(paths.codes, model.card.isa, with_branch=True)
    is_fair = run.is_regular[paths.owner] & run.warm(warm_up)
    weights = run.weights[paths.owner] * np.where(is_fair, 1, _LEAST_WEIGHT)
    weights[paths.last_steps] *= _LEAST_WEIGHT  # where its branch went is not known
    every = np.arange(len(blocks))
    if isinstance(predictor, PipelinePredictor):
        cycles, ideal, spreads = _through_pipeline(predictor, run, blocks, weights, warm_up)
    elif isinstance(predictor, PathPredictor):
        is_inherent = (paths.events[:, KIND] == SPLIT) | (paths.events[:, KIND] >= FORWARDED)
        cycles = ideal = _means(predictor, paths, blocks, weights)
        if not is_inherent.all():
            ideal = _means(predictor, replace(paths, events=paths.events[is_inherent]), blocks, weights)
    else:
        steps = _drawn(paths.block, weights)
        cycles = ideal = _spread(blocks, _mean(paths.block[steps], predictor(paths, steps).value, blocks))
    is_borrowed, energy = pacer is not model, None
    if is_borrowed or any(network.quantity == "energy" for network in model.card.networks):
        taken = _mean(paths.block, taken_steps(paths, blocks), blocks, weights)
        alone = _alone(model, paths.codes, blocks, taken)
        energy = _spread(blocks, alone["energy"]) if "energy" in alone else None
        if is_borrowed:
            if pacer.card.core:  # its table prices a taken branch as no network of single blocks does
                own, other = (np.maximum(_bodies(each, paths.codes).value, taken) for each in (model, pacer))
            else:
                own, other = alone["cycles"], _alone(pacer, paths.codes, blocks, taken)["cycles"]
            scale = np.repeat(np.where(other > 0, own / other.clip(1e-9), 1), blocks.lengths)
            cycles, ideal = cycles + ideal * (scale - 1), ideal * scale

    sums = sum_runs(np.nan_to_num(cycles), blocks.starts)
    if isinstance(predictor, PipelinePredictor):
        by_block = predictor.flagged(blocks, every, sums, spreads)
    else:
        by_block = flagged(predictor, blocks, every, sums)
    if is_borrowed:
        by_block.low[:] = by_block.high[:] = np.nan
        own_flags = _bodies(model, paths.codes)
        by_block = replace(by_block, unpriced=by_block.unpriced | own_flags.unpriced, unseen=own_flags.unseen)
    for block in np.flatnonzero(blocks.lengths != run.instructions).tolist():
        by_block.unpriced.setdefault(block, f"it is not {blocks.isa} code")
    by_block.value[list(by_block.unpriced)] = np.nan
    is_priced = np.repeat(~np.isnan(by_block.value), blocks.lengths)

    def priced(amounts: Floats) -> Floats:
        return np.nan_to_num(amounts).clip(0) * is_priced

    return RunCosts(
        blocks, priced(cycles), priced(ideal), None if energy is None else priced(energy), by_block
    )


class _Means:
    """For each instruction, over the steps of its block."""

    def __init__(self, paths: BlockPaths, blocks: Blocks, weights: Floats) -> None:
        self._shares = weights / np.bincount(paths.block, weights)[paths.block]
        self._done, self.value = 0, np.zeros(len(blocks.instruction))

    def add(self, joined: Joined, amounts: Floats) -> None:
        """The next paths, with an amount for each executed instruction."""
        lengths = np.diff(joined.step_starts)
        shares = np.repeat(self._shares[self._done : self._done + len(lengths)], lengths)
        self.value += np.bincount(joined.rows, amounts * shares, len(self.value))
        self._done += len(lengths)


def _through_pipeline(
    predictor: PipelinePredictor, run: Run, blocks: Blocks, weights: Floats, warm_up: int
) -> tuple[Floats, Floats, Floats]:
    """Each instruction's cycles with and without stalls, and each block's spreads."""
    paths, parts = run.paths, [np.zeros((0, 3))]
    cycles, ideal = _Means(paths, blocks, weights), _Means(paths, blocks, weights)
    for walked in predictor.walk(paths, blocks, run.warm(warm_up) | ~run.is_regular[paths.owner]):
        cycles.add(walked.joined, walked.cycles)
        ideal.add(walked.joined, walked.ideal)
        parts.append(walked.spreads)
    spreads = [_mean(paths.block, column[paths.owner], blocks, weights) for column in np.vstack(parts).T]
    return cycles.value, ideal.value, np.column_stack(spreads)


def _means(predictor: PathPredictor, paths: BlockPaths, blocks: Blocks, weights: Floats) -> Floats:
    means = _Means(paths, blocks, weights)
    for joined, times in predictor.walk(paths, blocks):
        means.add(joined, times.cycles)
    return means.value


def _mean(block: Integers, amounts: np.ndarray, blocks: Blocks, weights: Floats | None = None) -> Floats:
    """For each block, over its steps."""
    weights = np.ones(len(block)) if weights is None else weights
    return np.bincount(block, amounts * weights, len(blocks)) / np.bincount(block, weights, len(blocks)).clip(
        1e-300
    )


def _spread(blocks: Blocks, amounts: Floats) -> Floats:
    return np.repeat(amounts / blocks.lengths.clip(1), blocks.lengths)


def _drawn(block: Integers, weights: Floats) -> Integers:
    """A few steps of each block, by weight."""
    order = np.lexsort((np.random.default_rng(0).exponential(1 / weights), block))
    return order[np.arange(len(order)) - offsets(np.bincount(block))[block[order]] < _STEPS_READ]


def _bodies(model: Model, codes: list[bytes]) -> Costs:
    return Pricer.of(model, "unrolled").predictors["cycles"](codes)


def _alone(model: Model, codes: list[bytes], blocks: Blocks, taken: Floats) -> dict[Quantity, Floats]:
    """Each block out of context, with its branch taken as often as it was."""
    costs = Pricer.of(model, "unrolled")(codes, [0] * len(codes))
    ways = price_both_ways(model, codes, costs, blocks.end_in_branch.tolist())
    return {
        quantity: taken * np.array(jumping) + (1 - taken) * np.array(falling)
        for quantity, (falling, jumping) in ways.items()
    }
