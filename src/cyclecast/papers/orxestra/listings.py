"""Unlabelled code to pre-train on, from binaries, tables or traces."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.recover import recover_program
from cyclecast.corpus.programs import find_binaries, note_skipped, program_name
from cyclecast.errors import CyclecastError
from cyclecast.inputs.containers import load_image
from cyclecast.inputs.formats import is_binary
from cyclecast.inputs.reading import HEAD_BYTES, read_binary
from cyclecast.isa import X86_64
from cyclecast.labels.pairs import build_numbers
from cyclecast.labels.table import parse_table
from cyclecast.labels.traces import Traces, is_trace_table, read_traces
from cyclecast.memory import collector_paused
from cyclecast.progress import note, progress_bar
from cyclecast.text import counted

_FIRST_ADDRESS = 0x1000  # a table's blocks have none, so they are laid end to end from here


class Listed(NamedTuple):
    address: int
    code: bytes
    program: str
    split: str = ""


@dataclass
class Listings:
    """Blocks in the order of their programs' listings. A program's builds count as that program."""

    name: str
    isa: str | None = None
    blocks: list[Listed] = field(default_factory=list)

    @property
    def programs(self) -> NDArray[np.str_]:
        return np.array([block.program for block in self.blocks])

    @property
    def splits(self) -> NDArray[np.str_]:
        return np.array([block.split for block in self.blocks])

    def expect(self, isa: str, name: str) -> None:
        if self.isa not in (None, isa):
            raise CyclecastError(f"{name} is {isa}, but the encoder is for {self.isa}")
        self.isa = isa

    def add_traces(self, traces: Traces) -> None:
        """Each block that ran, once for each build."""
        self.expect(traces.isa, traces.name)
        paths, owner = traces.paths, traces.paths.owner
        run = build_numbers(traces)[owner]
        steps = np.unique(run * len(paths.codes) + paths.block, return_index=True)[1]
        steps = steps[np.lexsort((paths.addresses[paths.block[steps]], run[steps]))]
        blocks = paths.block[steps]
        columns = paths.addresses[blocks], traces.programs[owner[steps]], traces.splits[owner[steps]]
        addresses, programs, splits = (column.tolist() for column in columns)
        self.blocks += map(Listed, addresses, map(paths.codes.__getitem__, blocks.tolist()), programs, splits)

    def add_file(self, path: Path) -> None:
        with path.open("rb") as file:
            if is_binary(file.peek(HEAD_BYTES)[:HEAD_BYTES]):
                image = load_image(read_binary(file, str(path)), str(path))
                self.expect(image.isa, str(path))
                functions = [f for f in recover_program(image).functions if f.isa == image.isa]
                name = program_name(path)
                self.blocks += [Listed(b.address, b.code, name) for f in functions for b in f.blocks]
                return
            table = parse_table(file, str(path))
        isa = table.isa() or self.isa or X86_64
        if is_trace_table(table):
            self.add_traces(read_traces(table, isa=isa))
            return
        self.expect(isa, table.name)
        codes, programs = table.blocks(), table.words("program", fold=False).tolist()
        addresses = accumulate(map(len, codes), initial=_FIRST_ADDRESS)
        self.blocks += map(Listed, addresses, codes, programs, table.words("split").tolist())


def read_listings(paths: Sequence[Path], isa: str | None, most_blocks: int) -> Listings:
    """The files named; then those of the folders, in a fixed random order, until there are `most_blocks`."""
    named = [path for path in paths if not path.is_dir()]
    found = find_binaries([path for path in paths if path.is_dir()], ())
    files = [found[index] for index in np.random.default_rng(0).permutation(len(found))]
    listings, skipped = Listings(", ".join(map(str, paths)), isa), []
    with collector_paused():
        for path in named:
            listings.add_file(path)
    with progress_bar("reading", len(files), unit="file", disable=not files) as bar:
        for done, path in enumerate(files):
            if len(listings.blocks) >= most_blocks:
                note(f"leaving {counted(len(files) - done, 'file')} unread; --blocks raises the limit")
                break
            try:
                with collector_paused():
                    listings.add_file(path)
            except CyclecastError as error:
                skipped.append(error)
            bar.update()
    note_skipped(skipped)
    if not any(block.code for block in listings.blocks):
        raise CyclecastError(f"found no code in {listings.name}")
    return listings
