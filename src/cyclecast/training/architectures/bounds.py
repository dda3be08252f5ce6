"""Learned bounds: the busiest resource or the slowest dependency cycle sets the pace.

The structure is given and only the numbers are learned: each instruction's use of some resources, and each
dependency's latency. `Rates` finds those, the recurrence finds the cycle, and `Combination` weighs them.
"""

from typing import Annotated, ClassVar

import torch
from msgspec import Meta, Struct
from torch import Tensor, nn
from torch.nn import functional as F

from cyclecast.analysis.dependencies import EDGE_KINDS
from cyclecast.networks.features import CONTEXT_WORDS
from cyclecast.networks.graph import EDGE_WORDS, IS_DOUBTFUL, IS_TRACKED
from cyclecast.networks.recurrence import TIMINGS, WAIT
from cyclecast.training.architectures.layers import Linear, embed, new_table, positive

_NEVER = -1000.0  # a latency that takes an edge out of every cycle


Size = Annotated[int, Meta(ge=2, le=4096)]


class Config(Struct, frozen=True):
    encoding: ClassVar[str] = "graph"

    width: Size = 64
    layers: Annotated[int, Meta(ge=1, le=16)] = 2
    hidden: Size = 128
    message: Annotated[int, Meta(ge=2, le=4096, multiple_of=2)] = 32
    resources: Size = 16
    queues: Size = 3
    summary: Size = 24


PRESETS = {"standard": Config(), "small": Config(width=32, layers=1, hidden=64, message=16, summary=16)}


def build(config: Config, words: int) -> nn.ModuleDict:
    return nn.ModuleDict({"rates": Rates(config, words), "combination": Combination(config)})


