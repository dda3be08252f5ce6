"""From traces to a model folder, for the path network."""

from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import nn

from cyclecast.analysis.joined import sum_runs
from cyclecast.core.card import Network
from cyclecast.core.folder import Model
from cyclecast.errors import CyclecastError
from cyclecast.isa.blocks import Integers, decode_blocks
from cyclecast.labels.labelled import Labelled
from cyclecast.labels.pairs import judged_pairs
from cyclecast.labels.splits import Split
from cyclecast.labels.traces import Traces
from cyclecast.networks.encoding import Batch
from cyclecast.prediction.context import PATH, timeline
from cyclecast.training.architectures.path import Config
from cyclecast.training.architectures.registry import stage_inputs
from cyclecast.training.fitting import Plan, TrainingData, fit_and_save
from cyclecast.training.judging import check_isa
from cyclecast.training.learner import load_learner, new_learner
from cyclecast.training.loop import Examples
from cyclecast.training.path_batches import PathBatch, block_batches, trace_batches
from cyclecast.training.recipes import RECIPES


class _PathBatches:
    """Stands where the training loop expects encoded blocks."""

    CUTS_BY_LENGTH = False

    def __init__(self, batches: list[PathBatch], config: Config) -> None:
        self._batches, self._config = batches, msgspec.structs.asdict(config)
        self.sizes = np.ones(len(batches), np.int64)

    def batch(self, chosen: Integers) -> Batch:
        return self._batches[chosen[0]].batch

    def teach(self, network: nn.ModuleDict, index: int, weight: float) -> float:
        """The timeline is no PyTorch module, so its gradients are handed to the network's outputs."""
        labelled_batch, stage, device = (
            self._batches[index],
            network["rates"],
            next(network.parameters()).device,
        )
        batch = labelled_batch.batch
        rates = stage(*(torch.as_tensor(batch[name], device=device) for name in stage_inputs(stage)))
        times = timeline(batch, rates[0].numpy(force=True), rates[1].numpy(force=True), self._config)
        loss, of_steps = labelled_batch.loss(sum_runs(times.cycles, batch["step_starts"]))
        gradients = times.gradients(np.repeat(weight * of_steps, np.diff(batch["step_starts"])))
        torch.autograd.backward(
            rates, [rate.new_tensor(each) for rate, each in zip(rates, gradients, strict=True)]
        )
        return loss


def train_paths(
    validation: Split[Traces], test: Split[Traces] | None, plan: Plan, base: Network | None, folder: Path
) -> Model | None:
    training = validation.kept
    if not np.isfinite(training.cycles).any():
        raise CyclecastError(f"{training.name} leaves no block to train on")
    own = training.paths.compacted().codes
    held_out = {
        code for split in filter(None, (validation, test)) for code in split.held_out.paths.compacted().codes
    }
    rehearsed = [_rehearsed(labelled, training, held_out - set(own)) for labelled in plan.rehearsed]
    blocks = decode_blocks(
        [*own, *(code for each in rehearsed for code in each.codes)], training.isa, with_branch=True
    )

    torch.manual_seed(plan.seed)
    settings = {**plan.settings, "machine": training.machine}
    if plan.base and base:
        stored = msgspec.structs.replace(base, config=base.config | settings)
        learner = load_learner(plan.base, stored, blocks, plan.adapters)
    else:
        learner = new_learner(PATH, plan.preset, settings, blocks)
    traced = list(trace_batches(training, learner.vocabulary))
    if not traced:
        raise CyclecastError(f"no labelled block of {training.name} is {training.isa} code")
    alone = [
        labelled_batch
        for labelled in rehearsed
        for labelled_batch in block_batches(labelled, learner.vocabulary)
    ]
    batches = _PathBatches(traced * max(1, round(len(alone) / len(traced))) + alone, learner.config)

    pairs = judged_pairs(training)

    def judges(split: Split[Traces]) -> Split[Labelled]:
        return Split(pairs, judged_pairs(split.held_out), split.method)

    to_learn = Examples(batches, np.ones(len(batches.sizes), np.float32), batches.teach)
    data = TrainingData(pairs, blocks, to_learn, None, judges(validation), test and judges(test))
    return fit_and_save(learner, RECIPES[PATH, learner.preset], data, plan, base, folder)


def _rehearsed(labelled: Labelled, traces: Traces, held_out: set[bytes]) -> Labelled:
    check_isa(traces.name, traces.isa, labelled)
    for name in ("cpu", "source"):
        if getattr(labelled, name) not in (None, getattr(traces, name)):
            raise CyclecastError(
                f"the {name} of {labelled.name} is {getattr(labelled, name)}, unlike that of the traces"
            )
    if labelled.quantity != "cycles":
        raise CyclecastError(f"{labelled.name} has no cycles to rehearse")
    return labelled.take(
        np.array([code not in held_out for code in labelled.codes]) & np.isin(labelled.splits, ("", "train"))
    )
