"""cyclecast completion"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from cyclecast.cli.main import COMMANDS, build_parser
from cyclecast.core.lookup import model_folders

_LIST_CPUS = "cyclecast completion cpus"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shell",
        choices=("bash", "zsh", "fish", "cpus"),
        help="the shell to print a script for; the scripts use 'cpus' to list the models' names",
    )


def _actions(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    for action in parser._actions:
        yield action
        for command in action.choices.values() if isinstance(action.choices, dict) else ():
            yield from _actions(command) if isinstance(command, argparse.ArgumentParser) else ()


def run(arguments: argparse.Namespace) -> None:
    if arguments.shell == "cpus":  # asked for on each use, so that a newly calibrated model is offered
        print(
            "\n".join(
                name for name in sorted(model_folders()) if name.replace("-", "").replace("_", "").isalnum()
            )
        )
        return
    import shtab

    parser = build_parser(COMMANDS)
    for action in _actions(parser):
        if action.dest == "cpu":
            vars(action)["complete"] = shtab.cmd(_LIST_CPUS)
        elif action.type is Path or (not action.option_strings and not action.choices):
            vars(action)["complete"] = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
    print(shtab.complete(parser, arguments.shell))
