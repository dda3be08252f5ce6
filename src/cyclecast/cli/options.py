"""Options that several commands share."""

import argparse
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from cyclecast.errors import CyclecastError
from cyclecast.files import replacing


def positive_number(text: str) -> float:
    try:
        if 0 < (number := float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a number above zero")


def whole_number(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def add_output_option(parser: argparse.ArgumentParser) -> None:
    """-o, for `text_output`."""
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="write here, not to standard output"
    )


def refuse_without(arguments: argparse.Namespace, needed: str, *dependents: str) -> None:
    """Refuse any of the dependent options, unless the needed one is given."""
    for name in dependents:
        value = getattr(arguments, name)
        if value is not None and value is not False and not getattr(arguments, needed):
            raise CyclecastError(f"--{name.replace('_', '-')} goes with --{needed}")


def given(arguments: argparse.Namespace, **options: str) -> dict[str, Any]:
    """Each field's value, for the fields whose option was given."""
    values = {field: getattr(arguments, option, None) for field, option in options.items()}
    return {field: value for field, value in values.items() if value is not None}


def refuse_overwriting(output: Path | None, inputs: Sequence[Path]) -> None:
    if output and output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise CyclecastError(f"{output} is also the input; choose another name for -o")


@contextmanager
def text_output(path: Path | None) -> Iterator[TextIO]:
    """The file that -o names, or standard output."""
    if path is None:
        yield sys.stdout
    else:
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            yield file
