"""Reading a file in a child process, where a native library's crash, hang or greed ends only that."""

import faulthandler
import os
import pickle
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from cyclecast.errors import CyclecastError
from cyclecast.inputs.elf_tables import DamagedError

SECONDS, SECONDS_PER_BYTE = 5, 5e-6  # of CPU time
MEMORY, MEMORY_PER_BYTE = 256 << 20, 100

Result = TypeVar("Result")


def contained(read: Callable[[], Result], size: int) -> Result:
    """What `read` returns or raises, given the time and memory that a file of `size` bytes can need."""
    if sys.platform == "win32":
        return read()
    source, sink = os.pipe()
    with os.fdopen(source, "rb") as answers, os.fdopen(sink, "wb") as answer:
        with warnings.catch_warnings(
            action="ignore", category=DeprecationWarning
        ):  # it uses no thread's lock
            child = os.fork()
        if not child:
            answers.close()
            _answer(read, size, sink)
        try:
            answer.close()
            outcome = pickle.load(answers)
        except (EOFError, pickle.UnpicklingError):
            raise DamagedError("reading it crashed, or ran past the limit on time or memory") from None
        finally:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _answer(read: Callable[[], object], size: int, sink: int) -> NoReturn:
    try:
        _restrict(size)
        try:
            outcome = read()
        except MemoryError:
            outcome = DamagedError("reading it takes more memory than the limit")
        except Exception as error:
            if not isinstance(error, CyclecastError):
                error.add_note(traceback.format_exc())
            outcome = error
        with os.fdopen(sink, "wb") as answer:
            pickle.dump(outcome, answer)
    finally:
        os._exit(0)


def _restrict(size: int) -> None:
    import resource

    faulthandler.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # an abort has last words
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, SECONDS + SECONDS_PER_BYTE * size)
    with suppress(OSError, ValueError):  # it is not Linux, or a lower limit is in force
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        most = used + MEMORY + MEMORY_PER_BYTE * size
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
