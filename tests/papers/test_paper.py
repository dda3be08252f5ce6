"""The networks against the DeepPM paper's numbers and formulas."""

import math

import numpy as np
import pytest
import torch
from lawful import COSTS
from torch.nn import functional as F

from cyclecast.errors import CyclecastError
from cyclecast.isa.blocks import decode_blocks
from cyclecast.papers.deeppm.tokens import DeepPMEncoding
from cyclecast.training.architectures.adapters import attach_adapters
from cyclecast.training.architectures.registry import architecture, configure, run_network
from cyclecast.training.learner import new_learner
from cyclecast.training.recipes import RECIPES


def size(network):
    return sum(parameter.numel() for parameter in network.parameters())


def hollow(name, preset):
    with torch.device("meta"):
        return architecture(name).build(configure(name, preset, {})[1], 700)


@pytest.mark.parametrize(
    ("name", "preset", "parameters"),
    [("deeppm", "paper", 25_561_601), ("ithemal", "paper", 1_232_129), ("ithemal", "extended", 27_132_161)],
)
def test_parameter_counts(name, preset, parameters):
    assert size(hollow(name, preset)) == parameters


def test_adapter_parameter_count():
    network = hollow("deeppm", "paper")
    attach_adapters(network)
    assert size(network) - 25_561_601 == 1_057_792


def test_the_rates_follow_the_paper():
    def rates(name):
        recipe = RECIPES[name, "paper"]
        return [recipe.learning_rate * recipe.schedule(epoch / 30, epoch) for epoch in range(8)]

    optimizer = torch.optim.Adam([torch.zeros(1, requires_grad=True)], 1e-5)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer)
    for rate in rates("deeppm"):
        assert rate == pytest.approx(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    assert rates("ithemal")[:4] == pytest.approx([0.5, 0.5, 0.5 / 1.2, 0.5 / 1.44])


def test_heads_must_divide_the_width():
    with pytest.raises(CyclecastError, match="multiple of heads"):
        configure("deeppm", "small", {"heads": "3"})


def sinusoids(count, width):
    angles = torch.arange(count)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack((angles.sin(), angles.cos()), 2).flatten(1)


def plain_layer(layer, config, state):
    """One unpadded sequence, one head at a time, as the paper writes it."""
    count, head_width = len(state), config.width // config.heads
    weights = torch.tensor([[(count - abs(i - j)) / count for j in range(count)] for i in range(count)])
    parts = (part.split(head_width, 1) for part in layer.attention.project(state).chunk(3, 1))
    heads = [
        ((query @ key.T) * (weights if config.weighted else 1) / math.sqrt(head_width)).softmax(1) @ value
        for query, key, value in zip(*parts, strict=True)
    ]
    norm = (lambda x: F.layer_norm(x, [config.width])) if config.normalised else (lambda x: x)
    state = norm(state + layer.attention.output(torch.cat(heads, 1)))
    return norm(state + layer.feed_forward(state))


@pytest.mark.parametrize("stacked", [True, False])
@pytest.mark.parametrize("normalised", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@torch.no_grad()
def test_the_packed_network_computes_the_papers_formulas(weighted, normalised, stacked):
    blocks = decode_blocks([bytes.fromhex("".join(COSTS))], "x86-64")
    switches = {"weighted": weighted, "normalised": normalised, "stacked": stacked}
    torch.manual_seed(0)
    learner = new_learner("deeppm", "paper", switches | {"width": 32, "hidden": 16}, blocks)
    batch = DeepPMEncoding(blocks, learner.vocabulary).batch(np.array([0]))
    model, config = learner.network["deeppm"], learner.config

    def through(layers, state):
        for layer in layers:
            state = plain_layer(layer, config, state)
        return state

    state, firsts = model.embedding(torch.tensor(batch["tokens"])), batch["firsts"].tolist()
    if stacked:
        state = torch.cat([part + sinusoids(len(part), 32) for part in state.tensor_split(firsts[1:])])
        parts = through(model.layers[:2], state).tensor_split(firsts[1:])
        state = torch.stack([through(model.layers[2:4], part)[0] for part in parts])
        state = through(model.layers[4:], state + sinusoids(len(state), 32))
    else:
        state = through(model.layers, state + sinusoids(len(state), 32))[firsts]
    expected = model.head(state.sum(0))
    torch.testing.assert_close(run_network(learner.network, batch)["value"], expected, rtol=1e-5, atol=1e-5)
