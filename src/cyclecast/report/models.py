"""What to tell users about models."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import wrap

from cyclecast.core.card import LENGTH_GROUPS, Card, HeldOut, Network
from cyclecast.core.folder import Model
from cyclecast.core.lookup import BUNDLED
from cyclecast.labels.kinds import IN_CONTEXT, Definition, Quantity
from cyclecast.report.columns import columns
from cyclecast.report.wording import against
from cyclecast.text import counted, printable
from cyclecast.training.pretrained import PretrainedCard

_ERRORS_IN_CONTEXT = "Errors in context are those of single blocks in a run, not of the run's total."


def _predicts(network: Network) -> str:
    if network.definition == IN_CONTEXT:
        return f"{network.quantity} in context"
    return f"{network.definition} {network.quantity}"


def describe_error(network: Network) -> str:
    if network.held_out is None:
        return "its error is unknown, as no blocks were held out"
    groups = ", ".join(
        f"{group.error:.1%} for {group.lengths} instructions" for group in network.held_out.by_length
    )
    return f"mean held-out error{against(network.label_source)} {groups}"


def _hardware_notes(models: Sequence[Model]) -> list[str]:
    """Error against hardware, for the models whose table rows do not give it."""
    notes = []
    for model in models:
        parts = [part for part in (model.card.core, *model.card.networks) if part]
        if any(against(part.label_source) for part in parts):
            checks = [
                f"{check.error:.1%} on {check.rows:,} {check.what}"
                for part in parts
                for check in part.hardware_checks
            ]
            notes.append(printable(f"  {model.folder.name}: {'; '.join(checks) or 'never checked'}"))
            modelled = {n.training.credit or "" for n in model.card.networks if n.label_source == "modelled"}
            notes += [f"    {line}" for credit in sorted(modelled) for line in wrap(printable(credit), 100)]
    heading = "For simulated and modelled labels they are against the simulator. Against hardware:"
    return [heading, *notes] if notes else []


def describe_training(model: Model, quantity: Quantity, definition: Definition) -> str:
    network = model.card.network(quantity, definition)
    assert network is not None
    lines = [
        f"{model.folder}: {_predicts(network)} of {model.card.cpu}, from {network.label_source} labels",
        f"{network.architecture} ({network.preset}), {counted(network.parameters, 'parameter')}, "
        f"{network.training.epochs:g} epochs in {network.training.minutes:g} minutes",
        describe_error(network),
    ]
    if definition == IN_CONTEXT and network.held_out:
        lines.append(_ERRORS_IN_CONTEXT)
    if not network.intervals:
        lines.append("too few blocks were held out to calibrate intervals, so predictions will have none")
    return "\n".join(map(printable, lines))


def describe_pretraining(folder: Path, card: PretrainedCard) -> str:
    training = card.training
    lines = [
        f"{folder}: {card.architecture} ({card.preset}) encoder for {card.isa}, with {card.pieces:,} pieces",
        f"{counted(training.blocks, 'block')}, {training.epochs:g} epochs in {training.minutes:g} minutes",
        f"held-out perplexity {card.perplexity:.2f} over {counted(card.hidden_tokens, 'hidden token')}; "
        f"guessing by frequency gives {card.unigram_perplexity:.2f}"
        if card.perplexity
        else "its perplexity is unknown, as too little code was held out",
    ]
    return "\n".join(map(printable, lines))


def _errors(held_out: HeldOut | None) -> list[str]:
    errors = {group.lengths: f"{group.error:.1%}" for group in held_out.by_length} if held_out else {}
    return [errors.get(group, "-") for group in LENGTH_GROUPS]


def _parts(card: Card) -> Iterator[list[str]]:
    """What each part of a model predicts, from which labels, and how well."""
    if core := card.core:
        calls = core.judged["call"].held_out
        yield ["whole calls", core.label_source, f"{calls.error:.1%}" if calls else "-", "", ""]
        for kind in ("loop", "unrolled"):
            if kind == "loop" or not card.network("cycles", kind):
                yield [f"{kind} cycles", core.label_source, "", *_errors(core.judged[kind].held_out)]
    for network in card.networks:
        yield [_predicts(network), network.label_source, "", *_errors(network.held_out)]


def model_rows(models: Sequence[Model], default: str | None, has_names: bool = True) -> list[str]:
    rows = []
    for model in models:
        name = model.folder.name + " *" * (model.folder.name == default)
        place = "bundled" if model.folder.parent == BUNDLED else str(model.folder)
        for position, cells in enumerate(_parts(model.card)):
            is_named = has_names and not position
            rows.append([name * is_named, model.card.isa * is_named, *cells, place * is_named])
    errors = ["error per call", *(f"error {group}" for group in LENGTH_GROUPS)]
    return columns(["CPU", "ISA", "predicts", "labels", *errors, "where"], rows, "<<<<>>><")


def list_models(models: Sequence[Model], default: str | None, host: str) -> str:
    advice = (
        "this host" if default == host else f"this host is {host}, and 'cyclecast calibrate' makes its model"
    )
    notes = [
        "",
        f"* the default; {advice}.",
        "Errors are means over held-out calls, and over held-out blocks by instructions in the block.",
        *["A model of whole calls has a table, which 'cyclecast cpus NAME' shows."]
        * any(model.card.core for model in models),
        *[_ERRORS_IN_CONTEXT] * any(model.card.network("cycles", IN_CONTEXT) for model in models),
        *_hardware_notes(models),
    ]
    return "\n".join(model_rows(models, default) + notes)
