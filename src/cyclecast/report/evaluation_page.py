"""Evaluations as one self-contained HTML page, which needs no script."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cyclecast.isa import backend
from cyclecast.labels.kinds import MEANINGS, UNITS, Definition, Quantity
from cyclecast.report.evaluation import Row, describe_labels, figure_rows
from cyclecast.report.evaluation_grids import Grid
from cyclecast.report.evaluation_plots import BINS, error_boxes, error_curves, heatmaps
from cyclecast.training.evaluation.judge import Evaluation, Verdict

_WORST_BLOCKS = 10
_OPEN_LINES = 6  # of a block's assembly; the rest are folded
_MOST_LINES = 400


class Section(NamedTuple):
    title: str | None
    evaluation: Evaluation
    rows: list[Row]


class Subject(NamedTuple):
    """The labels that a page is about."""

    summary: str
    table: str
    definition: Definition
    quantity: Quantity
    source: str | None


class _Miss(NamedTuple):
    error: float
    label: float
    predicted: float
    length: int
    program: str
    assembly: list[str]


def _worst(evaluation: Evaluation, verdict: Verdict) -> list[_Miss]:
    """Unpriced blocks are left out: the remarks count them."""
    labelled = evaluation.labelled
    errors, priced = evaluation.errors(verdict), ~np.isnan(verdict.predicted)
    order = np.argsort(-errors, kind="stable")
    listing = backend(labelled.isa, "listing").listing
    return [
        _Miss(
            errors[block],
            labelled.values[block],
            verdict.predicted[block],
            evaluation.lengths[block],
            str(labelled.programs[block]),
            [text for _, _, text in listing(labelled.codes[block], 0)],
        )
        for block in order[priced[order]][:_WORST_BLOCKS]
    ]


def _subject(evaluation: Evaluation) -> Subject:
    labels = evaluation.labelled
    return Subject(
        describe_labels(evaluation), labels.name, labels.definition, labels.quantity, labels.source
    )


def sections_page(
    title: str,
    sections: Sequence[Section],
    remarks: Sequence[str] = (),
    grids: Sequence[Grid] = (),
    subject: Subject | None = None,
) -> str:
    """The subject is the first section's labels, unless one is given."""
    environment = Environment(
        loader=PackageLoader("cyclecast.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    labels, table, definition, quantity, source = subject or _subject(sections[0].evaluation)
    return environment.get_template("evaluation.html").render(
        title=title,
        sections=sections,
        remarks=remarks,
        grids=grids,
        table=table,
        labels=labels,
        meaning=MEANINGS[definition],
        unit=UNITS[quantity],
        truth=source if source and "mixed" not in source else "label",
        error_boxes=error_boxes,
        heatmaps=heatmaps,
        error_curves=error_curves,
        worst=_worst,
        bins=BINS,
        open_lines=_OPEN_LINES,
        most_lines=_MOST_LINES,
    )


def evaluation_page(evaluation: Evaluation) -> str:
    return sections_page("Predictions against labels", [Section(None, evaluation, figure_rows(evaluation))])
