"""Predictions for just the functions that a comparison needs."""

from collections.abc import Iterable
from dataclasses import replace

from cyclecast.analysis.program import Function
from cyclecast.comparison.builds import Build
from cyclecast.core.folder import Model
from cyclecast.prediction.api import Request, predict_program
from cyclecast.prediction.totals import LoopBounds


class Priced:
    """Some functions of a build and their callees, on one CPU."""

    def __init__(
        self, build: Build, wanted: Iterable[Function], model: Model, bounds: dict[int, int]
    ) -> None:
        self.model = model
        needed = {function.address: function for function in wanted}
        pending = list(needed.values())
        for function in pending:
            pending += [
                needed.setdefault(f.address, f) for f in build.callees(function) if f.address not in needed
            ]
        functions = [needed[address] for address in sorted(needed)]
        headers = {f.blocks[loop.header].address for f in functions for loop in f.loops}
        self.bounds = {header: bounds[header] for header in headers & bounds.keys()}
        program = replace(build.program, functions=functions, selected=None)
        self.program = program
        self.prediction = predict_program(program, model, Request(bounds=LoopBounds(self.bounds)))
        self.functions = {function.address: function for function in self.prediction.functions}
        self.loops = {loop.header: loop for loop in self.prediction.loops}

    def unpriced_callees(self, function: Function, path: list[int]) -> list[int]:
        """The addresses of the functions that the path calls, and that have no cost per call."""
        callees = (function.blocks[node].callee_address for node in path)
        return [at for at in callees if at is not None and self.functions[at].cycles is None]
