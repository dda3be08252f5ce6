"""ORXESTRA and its baselines, untrained: what their structure alone must give."""

import math

import msgspec
import numpy as np
import pytest
import torch
from lawful_traces import lawful_traces
from safetensors.numpy import load

from cyclecast.networks.encoding import encoding_named
from cyclecast.networks.runtime import Graph, run_graphs
from cyclecast.networks.vocabulary import Vocabulary
from cyclecast.papers.orxestra.pieces import in_segments
from cyclecast.papers.orxestra.relative import TransformerXL
from cyclecast.papers.orxestra.subwords import learn_pieces, placed
from cyclecast.papers.orxestra.windows import encode_windows, windows_of
from cyclecast.training.architectures.adapters import attach_adapters, is_adapter
from cyclecast.training.architectures.registry import architecture, configure, run_network
from cyclecast.training.export import export_graphs, export_weights

WORDS, WIDTH, HEADS, SEGMENT = 30, 8, 2, 4


def random_encoder(layers=2):
    torch.manual_seed(0)
    encoder = TransformerXL(WORDS, WIDTH, layers, HEADS, 16, SEGMENT, dropout=0)
    for parameter in encoder.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return encoder


def states(encoder, sequences, memory, only_last=False):
    lengths = np.array([len(sequence) for sequence in sequences])
    batch = in_segments("x", np.concatenate(sequences), lengths, SEGMENT, memory)
    parts = ("tokens", "grid", "items", *["lasts"] * only_last)
    return encoder(*(torch.as_tensor(batch[f"x_{part}"]) for part in parts))


