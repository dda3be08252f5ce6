"""The text of source lines. Debug information may name any file, and reports get shared, so few are read."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path

from cyclecast.files import protect
from cyclecast.inputs.dwarf import SourceLine
from cyclecast.progress import note
from cyclecast.text import listed

SOURCE_SUFFIXES = frozenset(
    ".c .h .i .cc .cp .cpp .cxx .c++ .hh .hpp .hxx .h++ .tcc .ipp .inl .cu .cuh .m .mm .s .asm "  # noqa: SIM905
    ".rs .go .zig .d .swift .ispc .f .for .f77 .f90 .f95 .f03 .f08 .adb .ads .pas .nim .pyx .y .l".split()
)
MAX_SOURCE_BYTES = 16 << 20
MAX_LINE_CHARACTERS = 200

Roots = Sequence[str | os.PathLike[str]]  # folders whose source files the user lets us quote


def source_texts(
    lines: Iterable[SourceLine | None], binary: Path | None = None, roots: Roots = ()
) -> dict[SourceLine, str]:
    """The text of the lines that lie under `roots`, the working folder or the system's include folders.

    It may hold any character. A file that has changed since `binary` was made is left out, as its lines may
    have moved.
    """
    by_file: dict[str, set[int]] = {}
    for line in filter(None, lines):
        by_file.setdefault(line.file, set()).add(line.line)
    allowed = [Path(os.path.realpath(root)) for root in roots]
    if by_file and (working := Path.cwd()) != working.parent:  # a container starts in /, which is no choice
        allowed.append(working)
    texts, newer, outside = {}, [], []
    for file, numbers in by_file.items():
        if (path := _source_file(file)) is None:
            continue
        if not _is_system_header(path) and not any(map(path.is_relative_to, allowed)):
            outside.append(path)
        elif binary and path.stat().st_mtime > binary.stat().st_mtime:
            newer.append(posixpath.basename(file))
        else:
            protect(path)
            rows = path.read_bytes().splitlines()
            for number in numbers:
                if 0 < number <= len(rows):
                    text = rows[number - 1].decode(errors="replace")[:MAX_LINE_CHARACTERS]
                    texts[SourceLine(file, number)] = text.expandtabs(4).rstrip()
    if newer:
        note(f"{binary} is older than {listed(newer)}, so only line numbers are shown")
    if outside:
        note(
            f"only line numbers are shown for {listed(outside, 3)}, outside the working folder; "
            "--source-root DIR quotes the files under DIR"
        )
    return texts


def _source_file(file: str) -> Path | None:
    """Where the name leads, if that is source code that can be read."""
    try:
        path = Path(file).resolve()  # a link named x.c may lead anywhere
        is_source = path.suffix.lower() in SOURCE_SUFFIXES and path.is_file() and os.access(path, os.R_OK)
        return path if is_source and path.stat().st_size <= MAX_SOURCE_BYTES else None
    except (OSError, RuntimeError, ValueError):  # unreadable, a loop of links, or no valid name
        return None


def _is_system_header(path: Path) -> bool:
    """The C library's, a compiler's or a cross toolchain's. /usr/src may hold private projects."""
    folders = path.parts[1:-1]
    if folders[:1] != ("usr",) or "include" not in folders:
        return False
    between = folders[1 : folders.index("include")]
    is_target = len(between) == 1 and "-" in between[0]  # as /usr/aarch64-linux-gnu/include is
    return between in ((), ("local",)) or between[0] in ("lib", "lib64") or is_target
