"""Collecting distinct blocks from programs, balanced over length and instruction forms."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from random import Random

import numpy as np

from cyclecast.analysis.joining import joined_blocks
from cyclecast.analysis.recover import recover_program
from cyclecast.corpus import made_up as generate
from cyclecast.corpus.programs import find_binaries, note_skipped, program_name, sampled_image
from cyclecast.corpus.sweeping import swept_loops
from cyclecast.errors import CyclecastError
from cyclecast.host import host_cpu
from cyclecast.inputs.image import Image
from cyclecast.isa.blocks import Blocks, Integers, decode_blocks
from cyclecast.labels.kinds import Definition
from cyclecast.labels.table import Table
from cyclecast.memory import collector_paused
from cyclecast.progress import progress_bar

_LENGTH_EDGES = np.array([5, 10, 20, 50])
_LENGTH_SHARES = np.array([0.2, 0.25, 0.2, 0.25, 0.1])
_CODE_BYTES_PER_ROW = {"unrolled": 400, "loop": 3000}  # enough to choose from
_EXERCISE_SHARE = 0.3  # of the generated blocks


@dataclass(frozen=True)
class Wanted:
    blocks: int = 50_000
    generated: float = 0.3  # the share of them
    definition: Definition = "unrolled"  # for "loop", the rows are loops
    excluded: Sequence[str] = ()  # patterns for the names of files or programs
    seed: int = 0
    isa: str | None = None  # files of any other are skipped; by default, the first file's
    cpu: str | None = None  # generated instructions are those that it has; by default, the host
    most_files: int | None = None  # a random choice among the larger files, where there are more


def collect_corpus(paths: Sequence[Path], wanted: Wanted, deadline: float = math.inf) -> Table:
    """A table in random order, so that any leading part of it is a fair sample.

    Once it has some blocks, it reads no more files after `deadline`, a time.monotonic() value.
    """
    files, collector = find_binaries(paths, wanted.excluded, wanted.isa), _Collector(wanted)
    if not files:
        kind = f"{wanted.isa} binary" if wanted.isa else "binary"
        raise CyclecastError(f"found no {kind} in {', '.join(map(str, paths))}")
    if most := wanted.most_files:
        larger = files[-3 * most :]
        files = [
            larger[i] for i in sorted(collector.random.sample(range(len(larger)), min(most, len(larger))))
        ]
    exercises = (
        round(wanted.blocks * wanted.generated * _EXERCISE_SHARE) if wanted.definition == "unrolled" else 0
    )
    skipped = []
    with progress_bar("corpus", len(files), unit="file") as bar:
        for done, path in enumerate(files):
            if collector.rows and time.monotonic() > deadline:
                break
            # Small files come first, so that what they cannot fill goes to the large ones.
            quota = -(-(wanted.blocks - exercises - len(collector.rows)) // (len(files) - done))
            try:
                with collector_paused():
                    collector.add_program(path, quota)
            except CyclecastError as error:
                if len(files) == 1 or path in {given.resolve() for given in paths}:
                    raise
                skipped.append(error)
            bar.update()
    note_skipped(skipped)
    if not collector.rows:
        raise CyclecastError(f"found no {'loop' if wanted.definition == 'loop' else 'block'} in those files")
    # A small input gets no more than its share of generated blocks.
    exercises = min(exercises, round(exercises * len(collector.rows) / max(1, wanted.blocks - exercises)))
    made = generate.exercises(collector.isa, wanted.cpu or host_cpu().name, collector.random)
    collector.add_generated(made, exercises, "generated")
    return collector.table()


class _Collector:
    def __init__(self, wanted: Wanted) -> None:
        self.wanted, self.random = wanted, Random(wanted.seed)
        self.rows: dict[bytes, tuple[str, str, int]] = {}  # code: program, origin, instructions
        self.isa = wanted.isa or ""
        self.form_counts: Counter[str] = Counter()

    def add_program(self, path: Path, quota: int) -> None:
        if quota <= 0:
            return
        image = sampled_image(path, quota * _CODE_BYTES_PER_ROW[self.wanted.definition], self.random)
        if self.isa not in ("", image.isa):
            raise CyclecastError(f"{path} is {image.isa}, but the corpus is {self.isa}")
        self.isa, name = image.isa, program_name(path)
        if self.wanted.definition == "loop":
            self._add_loops(image, name, quota)
            return
        functions = [function for function in recover_program(image).functions if function.isa == self.isa]
        codes = dict.fromkeys(block.code for function in functions for block in function.blocks)
        blocks = decode_blocks(list(codes), self.isa)
        added = 0
        for block in self._choose(blocks, round(quota * (1 - self._variation_share))):
            pieces = blocks.pieces(block)
            added += self._add(b"".join(pieces), name, "real", len(pieces))
        if added:
            bodies = [blocks.pieces(block) for block in np.flatnonzero(blocks.lengths).tolist()]
            count = min(quota - added, round(added * self._variation_share / (1 - self._variation_share)))
            self.add_generated(generate.variations(bodies, self.random), count, name)

    @property
    def _variation_share(self) -> float:
        """Of one program's rows."""
        generated = self.wanted.generated
        return generated * (1 - _EXERCISE_SHARE) / (1 - generated * _EXERCISE_SHARE)

    def _add_loops(self, image: Image, name: str, quota: int) -> None:
        """Single-block loops are real rows. Others, joined into one block, are generated ones."""
        loops = [
            loop
            for loop in swept_loops(image)
            if len(loop) == 1 or self.random.random() < self.wanted.generated
        ]
        joined = zip(joined_blocks(loops, self.isa), loops, strict=True)
        origins = {code: "real" if len(loop) == 1 else "generated" for code, loop in joined}
        codes = [code for code in origins if code not in self.rows]
        blocks = decode_blocks(codes, self.isa)
        for index in self._choose(blocks, quota):
            self._add(codes[index], name, origins[codes[index]], int(blocks.counts[index]))

    def add_generated(self, bodies: Iterator[generate.Body], count: int, program: str) -> None:
        goal = len(self.rows) + count
        for body in islice(bodies, 3 * count):
            if len(self.rows) >= goal:
                break
            self._add(b"".join(body), program, "generated", len(body))

    def _add(self, code: bytes, program: str, origin: str, instructions: int) -> bool:
        is_new = code not in self.rows
        self.rows.setdefault(code, (program, origin, instructions))
        return is_new

    def _choose(self, blocks: Blocks, count: int) -> list[int]:
        """Draw blocks so that lengths come in set shares and forms that are still rare come first."""
        candidates = _distinct_shapes(blocks)
        if not len(candidates):
            return []
        group = np.searchsorted(_LENGTH_EDGES, blocks.lengths[candidates], side="right")
        here: Counter[str] = Counter()
        for instruction, uses in zip(
            blocks.instructions, np.bincount(blocks.instruction).tolist(), strict=False
        ):
            here[instruction.form] += uses
        seen = np.array([self.form_counts[i.form] + here[i.form] for i in blocks.instructions])
        rarest = np.minimum.reduceat(np.append(seen[blocks.instruction], seen.max()), blocks.starts[:-1])
        group_sizes = np.bincount(group, minlength=len(_LENGTH_SHARES)).clip(1)
        weight = (_LENGTH_SHARES / group_sizes)[group] * (1 + 200 / (10 + rarest[candidates]))
        keys = np.random.default_rng(self.random.getrandbits(64)).exponential(1 / weight)
        chosen: list[int] = candidates[np.argsort(keys)[:count]].tolist()
        for block in chosen:
            used = blocks.instruction[blocks.starts[block] : blocks.starts[block + 1]].tolist()
            self.form_counts.update({blocks.instructions[index].form for index in used})
        return chosen

    def table(self) -> Table:
        codes = list(self.rows)
        self.random.shuffle(codes)
        programs, origins, instructions = map(list, zip(*map(self.rows.__getitem__, codes), strict=True))
        columns = {
            "program": programs,
            "origin": origins,
            "instructions": instructions,
            "isa": [self.isa] * len(codes),
        }
        return Table({"hex": [code.hex() for code in codes], **columns}, name="the corpus")


def _distinct_shapes(blocks: Blocks) -> Integers:
    """One of each set of blocks that differ only in their constants."""
    starts, lengths = blocks.starts.tolist(), blocks.lengths
    usable = np.flatnonzero((lengths > 0) & (lengths <= generate.LONGEST)).tolist()
    rows = np.column_stack((blocks.instruction, blocks.registers[blocks.encoding]))
    shapes = {rows[starts[block] : starts[block + 1]].tobytes(): block for block in usable}
    return np.array(sorted(shapes.values()), np.int64)
