"""How the base, the model in use and the new one do on labels that the new one was not fitted to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cyclecast.core.card import HeldOut
from cyclecast.core.folder import Model
from cyclecast.labels.calls import TimedProgram
from cyclecast.labels.kinds import Definition, Quantity
from cyclecast.labels.labelled import Labelled
from cyclecast.prediction.api import predict
from cyclecast.prediction.pricing import block_predictor
from cyclecast.training.core.examples import Examples
from cyclecast.training.judging import held_out_error, relative_errors

_FAR = 0.25


class Verdict(NamedTuple):
    """Three models on the same held-out blocks. An error is None where that model cannot price them."""

    quantity: Quantity
    definition: Definition
    base: HeldOut | None
    in_use: HeldOut | None
    new: HeldOut

    @property
    def is_better(self) -> bool:
        return self.in_use is None or self.new.error < self.in_use.error


class CallError(NamedTuple):
    """A call with no figure counts as 100% off."""

    calls: int
    mean: float
    far: float  # the share that is off by a quarter
    unpriced: int


def block_error(model: Model | None, judges: Labelled, method: str = "") -> HeldOut | None:
    if model is None or not len(judges) or not model.card.trained(judges.quantity, judges.definition):
        return None
    costs = block_predictor(model, judges.quantity, judges.definition)(judges.codes)
    return held_out_error(costs, judges.values, method)


def call_error(model: Model, programs: Sequence[TimedProgram], judges: Examples) -> CallError:
    """On those calls of `programs` that `judges` holds, priced just as a user would get them."""
    figures = {}
    for program in programs if model.card.trained("cycles", "unrolled") else ():
        for function in predict(program.binary, model=model.folder).functions:
            figures[program.name, function.name] = function.cycles
    predicted = np.array([figures.get(key) for key in zip(judges.groups, judges.names, strict=True)], float)
    errors = relative_errors(predicted, judges.labels)
    return CallError(
        len(errors), float(errors.mean()), float((errors > _FAR).mean()), int(np.isnan(predicted).sum())
    )