def naive_attention(attention, remembered, segment):
    """Dai et al.'s formula, one pair of positions at a time."""
    seen, size = torch.cat((remembered, segment)), WIDTH // HEADS
    query = attention.query(segment).view(-1, HEADS, size)
    key, value = attention.key_value(seen).view(-1, 2, HEADS, size).unbind(1)

    def relative(distance):
        angles = [distance / 10_000 ** (2 * (channel // 2) / WIDTH) for channel in range(WIDTH)]
        sinusoid = [(math.sin, math.cos)[channel % 2](angle) for channel, angle in enumerate(angles)]
        return attention.position(torch.tensor(sinusoid)).view(HEADS, size)

    heard = []
    for i, q in enumerate(query, len(remembered)):
        u, v = attention.content_bias[:, 0], attention.position_bias[:, 0]
        logits = torch.stack([((q + u) * k + (q + v) * relative(i - j)).sum(1) for j, k in enumerate(key)])
        heard.append(((logits / math.sqrt(size)).softmax(0)[..., None] * value).sum(0).flatten())
    return attention.output(torch.stack(heard))


def read_in_turn(encoder, tokens, memory):
    """Segment after segment, each layer keeping its last inputs, with no gradient through them."""
    memories, outputs = [torch.zeros(0, WIDTH) for _ in encoder.layers], []
    for segment in np.split(tokens, range(len(tokens) % SEGMENT or SEGMENT, len(tokens), SEGMENT)):
        state = encoder.embedding(torch.as_tensor(segment))
        for index, layer in enumerate(encoder.layers):
            heard = naive_attention(layer.attention, memories[index], state)
            kept = torch.cat((memories[index], state.detach()))
            memories[index] = kept[max(0, len(kept) - memory) :]
            state = layer.first_norm(state + heard)
            state = layer.second_norm(state + layer.feed_forward(state))
        outputs.append(state)
    return torch.cat(outputs)


@pytest.mark.parametrize(("length", "memory"), [(1, 4), (3, 4), (4, 0), (14, 0), (14, 6), (17, 8)])
def test_segments_side_by_side_give_the_states_and_gradients_of_the_naive_recurrence(length, memory):
    encoder, tokens = random_encoder(), np.random.default_rng(length).integers(WORDS, size=length)
    ours, naive = states(encoder, [tokens], memory), read_in_turn(encoder, tokens, memory)
    torch.testing.assert_close(ours, naive, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        states(encoder, [tokens], memory, only_last=True), naive[-1:], atol=1e-4, rtol=1e-4
    )
    gradients = [torch.autograd.grad(each[:, 0].sum(), list(encoder.parameters())) for each in (ours, naive)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_memory_carries_information_across_segments_and_further_with_each_layer():
    def reach(layers, memory):
        encoder, tokens = random_encoder(layers), np.arange(24)
        changed = [np.where(np.arange(24) == place, 29, tokens) for place in range(24)]
        usual, *others = states(encoder, [tokens, *changed], memory, only_last=True)
        return sum(bool((other - usual).abs().max() > 1e-5) for other in others)

    assert [reach(2, 0), reach(1, 4), reach(2, 4), reach(2, 8)] == [4, 8, 12, 20]


def test_no_sequence_leaks_into_the_next():
    encoder, random = random_encoder(), np.random.default_rng(0)
    sequences = [random.integers(WORDS, size=length) for length in (9, 1, 4, 23, 2)]
    alone = torch.cat([states(encoder, [sequence], 8) for sequence in sequences])
    torch.testing.assert_close(states(encoder, sequences, 8), alone, atol=1e-5, rtol=1e-4)


SHORT = {"segment": 8, "memory": 8, "context_memory": 12, "layers": 2, "width": 12, "hidden": 16}
CONFIGURATIONS = {
    "orxestra, last": ("orxestra", "small", SHORT | {"pooling": "last", "addresses": True}),
    "orxestra, sum": ("orxestra", "small", SHORT),
    "orxestra, no context": ("orxestra", "small", {"context": 0}),
    "catreen": ("catreen", "small", {}),
    "palmtree": ("palmtree", "small", {}),
    "mlp": ("mlp", "small", {}),
    "ithemal": ("ithemal", "orxestra-small", {}),
}
STEPS = np.arange(30)


def built(name, preset, settings):
    config, paths = configure(name, preset, settings)[1], lawful_traces(2, steps=15).paths
    settings, encoding = msgspec.structs.asdict(config), encoding_named(config.encoding)
    windows = windows_of(paths, STEPS, settings, "x86-64")
    if "pieces" in settings:
        vocabulary = learn_pieces("x86-64", placed(paths.addresses, paths.codes, config.addresses), 150)
    else:
        vocabulary = Vocabulary(encoding.RESERVED, encoding.UNKNOWN)
        vocabulary.extend(encoding.words(windows.blocks))
    torch.manual_seed(0)
    network = architecture(name).build(config, len(vocabulary)).eval()
    return network, encode_windows(config.encoding, windows, vocabulary, settings)[0]


@pytest.fixture(params=CONFIGURATIONS)
def untrained(request):
    return built(*CONFIGURATIONS[request.param])


@torch.no_grad()
def values(network, encoded, chosen):
    return run_network(network, encoded.batch(np.array(chosen)))["value"].numpy()


def test_padding_and_batch_mates_change_nothing(untrained):
    alone = np.concatenate([values(*untrained, [step]) for step in STEPS])
    assert len(set(alone.tolist())) > len(STEPS) / 2
    np.testing.assert_allclose(values(*untrained, STEPS), alone, rtol=1e-5)
    np.testing.assert_allclose(values(*untrained, STEPS[::-2]), alone[::-2], rtol=1e-5)


def test_the_exported_model_agrees_with_pytorch_on_many_segments_though_traced_on_one(untrained):
    network, encoded = untrained
    weights = load(export_weights(dict(network.named_parameters())))
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    by_size = np.argsort(encoded.sizes)
    graphs = [Graph(graph, weights) for graph in export_graphs(network, encoded.batch(by_size[:1]))]
    for chosen in (STEPS, by_size[:1], by_size[-1:]):
        exported = run_graphs(graphs, encoded.batch(chosen))["value"]
        np.testing.assert_allclose(exported, values(network, encoded, chosen), rtol=1e-5)


def test_tokens_are_left_out_only_where_they_have_no_say(monkeypatch):
    network, encoded = built(*CONFIGURATIONS["orxestra, last"])
    monkeypatch.setattr("cyclecast.papers.orxestra.pieces._reach", lambda *_: 10**6)
    whole = built(*CONFIGURATIONS["orxestra, last"])[1]
    assert whole.sizes.sum() > 2 * encoded.sizes.sum()
    np.testing.assert_allclose(values(network, encoded, STEPS), values(network, whole, STEPS), rtol=1e-6)


def test_every_adapter_is_used(untrained):
    network, encoded = untrained
    attach_adapters(network)
    run_network(network.train(), encoded.batch(STEPS))["value"].sum().backward()
    ups = [p for name, p in network.named_parameters() if is_adapter(name) and name.endswith("up.weight")]
    assert ups and all(up.grad.any() for up in ups)


def head(*widths):
    return sum((inputs + 1) * outputs for inputs, outputs in zip(widths, (*widths[1:], 1), strict=True))


LSTM = 4 * (2 * 512 * 512 + 2 * 512)
REST_OF_LAYER = 513 * 2048 + 2049 * 512 + 4 * 512  # the feed-forward part and the two normalisations


@pytest.mark.parametrize(
    ("name", "preset", "parameters"),
    [
        (
            "orxestra",
            "paper",
            2 * (8000 * 512 + 4 * (5 * 512**2 + 1024 + REST_OF_LAYER)) + head(1024, 512, 256, 128),
        ),
        ("palmtree", "paper", 8514 * 512 + 6 * (4 * 513 * 512 + REST_OF_LAYER) + head(512, 512, 256, 128)),
        ("catreen", "paper", 8000 * 512 + 3 * LSTM + head(512, 256, 256)),
        ("ithemal", "orxestra-paper", 8000 * 512 + 2 * LSTM + head(512, 128)),
        ("mlp", "paper", head(8001, 512, 256, 128)),
    ],
)
def test_the_paper_presets_have_the_papers_shapes(name, preset, parameters):
    with torch.device("meta"):
        network = architecture(name).build(configure(name, preset, {})[1], 8000)
    assert sum(parameter.numel() for parameter in network.parameters()) == parameters


def test_the_paper_preset_reads_segments_of_512_with_a_memory_of_1024():
    config = configure("orxestra", "paper", {})[1]
    grid = in_segments("x", np.arange(2000), np.array([2000]), config.segment, config.memory)["x_grid"]
    assert (config.heads, config.pooling, config.context_memory) == (4, "last", 1024)
    assert (grid >= 0).sum(1).tolist() == [464, 976, 1488, 1536]
