"""What must hold for every architecture."""

import numpy as np
import pytest
import torch
from lawful import lawful_labels
from safetensors.numpy import load

from cyclecast.networks.encoding import encoding_named
from cyclecast.networks.runtime import Graph, run_graphs
from cyclecast.papers.deeppm.studies import table_models
from cyclecast.prediction.predictor import Predictor
from cyclecast.training.architectures.adapters import attach_adapters, is_adapter
from cyclecast.training.architectures.registry import ARCHITECTURES, run_network
from cyclecast.training.export import export_graphs
from cyclecast.training.fitting import Plan
from cyclecast.training.learner import new_learner
from cyclecast.training.train import train

NARROW = {"bounds": {}, "deeppm": {"width": 32, "hidden": 32}, "ithemal": {"width": 32}}
CONFIGURATIONS = {
    "bounds": ("bounds", {}),
    "DeepPM+, 2/2/4": ("deeppm", {"block_layers": 2, "intra_layers": 2, "inter_layers": 4}),
} | {name: (entry.architecture, entry.settings) for name, entry in table_models("small").items()}
EPOCHS = 150
BLOCKS = 24
EVERYTHING = np.arange(BLOCKS)


@pytest.fixture(params=CONFIGURATIONS)
def untrained(request):
    name, settings = CONFIGURATIONS[request.param]
    blocks = lawful_labels(BLOCKS, longest=12).decoded()
    torch.manual_seed(0)
    learner = new_learner(name, "small", NARROW[name] | settings, blocks)
    return learner.network.eval(), encoding_named(learner.config.encoding)(blocks, learner.vocabulary)


@torch.no_grad()
def values(network, encoded, chosen):
    return run_network(network, encoded.batch(np.array(chosen)))["value"].numpy()


def test_padding_and_batching_change_nothing(untrained):
    alone = np.concatenate([values(*untrained, [block]) for block in EVERYTHING])
    assert len(set(alone.tolist())) > BLOCKS / 2
    np.testing.assert_allclose(values(*untrained, EVERYTHING), alone, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(values(*untrained, EVERYTHING[::-2]), alone[::-2], rtol=1e-4, atol=1e-5)


def test_the_exported_model_agrees_with_pytorch_on_other_shapes(untrained):
    network, encoded = untrained
    weights = {name: parameter.numpy(force=True) for name, parameter in network.named_parameters()}
    by_size = np.argsort(encoded.sizes)
    graphs = [Graph(graph, weights) for graph in export_graphs(network, encoded.batch(by_size[4:7]))]
    for chosen in (EVERYTHING, by_size[:1], by_size[-1:]):
        exported = run_graphs(graphs, encoded.batch(chosen))["value"]
        np.testing.assert_allclose(exported, values(network, encoded, chosen), rtol=1e-4, atol=1e-5)


def test_a_fresh_adapter_changes_nothing_and_every_adapter_is_used(untrained):
    network, encoded = untrained
    before = values(network, encoded, EVERYTHING)
    attach_adapters(network)
    after = run_network(network, encoded.batch(EVERYTHING))["value"]
    np.testing.assert_allclose(after.numpy(force=True), before, rtol=1e-5, atol=1e-6)
    after.sum().backward()
    ups = [p for name, p in network.named_parameters() if is_adapter(name) and name.endswith("up.weight")]
    assert ups and all(up.grad.any() for up in ups)


def error(model, labelled):
    predicted = Predictor(model, labelled.quantity)(labelled.codes).value
    return np.abs(predicted / labelled.values - 1).mean()


@pytest.fixture(scope="module", params=ARCHITECTURES)
def trained(request, tmp_path_factory):
    """One folder with a network for cycles and another for energy."""
    folder, name = tmp_path_factory.mktemp("model"), request.param
    plan = Plan(name, "small", NARROW[name], epochs=EPOCHS)
    for quantity in ("cycles", "energy"):
        model = train(lawful_labels(80, quantity), plan, folder)
    return model


@pytest.mark.parametrize("quantity", ["cycles", "energy"])
def test_it_learns_a_known_law(trained, quantity):
    assert error(trained, lawful_labels(80, quantity)) < 0.1


def test_adapters_learn_another_law_and_leave_the_base_as_it_was(trained, tmp_path):
    labelled = lawful_labels(80, cpu="slower")
    labelled.values[:] *= 1.5
    plan = Plan(base=trained, adapters=True, epochs=EPOCHS / 3, learning_rate=0.02)
    adapted = train(labelled, plan, tmp_path)
    (network,), base = adapted.card.networks, trained.card.network("cycles", "unrolled")
    assert adapted.read(network.weights) == trained.read(base.weights)
    assert all(map(is_adapter, load(adapted.read(network.adapters))))
    assert error(adapted, labelled) < error(trained, labelled) / 2
