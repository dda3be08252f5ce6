"""Progress, which always goes to standard error."""

import sys
import time
from typing import TYPE_CHECKING, Any

from cyclecast.text import printable

if TYPE_CHECKING:
    from tqdm import tqdm

_LOG_SECONDS = 30


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class _Log:
    """Takes a bar's redrawings, and passes one on as a plain line now and then."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def write(self, text: str) -> None:
        if text.strip().isprintable() and text.strip() and time.monotonic() - self._last >= _LOG_SECONDS:
            self._last = time.monotonic()
            note(text.strip())

    def flush(self) -> None:
        pass


def progress_bar(description: str, total: float, **options: Any) -> "tqdm[Any]":
    """A live bar on a terminal; a log gets a plain line twice a minute."""
    from tqdm import tqdm

    if not sys.stderr.isatty():
        options |= {"file": _Log(), "bar_format": "{desc}: {percentage:.0f}%, {remaining} left{postfix}"}
    return tqdm(desc=description, total=total, mininterval=0.2, maxinterval=60, **options)
