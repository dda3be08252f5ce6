"""From traces to a model folder: the checks and the split that every architecture for them needs."""

from pathlib import Path
from pkgutil import resolve_name

from cyclecast.core.folder import Model, existing_card
from cyclecast.errors import CyclecastError
from cyclecast.labels.kinds import IN_CONTEXT
from cyclecast.labels.pairs import judged_pairs
from cyclecast.labels.splits import hold_out_traces
from cyclecast.labels.traces import Traces
from cyclecast.prediction.context import PATH
from cyclecast.progress import note
from cyclecast.training.architectures.registry import TRACE_ARCHITECTURES
from cyclecast.training.fitting import UNNAMED, Plan
from cyclecast.training.judging import check_isa, pricer, relative_errors
from cyclecast.training.paths import train_paths
from cyclecast.training.train import with_table


def train_traces(traces: Traces, plan: Plan, folder: Path) -> Model | None:
    """Like `train`, for labels in context. A base that has no network for those gains a path one."""
    base = plan.base.card.network("cycles", IN_CONTEXT) if plan.base else None
    name = (base.architecture if base else PATH) if plan.base else plan.architecture
    if name not in TRACE_ARCHITECTURES:
        raise CyclecastError(f"'{name}' does not learn from traces; choose {', '.join(TRACE_ARCHITECTURES)}")
    if plan.pretrained and name != plan.pretrained.card.architecture:
        raise CyclecastError(
            f"the encoder was pre-trained for {plan.pretrained.card.architecture}, not {name}"
        )
    if plan.rehearsed and name != PATH:
        raise CyclecastError(f"--rehearse is for the path architecture, not {name}")
    if plan.base:
        check_isa("the base model", plan.base.card.isa, traces)
        if plan.adapters and not base:
            raise CyclecastError(
                f"the {plan.base.card.cpu} model has no network in context for --adapters to adapt; "
                "leave that out, and a new one is trained"
            )
    existing_card(folder, traces.cpu or UNNAMED, traces.isa)
    test = hold_out_traces(traces, "test") if "test" in traces.splits else None
    validation = hold_out_traces(test.kept if test else traces, "validation", programs=plan.held_out_programs)
    train = (
        train_paths if name == PATH else resolve_name("cyclecast.papers.orxestra.training:train_sequences")
    )
    table = plan.base if plan.base and plan.base.card.core and not base else None
    if table:
        note(f"the {table.card.cpu} model prices traces with its table, so a path network is trained afresh")
    model = train(validation, test, plan, base, folder)
    if model and table and len(judges := judged_pairs((test or validation).held_out)):
        own, other = (
            relative_errors(pricer(each, judges)(judges).value, judges.values, judges.floor).mean()
            for each in (model, table)
        )
        advice = "; keep to that, or give more programs or minutes" if other < own else ""
        note(f"on held-out blocks it is {own:.1%} off, and the {table.card.cpu} table {other:.1%}{advice}")
    return with_table(model, plan.base) if model and plan.base else model
