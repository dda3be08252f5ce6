"""The ORXESTRA paper's simplest baseline: a perceptron over a block's instruction mix and length."""

from typing import ClassVar

import torch
from msgspec import Struct
from torch import Tensor, nn
from torch.nn import functional as F

from cyclecast.training.architectures.layers import Head, Size, Widths


class Config(Struct, frozen=True):
    encoding: ClassVar[str] = "mix"

    width: Size = 512  # of the first layer
    head: Widths = (256, 128)
    logarithmic: bool = False


PRESETS = {"small": Config(width=128, head=(64, 32), logarithmic=True), "paper": Config()}


def build(config: Config, words: int) -> nn.ModuleDict:
    return nn.ModuleDict({"mlp": Perceptron(config, words)})


class Perceptron(nn.Module):
    OUTPUTS = ("value",)
    ADAPTED = ("shares",)

    def __init__(self, config: Config, words: int) -> None:
        super().__init__()
        self.width = config.width
        # The mean of a block's rows is a linear layer on its shares, and a table can grow in fine-tuning.
        self.shares, self.length = nn.Embedding(words, config.width), nn.Linear(1, config.width)
        nn.init.normal_(self.shares.weight, std=0.1)
        self.head = Head(config.width, config.head, config.logarithmic)

    def forward(self, kinds: Tensor, owner: Tensor, lengths: Tensor) -> tuple[Tensor]:
        by_length = self.length(lengths.log())
        by_kind = torch.zeros_like(by_length).index_add_(0, owner, self.shares(kinds)) / lengths
        return (self.head(F.relu(by_kind + by_length)),)
