"""A network in PyTorch, with all that is needed to rebuild it: new, or loaded from a model folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from cyclecast.core.card import Network
from cyclecast.core.folder import Model
from cyclecast.isa.blocks import Blocks
from cyclecast.networks.encoding import encoding_named
from cyclecast.networks.vocabulary import Vocabulary
from cyclecast.training.architectures.adapters import attach_adapters, is_adapter
from cyclecast.training.architectures.registry import architecture, configure


@dataclass
class Learner:
    architecture: str
    preset: str
    config: Any
    vocabulary: Vocabulary
    network: nn.ModuleDict
    forms: set[str] = field(default_factory=set)  # the instruction forms of its training blocks


def new_learner(name: str, preset: str | None, settings: Mapping[str, Any], blocks: Blocks) -> Learner:
    preset, config = configure(name, preset, settings)
    encoding = encoding_named(config.encoding)
    vocabulary = Vocabulary(encoding.RESERVED, encoding.UNKNOWN)
    vocabulary.extend(encoding.words(blocks))
    return Learner(name, preset, config, vocabulary, architecture(name).build(config, len(vocabulary)))


def load_learner(
    model: Model, stored: Network, new_blocks: Blocks | None = None, adapters: bool = False
) -> Learner:
    """The stored network, ready to fine-tune.

    In full, it gains the words of `new_blocks`, each starting as the unknown word that it was read as before.
    With `adapters`, only those are trained, and the vocabulary stays the base's.
    """
    preset, config = configure(stored.architecture, stored.preset, stored.config)
    encoding, words = encoding_named(config.encoding), model.words(stored)
    vocabulary = Vocabulary(words.words, encoding.UNKNOWN, words.tokenizer)
    if new_blocks is not None and not adapters:
        vocabulary.extend(encoding.words(new_blocks))
    network = architecture(stored.architecture).build(config, len(vocabulary))
    if adapters or stored.adapters:
        attach_adapters(network)

    weights = {name: torch.tensor(array).float() for name, array in model.weights(stored).items()}
    (unknown,) = vocabulary.numbers([encoding.UNKNOWN])
    try:
        with torch.no_grad():
            for name, parameter in network.named_parameters():
                parameter.requires_grad_(is_adapter(name) or not adapters)
                if is_adapter(name) and not stored.adapters:
                    continue
                if len(weights[name]) < len(parameter):  # the table of words, which has grown
                    parameter[len(weights[name]) :] = weights[name][unknown]
                parameter[: len(weights[name])] = weights[name]
    except (KeyError, RuntimeError):
        raise model.damaged("its weights do not fit its configuration") from None
    return Learner(stored.architecture, preset, config, vocabulary, network, set(words.forms))
