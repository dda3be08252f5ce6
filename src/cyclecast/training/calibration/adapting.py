"""Fine-tuning on fresh labels, and keeping only what beats the model in use."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from cyclecast.core.card import HeldOut, Network
from cyclecast.core.folder import CARD, Model, open_model, save_model
from cyclecast.core.lookup import BUNDLED, model_folders
from cyclecast.errors import CyclecastError
from cyclecast.labels.kinds import IN_CONTEXT, Definition, Quantity
from cyclecast.labels.labelled import Labelled
from cyclecast.labels.splits import hold_out, pick_programs
from cyclecast.prediction.predictor import Predictor
from cyclecast.progress import note
from cyclecast.training.fitting import Plan
from cyclecast.training.judging import held_out_error
from cyclecast.training.train import train

_SAMPLE = 3000  # blocks that the candidates for a base are compared on
_GENTLE_RATE = 5e-4  # for a base that already models this CPU, and has much to forget
_SETUP_SECONDS_A_BLOCK = 1.5e-4  # decoding before the training, and judging after it
_LEAST_MINUTES = 0.02
_MOST_EPOCHS = 100

_Chosen = dict[tuple[Quantity, Definition], tuple[Model, Network]]  # each with the model that holds it


class Verdict(NamedTuple):
    """Three networks on the same held-out blocks. An error is None where that model has no such network."""

    quantity: Quantity
    definition: Definition
    base: HeldOut | None
    in_use: HeldOut | None
    new: HeldOut

    @property
    def is_better(self) -> bool:
        return self.in_use is None or self.new.error < self.in_use.error


def nearest_model(labelled: Labelled) -> Model:
    """The installed model that best predicts some of the training blocks."""
    training = hold_out(labelled, "validation").kept
    sample = training.take(np.arange(min(_SAMPLE, len(training))))
    errors = []
    for folder in model_folders().values():
        try:
            model = open_model(folder)
            if model.card.isa == labelled.isa and (judged := _error(model, sample)):
                errors.append((judged.error, model))
        except CyclecastError as error:
            note(f"passing over a model: {error}")
    if not errors:
        raise CyclecastError(f"no installed model reads {labelled.isa} code; use 'cyclecast train'")
    return min(errors, key=lambda pair: pair[0])[1]


def adapt(
    labels: Sequence[Labelled], base: Model, in_use: Model | None, deadline: float, destination: Path
) -> tuple[list[Verdict], bool]:
    """Train a network for each table by `deadline`, and say whether any was saved for beating `in_use`."""
    verdicts, held_out = [], set(pick_programs(labels[0]))
    with tempfile.TemporaryDirectory() as scratch:
        new: Model | None = None
        for position, labelled in enumerate(labels):
            # Later networks start from the first, unless the base has just the right one for this CPU.
            has_twin = base.card.cpu == labelled.cpu and base.card.network(
                labelled.quantity, labelled.definition
            )
            left = sum(map(len, labels[position:]))
            seconds = (deadline - time.monotonic() - left * _SETUP_SECONDS_A_BLOCK) * len(labelled) / left
            programs = sorted(held_out.intersection(labelled.programs[~labelled.is_generated].tolist()))
            plan = Plan(
                base=base if has_twin or new is None else new,
                minutes=max(_LEAST_MINUTES, seconds / 60),
                epochs=_MOST_EPOCHS,
                learning_rate=_GENTLE_RATE if has_twin else None,
                held_out_programs=programs,
            )
            new = train(labelled, plan, Path(scratch))
            _, judges, method = hold_out(labelled, "validation", programs=programs)
            base_error, in_use_error, new_error = (
                _error(model, judges, method) for model in (base, in_use, new)
            )
            if new_error is None:
                raise CyclecastError("no blocks could be held out to judge by; give more programs")
            verdicts.append(
                Verdict(labelled.quantity, labelled.definition, base_error, in_use_error, new_error)
            )
        return verdicts, new is not None and _install(new, verdicts, base, in_use, destination)


def _error(model: Model | None, judges: Labelled, method: str = "") -> HeldOut | None:
    if model is None or not len(judges) or not model.card.network(judges.quantity, judges.definition):
        return None
    costs = Predictor(model, judges.quantity, judges.definition)(judges.codes)
    return held_out_error(costs, judges.values, method)


def _in_context(cpu: str, base: Model) -> _Chosen:
    """No network in context is trained here, so the CPU's own goes along. Another CPU's never does."""
    bundled = [open_model(BUNDLED / cpu)] if (BUNDLED / cpu / CARD).exists() else []
    for model in (base, *bundled):
        if model.card.cpu == cpu and (network := model.card.network("cycles", IN_CONTEXT)):
            return {(network.quantity, network.definition): (model, network)}
    return {}


def _install(
    new: Model, verdicts: Sequence[Verdict], base: Model, in_use: Model | None, destination: Path
) -> bool:
    """The better of each pair of networks. Another CPU's model is left in use unless the first beats it."""
    chosen = _in_context(new.card.cpu, base)
    if in_use and in_use.card.cpu == new.card.cpu:
        chosen |= {(n.quantity, n.definition): (in_use, n) for n in in_use.card.networks}
    elif not verdicts[0].is_better:
        return False
    winners = {(verdict.quantity, verdict.definition) for verdict in verdicts if verdict.is_better}
    if winners:
        chosen |= {key: (new, n) for n in new.card.networks if (key := (n.quantity, n.definition)) in winners}
        files = {name: model.read(name) for model, network in chosen.values() for name in network.files}
        networks = [network for _, network in chosen.values()]
        save_model(destination, msgspec.structs.replace(new.card, networks=networks), files)
    return bool(winners)
