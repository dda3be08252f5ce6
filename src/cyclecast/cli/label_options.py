"""Options of the commands that read labelled tables."""

import argparse
from pathlib import Path

from cyclecast.errors import CyclecastError
from cyclecast.labels.kinds import DEFINITIONS, IN_CONTEXT, QUANTITIES, SOURCES
from cyclecast.labels.labelled import Labelled, read_labels
from cyclecast.labels.table import Table, read_tables
from cyclecast.labels.traces import Traces, is_trace_table, read_traces
from cyclecast.memory import collector_paused


def add_label_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tables", metavar="TABLE", type=Path, nargs="+", help="labelled blocks or traces, CSV or Parquet"
    )
    group = parser.add_argument_group("labels", "needed only where the table does not say")
    group.add_argument("--quantity", choices=QUANTITIES, help="learn from 'cycles' (default) or 'energy_nj'")
    group.add_argument("--definition", choices=(*DEFINITIONS, IN_CONTEXT), help="default: unrolled")
    group.add_argument("--source", choices=SOURCES, help="where the labels come from")
    group.add_argument("--isa", help="default: x86-64")


@collector_paused()
def labels_from(
    arguments: argparse.Namespace, cpu: str | None = None, table: Table | None = None
) -> Labelled | Traces:
    table = table or read_tables(arguments.tables)
    if is_trace_table(table) or arguments.definition == IN_CONTEXT:
        table.only("definition", arguments.definition)
        if arguments.quantity == "energy":
            raise CyclecastError(f"{table.name} holds traces, whose labels are cycles")
        return read_traces(table, cpu=cpu, isa=arguments.isa, source=arguments.source)
    return read_labels(
        table,
        arguments.quantity,
        cpu=cpu,
        definition=arguments.definition,
        isa=arguments.isa,
        source=arguments.source,
    )
