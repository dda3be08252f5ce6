"""Teach a model the instruction forms that it has never seen, and change nothing else that it predicts.

    python benchmarks/new_forms.py collect --cpu NAME [TABLE...] -o BLOCKS
    python benchmarks/new_forms.py teach LABELS --cpu NAME --judge TABLE... -o FOLDER

`collect` writes blocks with such forms: those of the tables, as from `breadth.py --unseen`, variations of
them, and exercises. Label them with `cyclecast measure` or `cyclecast simulate`.

`teach` trains only the embeddings of the words that are new, so a block without one keeps its figure exactly.
The --judge tables are those that the model learned from; its held-out programs are judged on again.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import islice
from pathlib import Path
from random import Random

import msgspec
import numpy as np
import torch

from cyclecast.core.folder import file_name, save_model
from cyclecast.core.lookup import find_model
from cyclecast.corpus.made_up import variations
from cyclecast.isa import backend
from cyclecast.isa.blocks import decode_blocks
from cyclecast.labels.labelled import read_labels
from cyclecast.labels.splits import hold_out
from cyclecast.labels.table import Table, read_table, read_tables, write_table
from cyclecast.networks.graph import GraphEncoding
from cyclecast.prediction.predictor import Predictor
from cyclecast.training.fitting import Plan, TrainingData, fit_and_save, usable
from cyclecast.training.learner import load_learner
from cyclecast.training.loop import Examples
from cyclecast.training.recipes import RECIPES

ROUNDS = 4  # of exercises, each with other registers
MIXES = 2  # of each exercise with others, which show the units that they share
TAUGHT_SHARE = 0.9  # the other blocks show how well the forms were learned
DOUBT_WEIGHT, QUANTILE = 0.1, 0.9
LEARNED_WITHIN = 0.15  # for three in four of a form's blocks
BRANCHES = {"x86-64": "75fe", "aarch64": "01000054", "thumb": "fed1"}  # so a row serves both definitions


def with_unseen_forms(codes, model):
    """As lists of instructions, without a final branch."""
    seen = set(model.words(model.card.network("cycles", "unrolled")).forms)
    blocks = decode_blocks(codes, model.card.isa)
    held = blocks.holding([instruction.form not in seen for instruction in blocks.instructions])
    return {block: blocks.pieces(block) for block in held if block not in blocks.faults}


def collect(model, arguments):
    random, isa, made = Random(0), model.card.isa, []
    generate = backend(isa, "generate")
    known = [body for _ in range(ROUNDS) for body in generate.exercises(model.card.extensions, random)]
    for body in with_unseen_forms([b"".join(body) for body in known], model):
        made += [(known[body], "generated", "generated")]
        made += [(known[body] + random.choice(known), "generated", "generated") for _ in range(MIXES)]
    for table in map(read_table, arguments.tables):
        programs = table.column("program")
        for row, body in with_unseen_forms(table.blocks(), model).items():
            made += [(body, programs[row], "real")]
            made += [(other, programs[row], "generated") for other in islice(variations([body], random), 4)]
    codes = [b"".join(body) for body, _, _ in made]
    rows = {
        codes[row].hex() + BRANCHES[isa]: made[row][1:] for row in reversed(with_unseen_forms(codes, model))
    }
    programs, origins = map(list, zip(*rows.values(), strict=True))
    columns = {"hex": list(rows), "program": programs, "origin": origins, "isa": [isa] * len(rows)}
    write_table(Table(columns), arguments.output)
    print(f"{arguments.output}: {len(rows):,} blocks")


def wary_loss(outputs, labels):
    """The intervals are calibrated on well-known forms, so the doubt of a new one has to carry its error."""
    error, doubt = (outputs["value"] / labels).log().abs(), outputs["doubt"]
    shortfall = ((error.detach() + 0.002) / doubt).log()
    return error + DOUBT_WEIGHT * torch.maximum(QUANTILE * shortfall, (QUANTILE - 1) * shortfall)


def let_doubt_reach_the_words(network):
    """Usually the doubt's own layers learn it, from a detached input. Here they are frozen."""
    combination, judged = next(module for module in network.values() if hasattr(module, "doubt")), []
    combination.judge.register_forward_hook(lambda _module, _inputs, output: judged.append(output))
    combination.doubt.register_forward_pre_hook(lambda _module, _inputs: (judged.pop(),))


