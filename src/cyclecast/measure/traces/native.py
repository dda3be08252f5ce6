"""Starting a user's program to measure it, and judging how it ended."""

import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from cyclecast.errors import CyclecastError


@contextmanager
def started(
    command: Sequence[str], env: Mapping[str, str] | None, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """The running program, with its standard streams on /dev/null. It does not outlive the body."""
    null = subprocess.DEVNULL
    try:
        process = subprocess.Popen(command, env=env, stdin=null, stdout=null, stderr=null, **options)
    except OSError as error:
        raise CyclecastError(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def check_status(program: str, status: int) -> None:
    if status < 0:
        raise CyclecastError(f"{program} was killed by signal {-status} ({signal.strsignal(-status)})")
    if status:
        raise CyclecastError(f"{program} exited with status {status}")
