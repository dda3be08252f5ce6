"""cyclecast profile"""

import argparse
import sys
from pathlib import Path

from cyclecast.cli.options import positive_number, refuse_overwriting, text_output, whole_number
from cyclecast.errors import CyclecastError
from cyclecast.profiling.api import profile
from cyclecast.progress import note
from cyclecast.report import profile as views
from cyclecast.report.streaming import write_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- PROGRAM [ARGS ...]"
    add = parser.add_argument
    add(
        "command",
        metavar="PROGRAM [ARGS ...]",
        nargs=argparse.REMAINDER,
        help="an ELF program, and its arguments",
    )
    add("--cpu", metavar="NAME", help="a model that 'cyclecast cpus' lists (default: the host's)")
    add("--model", metavar="DIR", type=Path, help="a model folder")
    add("--sysroot", metavar="DIR", type=Path, help="where another instruction set's libraries are")
    add("--ghz", type=positive_number, help="also give time, at this clock rate")
    add("--watts", type=positive_number, help="with --ghz, estimate energy at this constant power")
    add("--top", metavar="N", type=whole_number, default=10, help="rows in each list; 0 for all")
    view = parser.add_mutually_exclusive_group()
    view.add_argument("--json", action="store_true", help="give the whole result as JSON")
    view.add_argument("--csv", action="store_true", help="give it as CSV")
    view.add_argument("--html", action="store_true", help="give it as one self-contained page")
    add("-o", "--output", metavar="FILE", type=Path, help="write here, apart from the program's own output")


def run(arguments: argparse.Namespace) -> None:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        raise CyclecastError("name a program to run: cyclecast profile -- PROGRAM ARGS")
    refuse_overwriting(arguments.output, [Path(word) for word in command if len(word) < 256])
    with text_output(arguments.output) as file:  # opened first, so that a bad name does not waste the run
        options = {name: getattr(arguments, name) for name in ("model", "sysroot", "ghz", "watts")}
        result = profile(command, arguments.cpu, **options)
        if arguments.json:
            write_json(result, file)
        elif arguments.html:
            from cyclecast.report.pages import profile_page

            file.write(profile_page(result))
        elif arguments.csv:
            from cyclecast.labels.table import write_csv

            write_csv(views.table(result), file)
            for line in (views.headline(result), *views.gaps(result)):  # CSV has no place for these
                note(line)
        else:  # as with `time`, standard output stays the program's
            (file if arguments.output else sys.stderr).write(views.summary(result, arguments.top))
