"""Fine-tuning networks on fresh labels, and keeping only what beats the model in use."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from cyclecast.core.card import Network
from cyclecast.core.folder import Model, model_files, save_model
from cyclecast.errors import CyclecastError
from cyclecast.labels.kinds import IN_CONTEXT, Definition, Quantity
from cyclecast.labels.labelled import Labelled
from cyclecast.labels.splits import hold_out, pick_programs
from cyclecast.training.calibration.installing import own_models
from cyclecast.training.calibration.verdicts import Verdict, block_error
from cyclecast.training.fitting import Plan
from cyclecast.training.train import train

_GENTLE_RATE = 5e-4  # for a base that already models this CPU, and has much to forget
_SETUP_SECONDS_A_BLOCK = 1.5e-4  # decoding before the training, and judging after it
_LEAST_MINUTES = 0.02
_MOST_EPOCHS = 100

_Chosen = dict[tuple[Quantity, Definition], tuple[Model, Network]]  # each with the model that holds it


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
                block_error(model, judges, method) for model in (base, in_use, new)
            )
            if new_error is None:
                raise CyclecastError("no blocks could be held out to judge by; give more programs")
            verdicts.append(
                Verdict(labelled.quantity, labelled.definition, base_error, in_use_error, new_error)
            )
        return verdicts, new is not None and _install(new, verdicts, base, in_use, destination)


def _in_context(cpu: str, base: Model) -> _Chosen:
    """No network in context is trained here, so the CPU's own goes along. Another CPU's never does."""
    for model in own_models(cpu, [base]):
        if network := model.card.network("cycles", IN_CONTEXT):
            return {(network.quantity, network.definition): (model, network)}
    return {}


def _install(
    new: Model, verdicts: Sequence[Verdict], base: Model, in_use: Model | None, destination: Path
) -> bool:
    """The better of each pair of networks. Another CPU's model is left in use unless the first beats it."""
    own = in_use if in_use and in_use.card.cpu == new.card.cpu else None
    core = own.card.core if own else None
    chosen = {} if core else _in_context(new.card.cpu, base)  # a table prices traces itself
    if own:
        chosen |= {(n.quantity, n.definition): (own, n) for n in own.card.networks}
    elif not verdicts[0].is_better:
        return False
    winners = {(verdict.quantity, verdict.definition) for verdict in verdicts if verdict.is_better}
    if winners:
        chosen |= {key: (new, n) for n in new.card.networks if (key := (n.quantity, n.definition)) in winners}
        files = model_files(own, core) if own else {}
        for model, network in chosen.values():
            files |= model_files(model, network)
        networks = [network for _, network in chosen.values()]
        save_model(destination, msgspec.structs.replace(new.card, networks=networks, core=core), files)
    return bool(winners)
