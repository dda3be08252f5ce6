"""Setting models, and columns of other tools' predictions, against one table's labels."""

import time
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import Struct

from cyclecast.core.card import Training
from cyclecast.core.folder import Model
from cyclecast.errors import CyclecastError
from cyclecast.isa.blocks import Blocks, Integers, decode_blocks
from cyclecast.labels.labelled import Labelled
from cyclecast.labels.numbers import numbers
from cyclecast.labels.table import Table
from cyclecast.labels.traces import Traces
from cyclecast.prediction.costs import Floats
from cyclecast.text import counted, listed
from cyclecast.training.evaluation.metrics import Intervals, Metrics, score, score_intervals
from cyclecast.training.judging import check_isa, pricer, relative_errors

COUNT_COLUMNS = ("count", "executions")
_WARM_UP_BLOCKS = 16


class ModelFacts(Struct, frozen=True):
    cpu: str
    architecture: str
    preset: str
    label_source: str
    parameters: int
    training: Training
    cpu_seconds: float  # to decode and price the table's blocks, once loaded
    unseen: int  # blocks with an instruction form that training lacked
    intervals: Intervals | None


@dataclass(frozen=True)
class Verdict:
    name: str
    predicted: Floats  # NaN for an unpriced block
    metrics: Metrics
    model: ModelFacts | None = None  # None for a column


@dataclass
class Evaluation:
    labelled: Labelled
    executions: Floats | None = None  # by block length
    verdicts: list[Verdict] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.lengths = _lengths(self.labelled.decoded())

    def add_model(self, name: str, model: Model, shown: Labelled | None = None) -> None:
        """`shown` is the same labels as the model may see them, such as without their paths' events."""
        labelled = shown or self.labelled
        check_isa(name, model.card.isa, labelled)
        price = pricer(model, labelled)
        price(labelled.take(np.arange(min(_WARM_UP_BLOCKS, len(labelled)))))
        started = time.process_time()
        costs = price(labelled)
        network = model.card.trained(labelled.quantity, labelled.definition)
        assert network is not None
        facts = ModelFacts(
            model.card.cpu,
            network.architecture,
            network.preset,
            network.label_source,
            network.parameters,
            network.training,
            time.process_time() - started,
            len(costs.unseen),
            score_intervals(costs.value, costs.low, costs.high, labelled.values),
        )
        self.add_predictions(name, costs.value, facts)

    def add_column(self, name: str, table: Table) -> None:
        """`table` is the one that the labels were read from."""
        cells = table.column(name.strip().casefold())
        if cells is None:
            raise CyclecastError(
                f"{table.name} has no '{name}' column; it has {listed(list(table.columns), 12)}"
            )
        predicted = np.array(numbers(cells))[self.labelled.rows]
        predicted[~np.isfinite(predicted)] = np.nan
        if np.isnan(predicted).all():
            raise CyclecastError(f"the '{name}' column of {table.name} holds no numbers")
        self.add_predictions(name, predicted)

    def add_predictions(self, name: str, predicted: Floats, facts: ModelFacts | None = None) -> None:
        metrics = score(predicted, self.labelled.values, self.lengths, self.executions, self.labelled.floor)
        self.verdicts.append(Verdict(name, predicted, metrics, facts))

    def errors(self, verdict: Verdict) -> Floats:
        return relative_errors(verdict.predicted, self.labelled.values, self.labelled.floor)

    def remarks(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        remarks, cpu = [], self.labelled.cpu
        for verdict in self.verdicts:
            name, model = verdict.name, verdict.model
            if model and cpu and model.cpu != cpu:
                remarks.append(f"{name} models {model.cpu}, but the labels are for {cpu}.")
            if unpriced := verdict.metrics.unpriced:
                remarks.append(f"{name} left {counted(unpriced, 'block')} unpriced, counted as 100% wrong.")
            if model and model.unseen:
                remarks.append(
                    f"{name}: {counted(model.unseen, 'block')} with instructions unseen in training."
                )
        return remarks


def _lengths(blocks: Blocks) -> Integers:
    """The instructions that a label covers. Bytes that are not one block count as far as they decode."""
    return np.where(blocks.lengths > 0, blocks.lengths, np.maximum(blocks.counts, 1))


def executed_lengths(traces: Traces) -> Floats:
    """How often blocks of each length ran."""
    paths = traces.paths.compacted()
    lengths = _lengths(decode_blocks(paths.codes, traces.isa, with_branch=True))
    return np.bincount(lengths[paths.block]).astype(np.float64)


def executions_by_length(table: Table, like: Labelled, rows: Integers | None = None) -> Floats | None:
    """How often blocks of each length ran, from these rows. None for a table that has no counts."""
    name = next((name for name in COUNT_COLUMNS if table.column(name) is not None), None)
    if name is None:
        return None
    rows = np.arange(len(table)) if rows is None else rows
    counts, codes = np.array(numbers(table.column(name) or ()))[rows], table.blocks()
    if bad := rows[~(np.isfinite(counts) & (counts >= 0))].tolist():
        raise table.fault(bad, f"'{name}' is not a number of executions, zero or more")
    if not counts.any():
        raise CyclecastError(f"every '{name}' in {table.name} is zero")
    blocks = replace(like, codes=[codes[row] for row in rows]).decoded()
    return np.bincount(_lengths(blocks), counts).astype(np.float64)
