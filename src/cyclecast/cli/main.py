"""The `cyclecast` command."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from cyclecast.errors import CyclecastError
from cyclecast.memory import collector_paused
from cyclecast.text import printable

COMMANDS = {
    "predict": "predict the blocks, loops and functions of a binary, of --hex bytes or of a table",
    "explain": "say what limits a loop or block, and what each instruction costs",
    "diff": "compare two builds, and fail if the new one is slower",
    "profile": "run a program under an emulator, and predict where its cycles go on any CPU",
    "cpus": "list the models at hand, with their label source and error",
    "calibrate": "measure this machine, fine-tune a model for it and make that the default",
    "corpus": "collect distinct blocks from binaries into a table",
    "measure": "label a table's blocks with cycles or energy measured on this machine",
    "simulate": "label a table's blocks with cycles or energy from a simulator of an Arm core",
    "trace": "label the blocks of running programs with their cycles in context",
    "pretrain": "learn a tokenizer and an encoder from unlabelled code, for orxestra and palmtree",
    "train": "train a model on a labelled table",
    "finetune": "adapt a model to another labelled table",
    "evaluate": "judge models against a labelled table",
    "reproduce": "rerun the DeepPM or ORXESTRA paper's experiments on a labelled table",
}
TRAINING_PACKAGES = {"torch", "onnx"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CyclecastError(f"{message} (see '{self.prog} --help')")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="cyclecast", description="Predict the cost of compiled code without running it.")
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in argv[:1]:  # only the chosen command is imported, which keeps start-up short
            with collector_paused():
                module = import_module(f"cyclecast.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    if arguments.version:
        from importlib.metadata import version

        print(f"cyclecast {version('cyclecast')}")
        parser.exit()
    if "run" not in arguments:
        parser.error(f"name a command: {', '.join(COMMANDS)}")
    return arguments


def _refuse(message: str) -> int:
    print(f"cyclecast: {printable(message)}", file=sys.stderr)
    return 2


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        status = arguments.run(arguments)
        sys.stdout.flush()
    except CyclecastError as error:
        return _refuse(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader left, as `head` does
        return 0
    except OSError as error:
        return _refuse(
            f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        )
    except ModuleNotFoundError as error:
        if error.name not in TRAINING_PACKAGES:
            raise
        return _refuse(f"this needs {error.name}: run pip install '.[train]' in cyclecast's source folder")
    except KeyboardInterrupt:
        return 130
    return status or 0


def script() -> NoReturn:
    status = main()
    gc.freeze()  # the process is ending, so a last sweep over everything would only take time
    sys.exit(status)
