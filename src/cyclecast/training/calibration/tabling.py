"""From the timings of an x86-64 host to its core model, which is kept only if it beats the one in use."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cyclecast.core.card import Network
from cyclecast.core.correction import pipeline_cycles
from cyclecast.core.folder import Model, save_model
from cyclecast.core.lookup import bundled_folders, model_folders
from cyclecast.core.machine import Machine
from cyclecast.core.table import CoreTable
from cyclecast.errors import CyclecastError
from cyclecast.isa import X86_64
from cyclecast.isa.x86 import cpus
from cyclecast.labels.labelled import Labelled, read_labels
from cyclecast.labels.table import Table
from cyclecast.prediction.core_predictor import core_model
from cyclecast.progress import note
from cyclecast.training.calibration.installing import Rival, best_rival, install, own_models
from cyclecast.training.calibration.timing import HostLabels, calls_name
from cyclecast.training.calibration.verdicts import CallError, call_error
from cyclecast.training.core.direct import measured_table
from cyclecast.training.core.examples import Examples, call_examples
from cyclecast.training.core.lessons import lessons
from cyclecast.training.core.making import About, is_held_out, make_core
from cyclecast.training.judging import relative_errors
from cyclecast.training.nearest import best_model

_SAMPLE = 1500  # calls that tables are compared on
_FOREIGN = 1.5  # a table that is yet to be fitted may be this much further off than another CPU's fitted one
_AFTER_THE_FIT = 0.08  # the share of the time that goes on finishing, judging and saving
_LEAST_SECONDS = 10  # for the fit, however late it starts


class Calibration(NamedTuple):
    base: Model
    lender: Model  # of the base's table: the base, if it has one
    has_own_ports: bool  # the fit started from this machine's forms, and not from the lender's table
    has_own_caches: bool
    base_error: CallError
    in_use_error: CallError | None
    new_error: CallError
    rival: Rival | None = None
    replaced: Sequence[Network] = ()

    @property
    def is_better(self) -> bool:
        return self.in_use_error is None or self.new_error.mean < self.in_use_error.mean


def calibrate_table(
    cpu: str, labels: HostLabels, base: Model | None, in_use: Model | None, deadline: float, destination: Path
) -> Calibration:
    """The model is saved in `destination` if the result `is_better`."""
    note("reading the timings")
    tables = [table for table in (labels.loops, labels.blocks) if table]
    sets, judges = lessons(X86_64, labels.calls, labels.forms, tables), call_examples(labels.everyday)
    calls = next((each for each in sets if each.are_calls), None)
    if not (calls and is_held_out(calls).any() and len(judges.labels)):
        raise CyclecastError("too few whole calls were timed; give more --minutes, on an idle machine")
    sample = calls.take(np.arange(len(calls.labels)) % -(-len(calls.labels) // _SAMPLE) == 0)
    lender = base if base and base.card.core else _nearest_table(sample, is_bundled=base is not None)
    base = base or lender
    measured = _measured_start(cpu, labels.forms, lender, sample)
    start = measured or _borrowed(cpu, lender)
    start = replace(start, memory=labels.memory or start.memory)
    errors = {model: call_error(model, labels.everyday, judges) for model in {base, in_use} if model}

    names = [calls_name(cpu), *(table.name for table in (labels.forms, *tables) if table)]
    about = About(cpu, cpus.extensions(cpu), names, base=lender.card.cpu)
    seconds = max((deadline - time.monotonic()) * (1 - _AFTER_THE_FIT), _LEAST_SECONDS)
    with tempfile.TemporaryDirectory(prefix="cyclecast-") as scratch:
        new = save_model(Path(scratch), *make_core(start, sets, judges, about, seconds))
        found = Calibration(
            base,
            lender,
            has_own_ports=measured is not None,
            has_own_caches=labels.memory is not None,
            base_error=errors[base],
            in_use_error=errors[in_use] if in_use else None,
            new_error=call_error(new, labels.everyday, judges),
        )
        if not found.is_better:
            return found
        blocks = _held_out_blocks(labels.blocks, sets)
        rival = best_rival(new, own_models(cpu, (in_use, base)), blocks) if blocks else None
        return found._replace(rival=rival, replaced=install(new, rival, in_use, destination))


def _error(table: CoreTable, calls: Examples) -> float:
    machine = Machine(table, X86_64)
    cycles = pipeline_cycles(machine.totals(calls.executions), machine, True)
    return float(relative_errors(cycles, calls.labels).mean())


def _nearest_table(calls: Examples, is_bundled: bool) -> Model:
    def error_of(model: Model) -> float | None:
        suits = model.card.core and model.card.isa == X86_64
        return _error(core_model(model).table, calls) if suits else None

    # A user's folder of networks may hide the bundled table of the same name.
    folders = dict.fromkeys([*bundled_folders(), *(() if is_bundled else model_folders().values())])
    if model := best_model(folders, error_of):
        return model
    raise CyclecastError("no installed model has a table to start from; install cyclecast again")


def _measured_start(cpu: str, forms: Table | None, lender: Model, calls: Examples) -> CoreTable | None:
    """The table that the forms' timings give, unless they were too few or too rough to beat the lender's."""
    if forms is None:
        return None
    base = _borrowed(cpu, lender)
    table = measured_table(forms, base)
    # Forms are timed after the ports, so with no row of its own even the ports may be a guess.
    has_rows = any(row.source == "measured" for row in table.rows.values())
    allowed = _error(base, calls) * (_FOREIGN if has_rows and lender.card.cpu != cpu else 1)
    return table if _error(table, calls) < allowed else None


def _borrowed(cpu: str, lender: Model) -> CoreTable:
    """What was measured on another CPU is only a guess for this one."""
    table = core_model(lender).table
    if lender.card.cpu == cpu:
        return table
    return replace(table, rows={name: row._replace(source="derived") for name, row in table.rows.items()})


def _held_out_blocks(blocks: Table | None, sets: Sequence[Examples]) -> Labelled | None:
    """The real ones of the programs that the fit left out."""
    held = [each.groups[is_held_out(each)] for each in sets if each.kind == "unrolled"]
    if blocks is None or not held:
        return None
    labelled = read_labels(blocks)
    return labelled.take(np.isin(labelled.programs, held[0]) & ~labelled.is_generated)
