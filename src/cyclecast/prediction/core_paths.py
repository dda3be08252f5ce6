"""A program's blocks, loops and calls, each run through the pipeline."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from cyclecast.analysis.executions import execute
from cyclecast.analysis.program import RETURN, Program, callees_first
from cyclecast.analysis.unfolding import Path, Unfolder
from cyclecast.core.card import PathKind
from cyclecast.core.pipeline import TOTAL
from cyclecast.inputs.image import UNNAMED
from cyclecast.isa.operands import tabulate_operands
from cyclecast.prediction.core_predictor import CoreModel
from cyclecast.prediction.costs import Costs
from cyclecast.prediction.overlap import Job, run_jobs
from cyclecast.prediction.selections import Selection
from cyclecast.prediction.steps import Key, Whole
from cyclecast.prediction.totals import LoopBounds

_INSTRUCTIONS_AT_ONCE = 100_000
_WORTH_THREADS = 5000  # blocks


def is_placed(program: Program) -> bool:
    """Whether the addresses in its code are real. Those of a paste or of raw bytes are made up."""
    return program.name != UNNAMED and not (isinstance(program, Selection) and program.lines)


class ProgramPaths:
    def __init__(self, program: Program, core: CoreModel, bounds: LoopBounds) -> None:
        self._program, self._core = program, core
        self._unfolder = Unfolder(program, bounds.iterations, is_placed(program))
        self._operands = tabulate_operands(self._unfolder.blocks)
        self._left_out: list[tuple[Key, Counter[int]]] = []  # callees first
        self._wholes: dict[Key, Whole] = {}

    def price(self) -> tuple[Costs, dict[Key, Whole]]:
        """Every function's blocks in order, each on its own, and every loop and call that has a path."""
        blocks = self._unfolder.blocks
        costs, count = Costs.blank(len(blocks)), len(blocks) - 1  # the last stands in for unknown callees
        block_jobs = self._core.block_jobs(blocks, self._operands, "unrolled", costs)
        run_jobs(chain(block_jobs, self._path_jobs()), count > _WORTH_THREADS)
        for key, callees in self._left_out:
            cycles, own, low, high, notes = self._wholes[key]
            for address, calls in callees.items():
                callee = self._wholes[address, RETURN]
                cycles += calls * callee.cycles
                low, high = low + calls * callee.low, high + calls * callee.high
                notes = notes or callee.notes
            self._wholes[key] = Whole(cycles, own, low, high, notes)
        return costs.first(count), self._wholes

    def _paths(self) -> Iterator[tuple[Key, Path | None]]:
        functions, unfolder = self._program.functions, self._unfolder
        for function in map(functions.__getitem__, chain.from_iterable(callees_first(self._program))):
            unfolder.enter(function)
            for loop in function.loops:
                yield (function.address, loop.header), unfolder.iteration(loop)
            yield (function.address, RETURN), unfolder.call()

    def _path_jobs(self) -> Iterator[Job]:
        pending: dict[PathKind, dict[Key, Path]] = {"loop": {}, "call": {}}
        sizes = Counter[PathKind]()
        for key, path in self._paths():
            if path is not None:
                kind: PathKind = "call" if key[1] == RETURN else "loop"
                pending[kind][key] = path
                sizes[kind] += path.instructions
                if path.left_out:
                    self._left_out.append((key, path.left_out))
                if sizes[kind] > _INSTRUCTIONS_AT_ONCE:
                    yield partial(self._price, pending[kind], kind)
                    pending[kind], sizes[kind] = {}, 0
        yield from (partial(self._price, paths, kind) for kind, paths in pending.items() if paths)

    def _price(self, paths: dict[Key, Path], kind: PathKind) -> None:
        executions = execute(self._unfolder.gathered(list(paths.values())), self._operands)
        with np.errstate(all="ignore"):  # counts may multiply past any number
            cycles, low, high, _, totals = self._core.figures(executions, kind)
            own = cycles * (totals[:, TOTAL.own_cycles] / totals[:, TOTAL.cycles].clip(1e-9))
        notes = self._core.notes(totals)
        figures = np.array((cycles, own, low, high)).tolist()
        said = (notes.get(index, ()) for index in range(len(paths)))
        self._wholes.update(zip(paths, map(Whole, *figures, said), strict=True))
