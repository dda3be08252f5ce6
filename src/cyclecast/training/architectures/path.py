"""Learned bounds over a path: what each instruction uses and waits for, and what each event adds.

The timeline in encode/timeline.py turns those numbers into cycles. Events act through a table of their own,
so that what the training programs teach about a miss holds for every instruction.
"""

from typing import Annotated, ClassVar, Literal

import torch
from msgspec import Meta, Struct
from torch import Tensor, nn
from torch.nn import functional as F

from cyclecast.analysis import paths as events
from cyclecast.isa.instruction import Read, Write
from cyclecast.networks.path import AMOUNTS, CONSTANTS, MARKS, SHADOWED, TAKEN, UNROLLED
from cyclecast.networks.timeline import (
    DELAYS,
    FROM_ENTRY,
    FROM_REDIRECT,
    FROM_STORE,
    TO_COMPLETE,
    TO_RETIRE,
    WRITTEN,
)
from cyclecast.training.architectures.layers import Size, embed, new_table, positive


class Config(Struct, frozen=True):
    encoding: ClassVar[str] = "path"

    width: Size = 48
    hidden: Size = 128
    resources: Annotated[int, Meta(ge=4, le=64)] = 12
    window: Annotated[int, Meta(ge=0, le=4096)] = 320  # instructions in flight; 0 issues them in order
    span: Size = 64  # instructions that compete for the resources
    softness: Annotated[float, Meta(gt=0, le=4)] = 0.5
    context: Literal[0] | None = None  # 0 starts every block from an empty pipeline
    machine: str | None = None  # the caches and predictor that its events came from


PRESETS = {"standard": Config(), "in-order": Config(window=0, span=8, softness=0.1)}

# Where training starts, by the event's amount: cycles of latency, and cycles of a resource.
_FIRST_GUESSES = {
    events.MISPREDICTED: ((12, 14, 6, 6), (0.1,) * 4),
    events.FETCH_MISS: ((0.1,) * 4, (3, 15, 30, 60)),
    events.LOAD_MISS: ((10, 45, 120, 450), (1, 3, 8, 25)),
    events.STORE_MISS: ((0.5,) * 4, (1, 3, 5, 16)),
    events.STREAM_LOAD: ((2, 4, 6, 10), (1, 2, 3, 7)),
    events.STREAM_STORE: ((0.2,) * 4, (1, 2, 3, 7)),
    events.STRIDED_LOAD: ((4, 10, 15, 30), (2, 8, 10, 15)),
    events.STRIDED_STORE: ((0.2,) * 4, (2, 8, 10, 15)),
    events.PAGE_MISS: ((6, 50, 50, 50), (0.5, 6, 6, 6)),
    events.SPLIT: ((1,) * 4, (0.5,) * 4),
}
_SEEN_BY_NETWORK = [*range(events.FORWARDED * AMOUNTS, TAKEN + 1)]
# A prefetcher or the wrong path may have started these, which hides a share of all their latency.
_STARTED_EARLY = [SHADOWED, *range(events.STREAM_LOAD * AMOUNTS, events.PAGE_MISS * AMOUNTS)]
_EAGERNESS = 3  # an event's cost is learned as a logarithm, at this many times the pace of the other weights


def build(config: Config, words: int) -> nn.ModuleDict:
    return nn.ModuleDict({"rates": Rates(config, words)})


def _mask(size: int, chosen: list[int]) -> Tensor:
    return torch.zeros(size).index_fill(0, torch.tensor(chosen), 1)


def _first_guesses(resources: int) -> Tensor:
    """For each mark: its latency, its redirect's delay, and its use of each resource."""
    guesses = torch.zeros(MARKS, 2 + resources)
    for kind, (latency, use) in _FIRST_GUESSES.items():
        rows = slice(kind * AMOUNTS, (kind + 1) * AMOUNTS)
        guesses[rows, int(kind == events.MISPREDICTED)] = torch.tensor(latency).float()
        guesses[rows, 2:] = 0.03 * torch.tensor(use)[:, None]
        guesses[rows, -1 - (kind == events.PAGE_MISS)] = torch.tensor(use).float()
    guesses[UNROLLED, 2:] = 0.01
    return guesses


