"""Colour, for a terminal that wants it."""

import os
from collections.abc import Callable
from typing import Literal, TextIO

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]
Painter = Callable[[str, Style], str]
_CODES: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def paint(text: str, style: Style, stream: TextIO) -> str:
    """`text` as it should be written to `stream`: plain in a pipe or a file, and under NO_COLOR."""
    if not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m"
