"""Ithemal (Mendis, Renda, Amarasinghe and Carbin, 2019): an LSTM over tokens, then one over instructions."""

from typing import Annotated, Literal

import torch
from msgspec import Meta, Struct
from torch import Tensor, nn

from cyclecast.training.architectures.layers import Head, Widths


class Config(Struct, frozen=True):
    tokenizer: Literal["ithemal", "deeppm"] = "ithemal"
    width: Annotated[int, Meta(ge=2, le=4096)] = 256
    spread: Annotated[float, Meta(gt=0, le=10)] | None = None  # embeddings start within ±this, or ±0.5/width
    head: Widths = ()
    logarithmic: bool = False

    @property
    def encoding(self) -> str:
        return self.tokenizer


PRESETS = {
    "small": Config(width=64, spread=1.0),
    "paper": Config(),
    "extended": Config(width=1280),
    "orxestra-small": Config(width=48, spread=1.0, head=(64,), logarithmic=True),
    "orxestra-paper": Config(width=512, spread=1.0, head=(128,)),
}


def build(config: Config, words: int) -> nn.ModuleDict:
    return nn.ModuleDict({"ithemal": Ithemal(config, words)})


class Reader(nn.Module):
    """Each sequence's state after its last real item. Padding comes later, so it has no say."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width)

    def forward(self, state: Tensor, grid: Tensor) -> Tensor:
        rows, steps = grid.shape
        padded = state.index_select(0, grid.clamp(min=0).t().flatten()).view(steps, rows, state.shape[1])
        last = ((grid >= 0).long().sum(1) - 1) * rows + torch.arange(rows, device=grid.device)
        return self.lstm(padded)[0].flatten(0, 1).index_select(0, last)


class Ithemal(nn.Module):
    OUTPUTS = ("value",)
    ADAPTED = ("embedding", "instruction", "block")

    def __init__(self, config: Config, words: int) -> None:
        super().__init__()
        self.width = width = config.width
        self.embedding = nn.Embedding(words, width)
        spread = config.spread or 0.5 / width
        nn.init.uniform_(self.embedding.weight, -spread, spread)
        self.instruction, self.block = Reader(width), Reader(width)
        is_plain = not (config.head or config.logarithmic)
        self.head = nn.Linear(width, 1) if is_plain else Head(width, config.head, config.logarithmic)

    def forward(self, tokens: Tensor, intra_grid: Tensor, inter_grid: Tensor) -> tuple[Tensor]:
        instructions = self.instruction(self.embedding(tokens), intra_grid)
        return (self.head(self.block(instructions, inter_grid)).flatten(),)
