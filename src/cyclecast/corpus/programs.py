"""Finding the programs that a corpus is drawn from, and a sample of each one's code."""

import os
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from random import Random

from cyclecast.errors import CyclecastError
from cyclecast.inputs.containers import load_image
from cyclecast.inputs.formats import ARCHIVE, UNIVERSAL, container_of, stated_isa
from cyclecast.inputs.image import Image, Region
from cyclecast.inputs.reading import read_binary
from cyclecast.isa import A32, THUMB, backend
from cyclecast.progress import note
from cyclecast.text import counted

_WINDOW_BYTES = 16_384  # even for a few rows: smaller samples hold too few long blocks
_HEAD_BYTES = 1024  # enough for `stated_isa`


def program_name(path: Path) -> str:
    """libz.so.1 and libz.so.1.2 are one program."""
    return path.name.lstrip(".").partition(".")[0]


def find_binaries(paths: Sequence[Path], excluded: Sequence[str], isa: str | None = None) -> list[Path]:
    """The files named, and the binaries under the folders named, each once and smallest first.

    Folders give no files for machines that are not read, nor with `isa` for any other than that.
    """
    found = {
        path.resolve(strict=True)
        for given in paths
        for path in (_under(given, isa) if given.is_dir() else [given])
    }
    kept = (
        path
        for path in found
        if not any(fnmatch(path.name, p) or fnmatch(program_name(path), p) for p in excluded)
    )
    return sorted(kept, key=lambda path: (path.stat().st_size, path))


def _under(folder: Path, isa: str | None) -> list[Path]:
    """Archives are slow to read and repeat the shared libraries beside them, so they are a last resort."""
    binaries, archives = [], []
    for path in folder.rglob("*"):
        if path.is_file() and os.access(path, os.R_OK):
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
            if stated := stated_isa(head):
                binaries += [path] * ((THUMB if isa == A32 else isa) in (None, stated))
            elif kind := container_of(head):
                archives += [path] * (kind == ARCHIVE)
                binaries += [path] * (kind == UNIVERSAL)
    return binaries or archives


def note_skipped(skipped: Sequence[CyclecastError]) -> None:
    if skipped:
        note(f"skipped {counted(len(skipped), 'file')}, the first because: {skipped[0]}")


def read_image(path: Path) -> Image:
    with path.open("rb") as file:
        return load_image(read_binary(file, str(path)), str(path))


def sampled_image(path: Path, most_bytes: int, random: Random) -> Image:
    """The file with about `most_bytes` of its code, in runs of whole functions, so size costs no time."""
    image = read_image(path)
    # 32-bit Arm code cannot be read without the symbols that mark its data and its two instruction sets.
    if sum(len(region.data) for region in image.code) <= most_bytes or image.pointer_bytes == 4:
        return image
    windows = _windows(image)
    random.shuffle(windows)
    regions = []
    while windows and most_bytes > 0:
        start, end = windows.pop()
        regions.append(Region(start, image.read(start, end - start)))
        most_bytes -= end - start
    code = sorted((region for region in regions if region.data), key=lambda region: region.address)
    starts = [frame.address for frame in image.frames]
    frames = [
        frame
        for region in code
        for frame in image.frames[bisect_left(starts, region.address) : bisect_left(starts, region.end)]
    ]
    return replace(image, code=code, frames=frames, symbols=[], entry_points=[])


def _windows(image: Image) -> list[list[int]]:
    """The start and end of each run of functions. It leaves the image's frames in order."""
    windows: list[list[int]] = []
    image.frames.sort()
    for address, size, _ in image.frames:
        if windows and address + size - windows[-1][0] <= _WINDOW_BYTES:
            windows[-1][1] = max(windows[-1][1], address + size)
        elif not windows or address >= windows[-1][1]:
            windows.append([address, address + size])
    if windows:
        return windows
    # With no unwind table, as in Go's programs, cut where a function seems to begin.
    for region in image.code:
        reader, start = backend(image.isa, "control").Reader(region.data, region.address), region.address
        while start < region.end:
            end = reader.next_prologue(min(start + _WINDOW_BYTES, region.end), region.end)
            windows.append([start, end])
            start = end
    return windows
