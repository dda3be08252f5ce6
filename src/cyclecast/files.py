"""Writing files so that a kill or a full disk never leaves half of one, and no input is lost."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from cyclecast.errors import CyclecastError

_SCRATCH = ".cyclecast-{}.tmp"
_inputs: ContextVar[set[tuple[int, int]]] = ContextVar("inputs")  # by device and inode


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """For the length of a command: no file that is given to `protect` can be replaced."""
    outer = _inputs.set(set())
    try:
        yield
    finally:
        _inputs.reset(outer)


def protect(*files: Path | int) -> None:
    """Say that these paths or descriptors are inputs, if there are such files."""
    for file in files:
        with suppress(OSError, ValueError):
            found = os.stat(file)  # noqa: PTH116
            _inputs.get(set()).add((found.st_dev, found.st_ino))


def check_writable(path: Path) -> None:
    """Refuse an input, a read-only file and a name that cannot be a file's. Ask before long work."""
    if path.is_dir():
        raise CyclecastError(f"{path} is a folder; give -o the name of a file")
    if path.is_file():
        found = path.stat()
        if (found.st_dev, found.st_ino) in _inputs.get(set()):
            raise CyclecastError(f"{path} is also the input; choose another name for -o")
        if not found.st_mode & 0o222 or not os.access(path, os.W_OK):  # root has access to all
            raise CyclecastError(f"{path} is read-only; make it writable, or choose another name for -o")
    elif path.exists():
        return
    if not (folder := Path(os.path.realpath(path)).parent).is_dir():
        raise CyclecastError(f"there is no folder {folder} to write {path.name} in")
    if not os.access(folder, os.W_OK):
        raise CyclecastError(f"{path} cannot be written, since its folder is read-only")


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the body has finished writing it.

    It gets the mode of the file that it replaces, or failing that of `like`.
    """
    with failures_named(path):
        check_writable(path)
        if path.exists() and not path.is_file():
            yield path  # a pipe or a device such as /dev/stdout cannot be swapped
            return
        path = Path(os.path.realpath(path))
        old = next((found.stat() for found in (path, like) if found and found.exists()), None)
        _remove_abandoned(path.parent)
        with _scratch(path.parent, 0o600 if old else 0o666) as scratch:
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            if old:
                _inherit(scratch, old)
            scratch.replace(path)


def write_together(folder: Path, files: dict[str, bytes]) -> None:
    """The last file names the others, so it is swapped in last. If a write fails, no new file stays."""
    for name in files:
        check_writable(folder / name)
    added = [folder / name for name in files if not (folder / name).exists()]
    try:
        for name, content in files.items():
            with replacing(folder / name, like=folder / [*files][-1]) as scratch:
                scratch.write_bytes(content)
    except OSError:
        for path in added:
            with suppress(OSError):
                path.unlink()
        raise


@contextmanager
def failures_named(path: Path) -> Iterator[None]:
    """A failed write does not say which file it was for."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        failure = error if isinstance(error, OSError) else error.__context__  # PyTorch hides it
        if not isinstance(failure, OSError):
            raise
        cause = os.strerror(failure.errno) if failure.errno else str(failure)
        raise OSError(failure.errno, cause, str(path)) from error


@contextmanager
def _scratch(folder: Path, mode: int) -> Iterator[Path]:
    """A new file. Its lock ends with the process, which tells a file in use from one that a kill left."""
    scratch = folder / _SCRATCH.format(os.urandom(8).hex())
    try:
        while True:
            scratch.touch(mode)
            with _locked(scratch, wait=True):
                if scratch.exists():  # or another writer removed it before it was locked
                    yield scratch
                    return
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def _locked(path: Path, wait: bool) -> Iterator[bool]:
    """Whether the lock was had. Some file systems have none."""
    with ExitStack() as held:
        is_locked = False
        if sys.platform != "win32":  # where an open file cannot be swapped in
            with suppress(OSError):
                lock(held.enter_context(path.open("r+b")), wait)
                is_locked = True
        yield is_locked


def lock(file: BinaryIO, wait: bool) -> None:
    """Until the file is closed. Without `wait`, BlockingIOError if another has it. Windows gets no lock."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def _remove_abandoned(folder: Path) -> None:
    for scratch in folder.glob(_SCRATCH.format("[0-9a-f]" * 16)):
        with suppress(OSError), _locked(scratch, wait=False) as is_abandoned:
            if is_abandoned:
                scratch.unlink()


def _inherit(scratch: Path, old: os.stat_result) -> None:
    """As much of the old file's group, owner and mode as the user and the file system allow."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(scratch, -1, old.st_gid)
            os.chown(scratch, old.st_uid, -1)
    with suppress(OSError):
        scratch.chmod(stat.S_IMODE(old.st_mode))
