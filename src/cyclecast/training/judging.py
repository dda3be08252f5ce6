"""What held-out blocks say about a network: its error, and how wide its intervals must be."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cyclecast.core.card import LENGTH_GROUPS, LONG, GroupError, HeldOut, Interval
from cyclecast.core.folder import Model
from cyclecast.errors import CyclecastError
from cyclecast.labels.labelled import Labelled
from cyclecast.labels.pairs import own_paths
from cyclecast.labels.traces import Traces
from cyclecast.prediction.context import PathPredictor, averaged, context_predictor
from cyclecast.prediction.core_context import PipelinePredictor
from cyclecast.prediction.costs import Costs, Floats
from cyclecast.prediction.pricing import block_predictor

COVERAGE = 0.9
_INTERVAL_GROUPS = (1, 5, LONG)
_FEWEST_IN_GROUP = 200
_CONTEXTS_READ = 4


def check_isa(reader: str, isa: str, labels: Labelled | Traces) -> None:
    if isa != labels.isa:
        raise CyclecastError(f"{reader} reads {isa}, but {labels.name} holds {labels.isa}")


def pricer(model: Model, like: Labelled) -> Callable[[Labelled], Costs]:
    """Prices labels of this kind with what the model has for them."""
    if like.paths is None:
        predictor = block_predictor(model, like.quantity, like.definition)
        return lambda labelled: predictor(labelled.codes)
    in_context = context_predictor(model)
    # The paper's networks are slow, and do not see the events that make one execution unlike another.
    most = None if isinstance(in_context, PathPredictor | PipelinePredictor) else _CONTEXTS_READ

    def price(labelled: Labelled) -> Costs:
        if labelled.peers is None:
            return in_context(*own_paths(labelled))
        steps = labelled.peers[:, :most]
        owner = np.repeat(np.arange(len(steps)), steps.shape[1])
        return averaged(in_context(*own_paths(labelled, steps.ravel())), owner, len(steps))

    return price


def relative_errors(predicted: Floats, labels: Floats, floor: float = 0.0) -> Floats:
    """As a share of the label, or of `floor` if that is more. No prediction counts as 100% wrong."""
    return np.nan_to_num(np.abs(predicted - labels) / np.maximum(labels, floor), nan=1.0)


def held_out_error(costs: Costs, labels: Floats, split: str, floor: float = 0.0) -> HeldOut:
    errors, is_long = relative_errors(costs.value, labels, floor), costs.lengths >= LONG
    groups = [
        GroupError(name, int(chosen.sum()), round(float(errors[chosen].mean()), 5))
        for name, chosen in zip(LENGTH_GROUPS, (~is_long, is_long), strict=True)
        if chosen.any()
    ]
    return HeldOut(split, len(labels), round(float(errors.mean()), 5), groups)


def calibrate_intervals(costs: Costs, labels: Floats) -> list[Interval]:
    """Split conformal prediction on log(label / prediction) ÷ predicted_error, for each group of lengths."""
    with np.errstate(divide="ignore", invalid="ignore"):  # no such interval holds a label of 0
        scores = np.log(labels / costs.value) / costs.predicted_error
    is_scored = np.isfinite(scores)
    intervals = []
    for shortest, longest in zip(_INTERVAL_GROUPS, (*_INTERVAL_GROUPS[1:], math.inf), strict=True):
        in_group = is_scored & (costs.lengths >= shortest) & (costs.lengths < longest)
        bounds = _central(scores[in_group if in_group.sum() >= _FEWEST_IN_GROUP else is_scored])
        if bounds is None:
            return []
        intervals.append(Interval(shortest, *bounds))
    return intervals


def _central(scores: NDArray[np.float64]) -> tuple[float, float] | None:
    """None where there are too few scores to promise the coverage."""
    outside = math.floor((len(scores) + 1) * (1 - COVERAGE) / 2 + 1e-9)
    if outside < 1:
        return None
    ordered = np.sort(scores)
    return round(min(0.0, float(ordered[outside - 1])), 4), round(max(0.0, float(ordered[-outside])), 4)