def _sum_into(rows: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """Sum `values` by `index` into as many rows as `rows` has."""
    width = int(values.shape[1])  # a constant, so that the exported graph makes each shape of zeros once
    return values.new_zeros(rows.shape[0], width).index_add_(0, index, values)


class InstructionEmbedding(nn.Module):
    def __init__(self, width: int, words: int) -> None:
        super().__init__()
        self.words, self.context = new_table(words, width, 0.1), new_table(CONTEXT_WORDS, width, 0.03)
        nn.init.zeros_(self.words.weight[0])  # an unknown trait adds nothing to the known ones

    def forward(self, traits: Tensor, context: Tensor) -> Tensor:
        return embed(self.words, traits) + embed(self.context, context)


class EdgeState(nn.Module):
    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.producer, self.consumer = Linear(width, size), Linear(width, size, bias=False)
        self.kind, self.word = new_table(EDGE_KINDS, size, 0.3), new_table(EDGE_WORDS, size, 0.02)

    def forward(self, state: Tensor, producer: Tensor, consumer: Tensor, word: Tensor) -> Tensor:
        edge = self.word.weight + self.kind.weight.repeat_interleave(EDGE_WORDS // EDGE_KINDS, 0)
        ends = self.producer(state).index_select(0, producer) + self.consumer(state).index_select(0, consumer)
        return F.relu(ends + edge.index_select(0, word))


class Layer(nn.Module):
    """Each instruction hears from its producers, its consumers, the one before it and its whole block."""

    ADAPTED = ("feed_forward",)

    def __init__(self, config: Config) -> None:
        super().__init__()
        width, message = config.width, config.message
        self.width = width
        self.edge = EdgeState(width, message)
        self.neighbour = Linear(width, message // 2)
        self.block = Linear(width, message // 2)
        self.feed_forward = nn.Sequential(
            Linear(width + 3 * message, config.hidden), nn.ReLU(), Linear(config.hidden, width)
        )

    def forward(
        self,
        state: Tensor,
        owner: Tensor,
        previous: Tensor,
        lengths: Tensor,
        edges: tuple[Tensor, Tensor, Tensor],
    ) -> Tensor:
        producer, consumer, _ = edges
        message = self.edge(state, *edges).float()
        from_consumers = _sum_into(state, producer, message)
        heard = (
            state,
            _sum_into(state, consumer, message),
            from_consumers / (1 + 0.25 * from_consumers),  # a base register can have hundreds of readers
            self.neighbour(state).index_select(0, previous),
            (_sum_into(lengths, owner, self.block(state).float()) / lengths).index_select(0, owner),
        )
        return state + self.feed_forward(torch.cat(heard, 1))


class Rates(nn.Module):
    OUTPUTS = ("pressure", "pace", "latency", "summary", "use")
    ADAPTED = ("embedding",)
    is_doubtful: Tensor
    floor: Tensor

    def __init__(self, config: Config, words: int) -> None:
        super().__init__()
        self.width = config.width
        self.embedding = InstructionEmbedding(config.width, words)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))
        self.use = Linear(config.width, config.resources)
        nn.init.constant_(self.use.bias, -2.0)
        self.summary = Linear(config.width, config.summary + config.queues)
        self.edge = EdgeState(config.width, config.message)
        self.latency = Linear(config.message, 1)
        self.register_buffer("is_doubtful", torch.from_numpy(IS_DOUBTFUL), persistent=False)
        self.register_buffer("floor", torch.from_numpy(IS_TRACKED) * _NEVER, persistent=False)

    def forward(
        self,
        traits: Tensor,
        context: Tensor,
        owner: Tensor,
        previous: Tensor,
        lengths: Tensor,
        producer: Tensor,
        consumer: Tensor,
        edge_kind: Tensor,
        edge_word: Tensor,
    ) -> tuple[Tensor, ...]:
        state = self.embedding(traits, context)  # (instructions, width)
        edges = producer, consumer, edge_word
        for layer in self.layers:
            state = layer(state, owner, previous, lengths, edges)
        # The heads stay in single precision: bfloat16 cannot tell a latency of 1 from 1.004.
        with torch.autocast(state.device.type, enabled=False):
            use = positive(self.use(state))
            raw = self.latency(self.edge(state, *edges))[:, 0]
        pressure = _sum_into(lengths, owner, use)  # (blocks, resources)
        # A doubtful edge may turn out so negative that no cycle through it counts.
        latency = (
            torch.where(self.is_doubtful[edge_kind], 8 * raw + 1, positive(raw + 0.5)) + self.floor[edge_kind]
        )
        return pressure, pressure.amax(1), latency, self.summary(state), use


class Combination(nn.Module):
    OUTPUTS = ("value", "doubt", "bounds")

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.split = [config.summary, config.queues]
        bounds = config.resources + config.queues + 1
        self.timing = nn.Linear(2 * TIMINGS, config.summary)
        self.judge = nn.Sequential(
            nn.Linear(config.summary + bounds + 2, 96), nn.ReLU(), nn.Linear(96, 64), nn.ReLU()
        )
        self.adjust = nn.Linear(64, 2)
        self.doubt = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))
        nn.init.zeros_(self.adjust.weight)

    def forward(
        self,
        pressure: Tensor,
        latency: Tensor,
        summary: Tensor,
        critical: Tensor,
        timing: Tensor,
        owner: Tensor,
        consumer: Tensor,
        lengths: Tensor,
    ) -> tuple[Tensor, ...]:
        summary, occupancy = summary.split(self.split, 1)
        chain = _sum_into(lengths, owner[consumer], (critical * latency)[:, None])
        # Little's law: instructions that wait fill a queue, and a full queue holds up those behind.
        queues = _sum_into(lengths, owner, F.softplus(occupancy - 5) * timing[:, WAIT : WAIT + 1])
        bounds = torch.cat((chain, pressure, queues), 1).clamp(min=1e-3)
        largest = bounds.amax(1, keepdim=True)
        shares = bounds / largest

        relative = timing / largest.detach().index_select(0, owner)
        each = F.relu(summary + self.timing(torch.log1p(torch.cat((timing, relative), 1).clamp(min=0))))
        pooled = _sum_into(lengths, owner, each) / lengths
        judged = self.judge(torch.cat((pooled, shares, 0.5 * largest.log(), 0.5 * lengths.log()), 1))
        correction, sharpness = self.adjust(judged).split(1, 1)
        power = 3 + 6 * F.softplus(sharpness)
        smoothing = torch.logsumexp(power * shares.log(), 1, keepdim=True) / power
        value = largest * torch.exp(smoothing + 0.5 * torch.tanh(0.5 * correction))
        doubt = 0.002 + torch.exp(self.doubt(judged.detach()) - 3)  # the expected |log error|
        return value[:, 0], doubt[:, 0], bounds