class Rates(nn.Module):
    OUTPUTS = ("use", "delay")
    ADAPTED = ("feed_forward",)
    guesses: Tensor
    starts_early: Tensor
    is_seen: Tensor
    after_load: Tensor
    is_redirect: Tensor
    is_doubtful: Tensor
    is_used: Tensor

    def __init__(self, config: Config, words: int) -> None:
        super().__init__()
        self.width, self.split = config.width, [config.resources, DELAYS, 1]
        self.words, self.constant = (
            new_table(words, config.width, 0.1),
            new_table(CONSTANTS, config.width, 0.03),
        )
        nn.init.zeros_(self.words.weight[0])
        self.marks = new_table(MARKS, config.width, 0.05)
        self.previous = nn.Linear(config.width, config.width, bias=False)
        self.feed_forward = nn.Sequential(
            nn.Linear(config.width, config.hidden), nn.ReLU(), nn.Linear(config.hidden, config.width)
        )
        self.head = nn.Linear(config.width, sum(self.split))
        self.costs = new_table(MARKS, 2 + config.resources, 0.01)
        self.head_start = nn.Parameter(torch.zeros(MARKS))
        first = torch.full((DELAYS,), -2.5)
        first[[*range(WRITTEN, WRITTEN + Write.COUNT), TO_COMPLETE]] = 0.3
        first[FROM_STORE], first[TO_RETIRE], first[Read.DOUBTFUL] = 0.5, -3.5, 0
        with torch.no_grad():
            self.head.weight *= 0.3
            self.previous.weight *= 0.1
            self.head.bias[:] = torch.cat((torch.full((config.resources,), -2.2), first, torch.tensor([2.0])))

        # Out of order, a load's latency comes before the rest of its work. In order, it must hold nothing up.
        waiting = [Read.BASE, Read.INDEX, FROM_ENTRY] if config.window else [WRITTEN, WRITTEN + 1]
        unused = [FROM_REDIRECT] if config.window else [FROM_REDIRECT, FROM_ENTRY]
        for name, values in (
            ("guesses", _first_guesses(config.resources)),
            ("starts_early", _mask(MARKS, _STARTED_EARLY)),
            ("is_seen", _mask(MARKS, _SEEN_BY_NETWORK)),
            ("after_load", _mask(DELAYS, waiting)),
            ("is_redirect", _mask(DELAYS, [FROM_REDIRECT])),
            ("is_doubtful", _mask(DELAYS, [Read.DOUBTFUL, Read.MERGED]).bool()),
            ("is_used", 1 - _mask(DELAYS, unused)),
        ):
            self.register_buffer(name, values, persistent=False)

    def forward(
        self,
        traits: Tensor,
        loads: Tensor,
        marks: Tensor,
        record: Tensor,
        previous: Tensor,
        signature: Tensor,
        constant: Tensor,
    ) -> tuple[Tensor, ...]:
        described = embed(self.words, traits)
        state = described.index_select(0, record) + self.previous(described).index_select(0, previous)
        state = (
            state
            + self.constant(constant)
            + ((marks * self.is_seen) @ self.marks.weight).index_select(0, signature)
        )
        raw = self.head(state + self.feed_forward(state))
        use, delay, load = positive(raw).split(self.split, 1)
        # A doubtful edge may turn out so negative that no path through it counts.
        delay = torch.where(self.is_doubtful, delay - 8 * F.relu(-2.5 - raw.split(self.split, 1)[1]), delay)
        costs = (marks @ (self.guesses * torch.exp(_EAGERNESS * self.costs.weight))).index_select(
            0, signature
        )
        hidden = marks @ (self.starts_early * F.softplus(_EAGERNESS * self.head_start - 1))[:, None]
        latency = costs[:, :1] * torch.exp(-hidden).index_select(0, signature) + load * loads.index_select(
            0, record
        )
        return use + costs[:, 2:], delay * self.is_used + latency * self.after_load + costs[
            :, 1:2
        ] * self.is_redirect
