"""Training the path network on traces."""

import math
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from cyclecast.isa import backend
from cyclecast.isa.blocks import Integers, decode_blocks
from cyclecast.isa.joined import sum_runs
from cyclecast.labels.kinds import IN_CONTEXT, UNSTATED
from cyclecast.labels.labelled import Labelled
from cyclecast.labels.splits import hold_out_traces
from cyclecast.labels.traces import Traces
from cyclecast.models.architectures import stage_inputs
from cyclecast.prediction.context import PATH, timeline
from cyclecast.targets.card import FORMAT_VERSION, Card, Network, Training
from cyclecast.targets.folder import Model, existing_card, save_model
from cyclecast.training.learner import load_learner, new_learner
from cyclecast.training.loop import Budget, Examples, Trainer
from cyclecast.training.path_lessons import Lesson, block_lessons, trace_lessons
from cyclecast.training.recipes import Recipe
from cyclecast.training.saving import pack
from cyclecast.training.team import join_team
from cyclecast.training.train import Plan

RECIPE = Recipe("muon", 6e-3, 20, step_blocks=2, weight_decay=0.02)


class Lessons:
    """Stands where the training loop expects encoded blocks."""

    CUTS_BY_LENGTH = False

    def __init__(self, lessons: list[Lesson]) -> None:
        self.lessons, self.sizes = lessons, np.ones(len(lessons), np.int64)


class PathTrainer(Trainer):
    config: dict[str, Any]

    def _accumulate(self, examples: Examples, blocks: Integers, usual_blocks: float) -> float:
        self.network.train().zero_grad()
        stage, error = self.network["rates"], 0.0
        for index in blocks.tolist():
            lesson = examples.encoded.lessons[index]
            batch = lesson.batch
            rates = stage(
                *(torch.as_tensor(batch[name], device=self.team.device) for name in stage_inputs(stage))
            )
            times = timeline(batch, *(rate.numpy(force=True) for rate in rates), self.config)
            loss, of_steps = lesson.loss(sum_runs(times.cycles, batch["step_starts"]))
            gradients = times.gradients(np.repeat(of_steps / usual_blocks, np.diff(batch["step_starts"])))
            torch.autograd.backward(
                rates, [rate.new_tensor(g) for rate, g in zip(rates, gradients, strict=True)]
            )
            error += loss
        return error


def train_paths(traces: Traces, plan: Plan, folder: Path, rehearsed: Sequence[Labelled] = ()) -> Model | None:
    cpu = traces.cpu or "unnamed"
    existing_card(folder, cpu, traces.isa)
    test = hold_out_traces(traces, "test") if "test" in traces.splits else None
    validation = hold_out_traces(test.kept if test else traces, "validation", programs=plan.held_out_programs)
    training = validation.kept
    codes = [*training.paths.compacted().codes, *(code for labelled in rehearsed for code in labelled.codes)]
    blocks = decode_blocks(codes, traces.isa, with_branch=True)
    torch.manual_seed(plan.seed)
    base = plan.base and plan.base.card.network("cycles", IN_CONTEXT)
    if plan.base and base:
        learner = load_learner(plan.base, base, blocks, plan.adapters)
    else:
        learner = new_learner(PATH, plan.preset, plan.settings, blocks)
    learner.forms |= {blocks.instructions[index].form for index in np.unique(blocks.instruction).tolist()}
    config = msgspec.structs.asdict(learner.config) | {"machine": traces.machine}
    lessons = list(trace_lessons(training, learner.vocabulary))
    extra = [lesson for labelled in rehearsed for lesson in block_lessons(labelled, learner.vocabulary)]
    lessons = lessons * max(1, round(len(extra) / len(lessons))) + extra
    recipe = replace(RECIPE, learning_rate=plan.learning_rate or RECIPE.learning_rate)
    budget = Budget(plan.epochs or (math.inf if plan.minutes else recipe.epochs), plan.minutes or math.inf)
    digest = sha256(repr((config, replace(plan, base=None))).encode() + training.cycles.tobytes())
    checkpoint = folder / f"checkpoint-{digest.hexdigest()[:12]}.pt"
    with join_team() as team:
        folder.mkdir(parents=True, exist_ok=True)
        trainer = PathTrainer(learner.network, recipe, team, plan.seed, checkpoint)
        trainer.config = config
        progress = trainer.fit(Examples(Lessons(lessons), np.ones(len(lessons), np.float32)), None, budget)
    if not team.leads:
        return None
    files, names = pack(learner, lessons[0].batch, "cycles-context")
    network = Network(
        quantity="cycles",
        definition=IN_CONTEXT,
        label_source=traces.source or UNSTATED,
        architecture=PATH,
        preset=learner.preset,
        config=config,
        encoding=PATH,
        parameters=sum(parameter.numel() for parameter in learner.network.parameters()),
        scale=1.0,
        least=1e-4,
        training=Training(
            tables=[Path(t).name for labels in (traces, *rehearsed) for t in labels.name.split(", ")],
            blocks=len(codes),
            programs=len(set(training.programs.tolist()) - {""}),
            seed=plan.seed,
            epochs=round(progress.epochs, 2),
            minutes=round(progress.seconds / 60, 2),
            credit=plan.credit,
        ),
        **names,
    )
    extensions = backend(traces.isa, "cpus").extensions(cpu)
    card = Card(format=FORMAT_VERSION, cpu=cpu, isa=traces.isa, extensions=extensions, networks=[network])
    model = save_model(folder, card, files)
    checkpoint.unlink(missing_ok=True)
    return model
