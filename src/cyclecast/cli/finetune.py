"""cyclecast finetune"""

import argparse

from cyclecast.cli.train import add_run_options, run_training
from cyclecast.core.lookup import named_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--base",
        "--model",
        metavar="CPU|DIR",
        required=True,
        help="the model to start from: a CPU's name or a folder",
    )
    parser.add_argument(
        "--adapters", action="store_true", help="freeze the base and train bottleneck adapters"
    )
    add_run_options(parser)


def run(arguments: argparse.Namespace) -> None:
    run_training(arguments, base=named_model(arguments.base), adapters=arguments.adapters)
