"""`cyclecast.diff`: from two builds, or one build and several CPUs, to a comparison."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cyclecast.analysis.program import Program
from cyclecast.comparison.bounds import equal_bounds
from cyclecast.comparison.builds import Build
from cyclecast.comparison.judging import Judge
from cyclecast.comparison.pairing import pair_builds, pair_with_itself
from cyclecast.comparison.priced import Priced
from cyclecast.comparison.result import Comparison, Pair
from cyclecast.core.folder import Model
from cyclecast.core.lookup import find_model
from cyclecast.errors import CyclecastError
from cyclecast.memory import collector_paused
from cyclecast.prediction.api import Folder, Request, load
from cyclecast.prediction.result import SCHEMA
from cyclecast.prediction.sources import Source
from cyclecast.prediction.totals import LoopBounds
from cyclecast.text import counted, separate_names

_ADDRESS = re.compile(r"\s*(0x|sub_)[0-9a-f]+\s*", re.IGNORECASE)


class Compared(NamedTuple):
    comparison: Comparison
    sides: list[tuple[Priced, Priced]]  # of each pair, with the code and the model that a page explains


def diff(
    old: Source,
    new: Source | None = None,
    cpu: str | Sequence[str] | None = None,
    *,
    fail_above: float | None = None,
    strict: bool = False,
    model: Folder | None = None,
    function: str | None = None,
    isa: str | None = None,
    base: int | None = None,
    loop_bound: int | None = None,
    loop_bounds: Mapping[int, int] | None = None,
) -> Comparison:
    """Compare two builds per unit of work on each CPU, or one build on the first CPU and each other one.

    The gate fails where a function or a loop is more than `fail_above` percent slower, and with `strict`
    also where one could not be compared. The rest is as for `predict`. Bad input raises CyclecastError.
    """
    request = Request(None, model, function, isa, base, LoopBounds(loop_bounds or {}, loop_bound))
    cpus = [cpu] if isinstance(cpu, str) else cpu or []
    return compare(old, new, cpus, request, fail_above, strict).comparison


def compare(
    old: Source,
    new: Source | None,
    cpus: Sequence[str],
    request: Request,
    fail_above: float | None = None,
    strict: bool = False,
) -> Compared:
    """`cpus` takes the place of the request's own."""
    names = separate_names(cpus)
    if new is None and len(names) < 2:
        raise CyclecastError("give two builds to compare, or one build and two or more --cpu values")
    if fail_above is not None and not 0 <= fail_above < math.inf:
        raise CyclecastError("--fail-above is a percentage from 0 up")
    if strict and fail_above is None:
        raise CyclecastError("--strict goes with --fail-above")
    request = replace(request, cpu=names[0] if names else None)
    with collector_paused():
        if new is None:
            program, model = _load(old, request)
            pairing = pair_with_itself(Build(program))
        else:
            program, other, model = _load_both(old, new, request)
            pairing = pair_builds(Build(program), Build(other))
        models = [model, *(find_model(name, request.model, program.isa) for name in names[1:])]
        old_bounds, new_bounds = equal_bounds(pairing, request.bounds)
        olds = [changed.old for changed in pairing.changed] + pairing.removed
        news = [changed.new for changed in pairing.changed] + pairing.added
        befores = [Priced(pairing.old, olds, each, old_bounds) for each in models]
        if new is None:
            sides = [(befores[0], after) for after in befores[1:]]
        else:
            sides = [(before, Priced(pairing.new, news, before.model, new_bounds)) for before in befores]
        pairs = [Judge(pairing, *each, fail_above).pair() for each in sides]
    failures = [] if fail_above is None else [why for p in pairs for why in _failures(p, fail_above, strict)]
    return Compared(Comparison(schema=SCHEMA, fail_above=fail_above, failures=failures, pairs=pairs), sides)


def _load(source: Source, request: Request) -> tuple[Program, Model]:
    code, model = load(source, request)
    if not isinstance(code, Program):
        raise CyclecastError(f"{code.name} is a table, which has no functions to compare")
    if not model.card.trained("cycles", "unrolled"):
        raise CyclecastError(f"the {model.card.cpu} model does not predict the cycles of blocks")
    return code, model


def _load_both(old: Source, new: Source, request: Request) -> tuple[Program, Program, Model]:
    """A build that lacks --function is read whole, as the function may have been renamed or stripped."""
    whole = replace(request, function=None)
    is_address = bool(
        _ADDRESS.fullmatch(request.function or "")
    )  # which only means something in the old build
    try:
        before, model = _load(old, request)
    except CyclecastError:
        if request.function is None or is_address:
            raise
        (before, model), (after, _) = _load(old, whole), _load(new, request)
    else:
        try:
            after, _ = _load(new, whole if is_address else request)
        except CyclecastError:
            if request.function is None:
                raise
            after, _ = _load(new, whole)
    if before.isa != after.isa:
        raise CyclecastError(f"{before.name} holds {before.isa} code and {after.name} {after.isa} code")
    return before, after, model


def _failures(pair: Pair, limit: float, strict: bool) -> list[str]:
    failures = []
    if slower := sum(change.fails for change in pair.functions):
        failures.append(f"{counted(slower, 'function')} more than {limit:g}% slower on {pair.new.cpu}")
    if strict and (open_ended := [change for change in pair.functions if change.reason]):
        failures.append(f"{counted(len(open_ended), 'function')} not fully compared on {pair.new.cpu}")
        for change in open_ended:
            change.fails = True
    elif not pair.unchanged and all(change.percent is None for change in pair.functions):
        failures.append(f"nothing could be compared on {pair.new.cpu}")
    return failures