def badly_learned(model, taught, labelled):
    """The new forms that are missed too often to do without a warning."""
    before, after = (Predictor(each, labelled.quantity, labelled.definition) for each in (model, taught))
    errors, by_form = np.abs(after(labelled.codes).value / labelled.values - 1), defaultdict(list)
    for block, forms in before(labelled.codes).unseen.items():
        for form in forms:
            by_form[form].append(errors[block])
    return {form for form, found in by_form.items() if np.quantile(found, 0.75) > LEARNED_WITHIN}


def figures(model, checks):
    predictor = Predictor(model, checks.quantity, checks.definition)
    costs, network = predictor(checks.codes), predictor.network
    errors = np.abs(costs.value / checks.values - 1)
    inside = np.mean((costs.low <= checks.values) & (checks.values <= costs.high))
    return (
        f"{len(model.words(network).forms):,} forms; held-out programs {network.held_out.error:.3%}; "
        f"{len(checks):,} new blocks {errors.mean():.1%}, median {np.median(errors):.1%}, {inside:.0%} inside"
    )


def teach(model, arguments):
    labelled = usable(read_labels(read_table(arguments.labels)).merged(), None)
    base = model.card.network(labelled.quantity, labelled.definition)
    held_programs = base.held_out.split.removeprefix("by program: ").split(", ")
    judges = read_labels(read_tables(arguments.judge), cpu=model.card.cpu, source=base.label_source)
    validation = hold_out(judges.merged(), "validation", programs=held_programs)
    validation = validation._replace(held_out=usable(validation.held_out, None))

    judged_on = set(validation.held_out.codes)
    labelled = labelled.take(np.array([code not in judged_on for code in labelled.codes]))
    labelled = labelled.take(~np.isin(labelled.programs, held_programs))
    is_taught = np.random.default_rng(0).random(len(labelled)) < TAUGHT_SHARE
    training, checks = labelled.take(is_taught), labelled.take(~is_taught)
    blocks = training.decoded()
    learner, old_words = load_learner(model, base, blocks), len(model.words(base).words)
    for parameter in learner.network.parameters():
        parameter.requires_grad_(len(parameter) == len(learner.vocabulary))
        if parameter.requires_grad:
            is_new = torch.arange(len(parameter))[:, None] >= old_words
            parameter.register_hook(lambda gradient, is_new=is_new: gradient * is_new)
    let_doubt_reach_the_words(learner.network)
    examples = Examples(GraphEncoding(blocks, learner.vocabulary), training.values.astype(np.float32))
    recipe = replace(
        RECIPES[base.architecture, base.preset], loss=wary_loss, weight_decay=0.0, batch_size=1024
    )
    plan = Plan(base=model, epochs=arguments.epochs, learning_rate=arguments.learning_rate)
    data = TrainingData(training, blocks, examples, None, validation, None)

    with tempfile.TemporaryDirectory() as scratch:
        taught = fit_and_save(learner, recipe, data, plan, base, Path(scratch))
        (network,) = taught.card.networks
        files, words = {name: taught.read(name) for name in network.files}, taught.words(network)
        flagged = badly_learned(model, taught, labelled)
    print(f"still flagged as unseen: {'; '.join(sorted(flagged)) or 'none'}")
    forms = [form for form in words.forms if form not in flagged]
    content = msgspec.json.encode(msgspec.structs.replace(words, forms=forms))
    vocabulary = file_name(f"{base.quantity}-{base.definition}", "json", content)
    del files[network.vocabulary]
    history = msgspec.structs.replace(
        base.training,
        tables=base.training.tables + network.training.tables,
        blocks=base.training.blocks + len(training),
    )
    kept = {"least": base.least, "hardware_checks": base.hardware_checks, "training": history}
    network = msgspec.structs.replace(network, vocabulary=vocabulary, **kept)
    print(f"before: {figures(model, checks)}")
    card = msgspec.structs.replace(model.card, networks=[network])
    print(f"after: {figures(save_model(arguments.output, card, files | {vocabulary: content}), checks)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    steps = parser.add_subparsers(required=True)
    collecting, teaching = steps.add_parser("collect"), steps.add_parser("teach")
    collecting.add_argument("tables", type=Path, nargs="*")
    teaching.add_argument("labels", type=Path)
    teaching.add_argument("--judge", type=Path, nargs="+", required=True)
    teaching.add_argument("--epochs", type=float, default=30)
    teaching.add_argument("--learning-rate", type=float, default=3e-2)
    for step, run in ((collecting, collect), (teaching, teach)):
        step.add_argument("--cpu", required=True)
        step.add_argument("-o", "--output", type=Path, required=True)
        step.set_defaults(run=run)
    arguments = parser.parse_args()
    arguments.run(find_model(arguments.cpu), arguments)


if __name__ == "__main__":
    main()
