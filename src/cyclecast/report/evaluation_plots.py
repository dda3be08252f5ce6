"""The geometry of an evaluation's plots. Coordinates run from 0 to 1, from the lower left."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.papers.orxestra.test_sets import LENGTH_GROUPS
from cyclecast.prediction.costs import Floats
from cyclecast.training.evaluation.judge import Evaluation
from cyclecast.training.evaluation.metrics import in_groups

BINS = 56
SHADES = 6
_PERCENTILES = (5, 25, 50, 75, 95)
_LEAST_ERROR = 0.01  # cycles, where the logarithmic axis starts
_LENGTH_EDGES = np.array([1, 2, 3, 4, 5, 6, 8, 10, 14, 20, 30, 50, 70, 100, 150, 200, 400, 1000, 10_000])

Tick = tuple[float, str]


class Heatmap(NamedTuple):
    name: str
    mape: float
    shades: list[str]  # for each, an SVG path of its cells on a grid of BINS × BINS


class Heatmaps(NamedTuple):
    """They share their axes and shades, so that they compare."""

    ticks: list[Tick]
    least: list[int]  # the fewest blocks in a cell of each shade
    maps: list[Heatmap]


class Point(NamedTuple):
    x: float
    y: float
    caption: str


class Curves(NamedTuple):
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: list[tuple[str, list[Point]]]


class Box(NamedTuple):
    verdict: int
    x: float
    levels: list[float]  # the places of _PERCENTILES
    caption: str


class Boxes(NamedTuple):
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    width: float  # of a box
    boxes: list[Box]


def _place(values: Floats | float, low: float, high: float) -> Floats:
    return np.log(np.clip(values, low, high) / low) / np.log(high / low)


def _log_ticks(low: float, high: float, most: int) -> list[Tick]:
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    for multiples in ((1, 2, 5), (1, 3), (1,)):
        values = [value for value in np.outer(powers, multiples).flat if low <= value <= high]
        if len(values) <= most:
            break
    return [(float(_place(value, low, high)), f"{value:g}") for value in values]


def heatmaps(evaluation: Evaluation) -> Heatmaps:
    """Logarithmic, with the prediction on x. One outside the labels' range lands on the edge."""
    labels = evaluation.labelled.values.clip(evaluation.labelled.floor / 4)
    low, high = float(labels.min()) / 1.6, float(labels.max()) * 1.6
    grids = []
    for verdict in evaluation.verdicts:
        priced = ~np.isnan(verdict.predicted)
        x, y = _place(verdict.predicted[priced], low, high), _place(labels[priced], low, high)
        grids.append(np.histogram2d(x, y, BINS, ((0, 1), (0, 1)))[0])
    fullest = max(1, *(grid.max() for grid in grids))
    least = np.unique(np.round(fullest ** (np.arange(SHADES) / SHADES))).astype(int)

    def paths(grid: Floats) -> list[str]:
        shade = np.searchsorted(least, grid, side="right") - 1
        return ["".join(f"M{x} {y}h1v1h-1z" for x, y in np.argwhere(shade == s)) for s in range(len(least))]

    maps = [
        Heatmap(v.name, v.metrics.mape, paths(g)) for v, g in zip(evaluation.verdicts, grids, strict=True)
    ]
    return Heatmaps(_log_ticks(low, high, 6), least.tolist(), maps)


def error_curves(evaluation: Evaluation) -> Curves:
    """Short blocks by exact length; longer ones, being rare, in widening groups."""
    lengths = evaluation.lengths
    group = np.searchsorted(_LENGTH_EDGES, lengths, side="right")
    groups = [group == number for number in np.unique(group)]
    errors = list(map(evaluation.errors, evaluation.verdicts))
    means = np.array([[each[chosen].mean() for chosen in groups] for each in errors])
    unit = 10.0 ** np.floor(np.log10(max(means.max(), 1e-3) / 6))
    step = next(unit * multiple for multiple in (1, 2, 5, 10) if means.max() <= 6 * unit * multiple)
    steps, longest = max(1, int(np.ceil(means.max() / step))), max(2, int(lengths.max()))

    def point(name: str, chosen: NDArray[np.bool_], mean: float) -> Point:
        own = lengths[chosen]
        span = f"{own.min()}" if own.min() == own.max() else f"{own.min()}-{own.max()}"
        caption = f"{name}: {mean:.1%} on {len(own):,} blocks of {span} instructions"
        return Point(float(_place(float(own.mean()), 1, longest)), mean / (step * steps), caption)

    return Curves(
        _log_ticks(1, longest, 10),
        [(index / steps, f"{100 * index * step:g}%") for index in range(steps + 1)],
        [
            (v.name, [point(v.name, chosen, mean) for chosen, mean in zip(groups, row, strict=True)])
            for v, row in zip(evaluation.verdicts, means, strict=True)
        ],
    )


def error_boxes(evaluation: Evaluation) -> Boxes:
    """Absolute error in the ORXESTRA paper's groups of lengths, on a logarithmic axis."""
    verdicts, labels = evaluation.verdicts, evaluation.labelled.values
    errors = [np.abs(np.nan_to_num(verdict.predicted) - labels) for verdict in verdicts]
    groups = [in_groups(each, evaluation.lengths, LENGTH_GROUPS) for each in errors]
    levels = np.array([[np.percentile(values, _PERCENTILES) for values in each.values()] for each in groups])
    low, high = _LEAST_ERROR, max(1.0, 1.5 * float(levels.max()))
    span = 1 / len(groups[0])
    step = 0.84 * span / len(verdicts)
    boxes = [
        Box(
            index,
            (place + 0.08) * span + (index + 0.5) * step,
            _place(levels[index, place], low, high).tolist(),
            f"{verdict.name}: median {levels[index, place, 2]:.3g} cycles on {name} instructions",
        )
        for index, verdict in enumerate(verdicts)
        for place, name in enumerate(groups[0])
    ]
    ticks = [
        ((i + 0.5) * span, f"{name} ({len(each):,})") for i, (name, each) in enumerate(groups[0].items())
    ]
    return Boxes(ticks, _log_ticks(low, high, 8), min(0.75 * step, 0.03), boxes)
