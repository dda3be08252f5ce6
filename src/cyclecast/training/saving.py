"""From a trained network to its files and its card's figures."""

import tempfile
from pathlib import Path
from typing import Any

import msgspec

from cyclecast.core.card import Card, Words
from cyclecast.core.folder import file_name, save_model
from cyclecast.labels.splits import Split
from cyclecast.networks.encoding import Batch
from cyclecast.training.architectures.adapters import is_adapter
from cyclecast.training.export import export_graphs, export_weights
from cyclecast.training.judging import calibrate_intervals, held_out_error, pricer
from cyclecast.training.learner import Learner


def pack(learner: Learner, example: Batch, stem: str) -> tuple[dict[str, bytes], dict[str, Any]]:
    """The network's files by name, and the card's fields that name them."""
    files: dict[str, bytes] = {}

    def add(suffix: str, content: bytes) -> str:
        name = file_name(stem, suffix, content)
        files[name] = content
        return name

    weights = dict(learner.network.named_parameters())
    adapters = {name: weights.pop(name) for name in list(weights) if is_adapter(name)}
    words = Words(learner.vocabulary.words, sorted(learner.forms), learner.vocabulary.tokenizer)
    return files, {
        "vocabulary": add("json", msgspec.json.encode(words)),
        "weights": add("safetensors", export_weights(weights)),
        "adapters": add("adapters.safetensors", export_weights(adapters)) if adapters else None,
        "graphs": [add("onnx", graph) for graph in export_graphs(learner.network, example)],
    }


def judged(card: Card, files: dict[str, bytes], validation: Split, test: Split | None) -> Card:
    """The card with intervals and held-out error, found by running the files just as users will."""
    (network,) = card.networks
    with tempfile.TemporaryDirectory() as scratch:
        price = pricer(save_model(Path(scratch), card, files), validation.held_out)
    costs = price(validation.held_out)
    intervals = calibrate_intervals(costs, validation.held_out.values)
    _, judges, method = test or validation
    costs = price(judges) if test else costs
    held_out = held_out_error(costs, judges.values, method, judges.floor) if len(judges) else None
    network = msgspec.structs.replace(network, intervals=intervals, held_out=held_out)
    return msgspec.structs.replace(card, networks=[network])
