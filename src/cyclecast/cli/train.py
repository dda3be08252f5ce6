"""cyclecast train"""

import argparse
from pathlib import Path
from typing import Any

from cyclecast.cli.label_options import add_label_options, labels_from
from cyclecast.cli.options import given, positive_number, whole_number
from cyclecast.errors import CyclecastError
from cyclecast.labels.kinds import IN_CONTEXT
from cyclecast.labels.labelled import read_labels
from cyclecast.labels.table import read_table
from cyclecast.labels.traces import Traces
from cyclecast.report.models import describe_training
from cyclecast.training.pretrained import open_pretrained


def add_plan_options(parser: argparse.ArgumentParser) -> None:
    """The options that `pretrain` has too."""
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, required=True, help="the folder to fill")
    parser.add_argument("--minutes", type=positive_number, help="train for this long")
    parser.add_argument("--epochs", type=positive_number, help="train for this many passes, repeatably")
    parser.add_argument(
        "--learning-rate", type=positive_number, metavar="RATE", help="in place of the preset's"
    )
    parser.add_argument("--seed", type=whole_number, default=0, help="default: 0")
    parser.add_argument(
        "--hold-out",
        metavar="PROGRAM",
        nargs="+",
        default=[],
        help="default: about a tenth of the blocks, by program",
    )
    parser.add_argument("--credit", metavar="TEXT", help="whose data this is, for the card")


def plan_fields(arguments: argparse.Namespace) -> dict[str, Any]:
    same = {name: name for name in ("epochs", "minutes", "learning_rate", "seed", "credit", "preset")}
    return given(arguments, held_out_programs="hold_out", most_examples="examples", **same)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """The options that `finetune` has too."""
    add_label_options(parser)
    parser.add_argument(
        "--cpu", metavar="NAME", help="the CPU that the labels are for, if the table does not say"
    )
    add_plan_options(parser)
    traces = parser.add_argument_group("for a trace table")
    traces.add_argument(
        "--context", metavar="K", type=whole_number, help="read this many earlier blocks with each one"
    )
    traces.add_argument(
        "--examples", metavar="N", type=whole_number, help="learn from at most this many blocks in context"
    )
    traces.add_argument(
        "--rehearse", metavar="TABLE", type=Path, nargs="+", help="also learn these labels of single blocks"
    )


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not KEY=VALUE")
    return key, value


def add_size_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", help="a size and its training settings, such as small or paper")
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        type=_setting,
        action="append",
        default=[],
        help="change one of its settings",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--arch",
        help="bounds (default), deeppm or ithemal; "
        "for a trace table, path (default), orxestra, catreen, palmtree, mlp or ithemal",
    )
    add_size_options(parser)
    parser.add_argument(
        "--pretrained", metavar="DIR", type=Path, help="start from the encoder that 'cyclecast pretrain' made"
    )
    add_run_options(parser)


def run_training(arguments: argparse.Namespace, **choices: Any) -> None:
    labels = labels_from(arguments, arguments.cpu)
    for_traces = given(
        arguments, context="context", examples="examples", pretrained="pretrained", rehearse="rehearse"
    )
    if for_traces and not isinstance(labels, Traces):
        raise CyclecastError(f"--{min(for_traces)} goes with a trace table, which 'cyclecast trace' makes")
    choices["settings"] = dict(getattr(arguments, "set", ())) | given(arguments, context="context")
    # PyTorch is slow to import, so the table is checked first.
    from cyclecast.training.fitting import Plan
    from cyclecast.training.train import train

    if isinstance(labels, Traces):
        from cyclecast.training.traces import train_traces

        rehearsed = [read_labels(read_table(path), isa=labels.isa) for path in arguments.rehearse or ()]
        plan = Plan(
            choices.pop("architecture", "path"), rehearsed=rehearsed, **plan_fields(arguments), **choices
        )
        if model := train_traces(labels, plan, arguments.output):
            print(describe_training(model, "cycles", IN_CONTEXT))
    elif model := train(labels, Plan(**plan_fields(arguments), **choices), arguments.output):
        print(describe_training(model, labels.quantity, labels.definition))


def run(arguments: argparse.Namespace) -> None:
    choices = given(arguments, architecture="arch")
    if arguments.pretrained:
        pretrained = choices["pretrained"] = open_pretrained(arguments.pretrained)
        choices.setdefault("architecture", pretrained.card.architecture)
    run_training(arguments, **choices)
