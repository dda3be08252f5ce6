"""An evaluation as a terminal table, JSON or CSV."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from cyclecast.core.card import LONG
from cyclecast.labels.kinds import UNITS
from cyclecast.labels.table import Table
from cyclecast.report.columns import columns
from cyclecast.text import counted, printable
from cyclecast.training.evaluation.judge import Evaluation, Verdict

SCHEMA = 1


class Row(NamedTuple):
    """One figure, for every verdict."""

    key: str
    title: str
    values: list[float | None]
    style: str  # a format specification
    best: Callable[[Sequence[float]], float] | None = min
    blocks: int | None = None

    @property
    def cells(self) -> list[str]:
        return ["-" if value is None else format(value, self.style) for value in self.values]


def describe_labels(evaluation: Evaluation) -> str:
    labelled = evaluation.labelled
    return (
        f"{counted(len(labelled), 'block')}, {labelled.definition} {labelled.quantity}"
        f"{f' of {labelled.cpu}' if labelled.cpu else ''}, "
        f"{f'{labelled.source} labels' if labelled.source else 'labels of unstated source'}"
    )


def figure_rows(evaluation: Evaluation) -> list[Row]:
    """The figures that some verdict has."""
    metrics = [verdict.metrics for verdict in evaluation.verdicts]
    models = [verdict.model for verdict in evaluation.verdicts]
    count, unit = len(evaluation.labelled), UNITS[evaluation.labelled.quantity]
    rows = [Row("mape", "MAPE", [m.mape for m in metrics], ".2%", blocks=count)]
    groups = [{g.lengths: g for g in (*m.short_and_long, *m.by_group)} for m in metrics]
    for name, group in groups[0].items():
        title = f"  {name} instructions" if name in (f"1-{LONG - 1}", f"{LONG}+") else f"    {name}"
        rows.append(Row(f"mape_{name}", title, [g[name].error for g in groups], ".2%", blocks=group.blocks))

    def add(key: str, title: str, sources: Sequence[Any], field: str, style: str, best: Any = None) -> None:
        rows.append(Row(key, title, [source and getattr(source, field) for source in sources], style, best))

    weighted, intervals = [m.weighted for m in metrics], [model and model.intervals for model in models]
    add("weighted_mape", "weighted MAPE", weighted, "mape", ".2%", min)
    add("weighted_coverage", "  executions covered", weighted, "coverage", ".1%")
    add("mae", f"MAE, {unit}", metrics, "mae", ".3f", min)
    add("pearson", "Pearson r", metrics, "pearson", ".4f", max)
    add("kendall", "Kendall tau", metrics, "kendall", ".4f", max)
    add("interval_coverage", "inside the 90% interval", intervals, "coverage", ".1%")
    add("interval_width", "  its median width", intervals, "median_width", ".1%")
    add("parameters", "parameters", models, "parameters", ",")
    speeds = [count / max(model.cpu_seconds, 1e-6) if model else None for model in models]
    rows.append(Row("blocks_per_cpu_second", "blocks per CPU second", speeds, ",.0f", max))
    return [row for row in rows if any(value is not None for value in row.values)]


def evaluation_text(evaluation: Evaluation) -> str:
    names = [verdict.name for verdict in evaluation.verdicts]
    rows = [[r.title, f"{r.blocks:,}" if r.blocks else "", *r.cells] for r in figure_rows(evaluation)]
    lines = [f"{evaluation.labelled.name}: {describe_labels(evaluation)}", ""]
    lines += columns(["", "blocks", *names], rows, "<>" + ">" * len(names))
    if remarks := evaluation.remarks():
        lines += ["", *remarks]
    return "\n".join(map(printable, lines)) + "\n"


def evaluation_record(evaluation: Evaluation) -> dict[str, Any]:
    def record(verdict: Verdict) -> dict[str, Any]:
        return {"name": verdict.name, "model": verdict.model, **msgspec.structs.asdict(verdict.metrics)}

    labelled = evaluation.labelled
    return {
        "schema": SCHEMA,
        "table": labelled.name,
        "blocks": len(labelled),
        "cpu": labelled.cpu,
        "quantity": labelled.quantity,
        "unit": UNITS[labelled.quantity],
        "definition": labelled.definition,
        "label_source": labelled.source,
        "remarks": evaluation.remarks(),
        "results": [record(verdict) for verdict in evaluation.verdicts],
    }


def json_text(record: dict[str, Any]) -> str:
    return msgspec.json.format(msgspec.json.encode(record)).decode() + "\n"


def evaluation_table(evaluation: Evaluation) -> Table:
    """One row for each model."""
    verdicts = evaluation.verdicts
    table: dict[str, list[Any]] = {
        "name": [verdict.name for verdict in verdicts],
        "blocks": [len(evaluation.labelled)] * len(verdicts),
        "unpriced": [verdict.metrics.unpriced for verdict in verdicts],
    }
    table |= {row.key: row.values for row in figure_rows(evaluation)}
    for groups in zip(*(verdict.metrics.by_length for verdict in verdicts), strict=True):
        table[f"mape_length_{groups[0].lengths}"] = [group.error for group in groups]
    return Table(table)
