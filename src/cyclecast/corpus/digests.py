"""Labels of loops that can be published without their code: a digest stands for each loop."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from cyclecast.analysis.joining import joined_blocks
from cyclecast.corpus.programs import find_binaries, program_name, read_image
from cyclecast.corpus.sweeping import swept_loops
from cyclecast.errors import CyclecastError
from cyclecast.inputs.containers import load_image
from cyclecast.inputs.image import Image
from cyclecast.inputs.reading import read_binary
from cyclecast.labels.calls import TimedProgram
from cyclecast.labels.parquet import read_parquet
from cyclecast.labels.table import Table, write_table
from cyclecast.memory import collector_paused
from cyclecast.progress import note, progress_bar
from cyclecast.text import counted


def write_digests(loops: Table, path: Path) -> None:
    """A Parquet file like the table, with a `digest` column in place of `hex`."""
    others = {title: cells for title, cells in loops.columns.items() if title != "hex"}
    write_table(Table({"digest": list(map(_digest, loops.blocks())), **others}), path)


def join_digests(path: Path, paths: Sequence[Path], programs: Sequence[TimedProgram] = ()) -> Table:
    """The label table again, with the rows whose code is in `programs` or in the binaries under `paths`.

    Only programs that the file names are searched. Another build of one has only some of the same loops.
    """
    with path.open("rb") as file:
        stored = Table(read_parquet(read_binary(file, str(path)), str(path)), name=str(path))
    digests, names = stored.column("digest"), stored.column("program")
    if digests is None or names is None:
        raise CyclecastError(f"{path} is not a table of digests: it needs 'digest' and 'program' columns")
    missing: defaultdict[str, set[str]] = defaultdict(set)
    for digest, name in zip(digests, names, strict=True):
        missing[name].add(digest)
    found: dict[str, str] = {}
    with collector_paused():
        for name, image in _images(missing, find_binaries(paths, (), stored.isa()), programs):
            codes = {_digest(code): code for code in set(joined_blocks(swept_loops(image), image.isa))}
            found |= {digest: codes[digest].hex() for digest in codes.keys() & missing[name]}
            missing[name] -= codes.keys()
    if not (rows := [row for row, digest in enumerate(digests) if digest in found]):
        raise CyclecastError(f"none of the loops of {path} is in those programs")
    if lost := len(stored) - len(rows):
        note(
            f"{path.name}: going on without {counted(lost, 'loop')} of {len(stored):,} that no program holds"
        )
    others = {title: [cells[row] for row in rows] for title, cells in stored.columns.items()}
    return Table({"hex": [found[digest] for digest in others.pop("digest")], **others}, name=str(path))


def _images(
    missing: dict[str, set[str]], files: Sequence[Path], programs: Sequence[TimedProgram]
) -> Iterator[tuple[str, Image]]:
    """Each program that still has a loop missing when its turn comes."""
    for program in programs:
        if missing.get(program.name):
            yield program.name, load_image(program.binary, program.name)
    with progress_bar("finding loops", len(files), unit="file") as bar:
        for path in files:
            bar.update()
            if missing.get(name := program_name(path)):
                try:
                    yield name, read_image(path)
                except CyclecastError:  # such as its debug file; the loops that are lost get a note
                    continue


def _digest(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()[:16]
