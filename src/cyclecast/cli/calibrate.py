"""cyclecast calibrate"""

import argparse
import time
from pathlib import Path

from cyclecast.cli.board_options import add_board_options, board_settings
from cyclecast.cli.options import positive_number
from cyclecast.core.folder import CARD, Model, existing_card, open_model
from cyclecast.core.lookup import default_folder, fitting, named_model, user_data, user_models
from cyclecast.errors import CyclecastError
from cyclecast.isa import THUMB
from cyclecast.measure.host.cores import choose_cores, cpu_name
from cyclecast.measure.host.energy import EnergySettings
from cyclecast.measure.host.runner import host_stubs
from cyclecast.measure.settings import Settings
from cyclecast.report.calibration import describe_calibration
from cyclecast.text import printable
from cyclecast.training.calibration.labelling import Subject, label

SYSTEM_PROGRAMS = (Path("/usr/bin"), Path("/usr/lib"), Path("/usr/lib64"))
_LABELLING_SHARE = 0.45
_PASSES = 3  # for training, more blocks are worth more than steadier labels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        metavar="PATH",
        type=Path,
        nargs="*",
        help="programs to take blocks from (default: the system's)",
    )
    add("--minutes", type=positive_number, default=10, help="about how long to take (%(default)s)")
    add("--energy", action="store_true", help="learn energy too")
    add("--base", metavar="CPU|DIR", help="the model to start from (default: the nearest)")
    add("--exclude", metavar="PATTERN", nargs="+", default=[], help="programs to leave out")
    add(
        "-o", "--output", metavar="DIR", type=Path, help="save the model here, and leave the default as it is"
    )
    add_board_options(parser)


def _subject(arguments: argparse.Namespace) -> Subject:
    board = board_settings(arguments)
    settings = Settings(passes=_PASSES, energy=EnergySettings() if arguments.energy else None, board=board)
    if board:
        if not arguments.paths:
            raise CyclecastError(
                "--board needs firmware or object files to take blocks from; give their PATH"
            )
        return Subject(board.cpu, THUMB, settings, arguments.paths, arguments.exclude)
    isa, paths = host_stubs().ISA, arguments.paths or [path for path in SYSTEM_PROGRAMS if path.is_dir()]
    return Subject(cpu_name(choose_cores()[0]), isa, settings, paths, arguments.exclude)


def _model_in_use(subject: Subject, output: Path | None) -> Model | None:
    """What the new model has to beat."""
    if output:
        return open_model(output) if (output / CARD).exists() else None
    folder = default_folder(subject.isa, subject.cpu)
    return open_model(folder) if folder else None


def run(arguments: argparse.Namespace) -> None:
    started, seconds, subject = time.monotonic(), 60 * arguments.minutes, _subject(arguments)
    destination = arguments.output or user_models() / subject.cpu
    existing_card(destination, subject.cpu, subject.isa)
    base = arguments.base and fitting(named_model(arguments.base), subject.isa)
    in_use, labels_folder = _model_in_use(subject, arguments.output), user_data() / "labels"
    from cyclecast.training.calibration.adapting import (  # a missing PyTorch is reported before any work
        adapt,
        nearest_model,
    )

    labels = label(subject, seconds * _LABELLING_SHARE, labels_folder)
    base = base or nearest_model(labels[0])
    verdicts, is_saved = adapt(labels, base, in_use, started + seconds, destination)
    print(describe_calibration(verdicts, base, in_use))
    if not is_saved:
        outcome = "The model in use is at least as good, and stays."
    elif arguments.output:
        outcome = f"Saved in {destination}; use it with --model."
    else:
        outcome = f"Installed as the {subject.cpu} model in {destination}; delete that folder to undo it."
    print(f"\n{printable(outcome)}\n{printable(f'The measurements are in {labels_folder}.')}")
