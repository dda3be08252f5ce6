"""cyclecast pretrain"""

import argparse
from pathlib import Path

from cyclecast.cli.options import given, whole_number
from cyclecast.cli.train import add_plan_options, add_size_options, plan_fields
from cyclecast.isa import canonical_isa
from cyclecast.papers.orxestra.listings import read_listings
from cyclecast.report.models import describe_pretraining


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="PATH", type=Path, nargs="+", help="binaries, folders to search for them, or tables"
    )
    parser.add_argument(
        "--arch", choices=("orxestra", "palmtree"), default="orxestra", help="default: orxestra"
    )
    add_size_options(parser)
    parser.add_argument(
        "--addresses",
        action=argparse.BooleanOptionalAction,
        help="keep addresses in the text; by default, only the paper preset does",
    )
    parser.add_argument("--isa", help="skip files of any other instruction set (default: the first file's)")
    parser.add_argument(
        "--blocks",
        metavar="N",
        type=whole_number,
        default=500_000,
        help="stop reading files at this many blocks (%(default)s)",
    )
    add_plan_options(parser)


def run(arguments: argparse.Namespace) -> None:
    listings = read_listings(
        arguments.paths, arguments.isa and canonical_isa(arguments.isa), arguments.blocks
    )
    from cyclecast.papers.orxestra.pretrain import pretrain
    from cyclecast.training.fitting import Plan

    settings = dict(arguments.set) | given(arguments, addresses="addresses")
    plan = Plan(arguments.arch, settings=settings, most_examples=arguments.blocks, **plan_fields(arguments))
    if pretrained := pretrain(listings, plan, arguments.output):
        print(describe_pretraining(arguments.output, pretrained.card))
