"""DeepPM (Shim, Chang, Kim and Kim, 2025), with its three changes to the Transformer encoder as switches."""

from typing import Literal

import torch
from msgspec import Struct
from torch import Tensor, nn

from cyclecast.papers.deeppm.attention import EncoderLayer, scope_of
from cyclecast.training.architectures.layers import Count, Sinusoids, Size


class Config(Struct, frozen=True):
    tokenizer: Literal["deeppm", "ithemal"] = "deeppm"
    weighted: bool = True  # attention is weighted by distance
    normalised: bool = False
    stacked: bool = True  # three types of layer; otherwise just as many, all over the whole block
    width: Size = 512
    heads: Count = 8
    hidden: Size = 2048
    block_layers: Count = 2
    intra_layers: Count = 2
    inter_layers: Count = 4

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")

    @property
    def encoding(self) -> str:
        return self.tokenizer


PRESETS = {
    "small": Config(width=64, heads=2, hidden=128, block_layers=1, intra_layers=1, inter_layers=2),
    "paper": Config(),
}


def build(config: Config, words: int) -> nn.ModuleDict:
    return nn.ModuleDict({"deeppm": DeepPM(config, words)})


class DeepPM(nn.Module):
    OUTPUTS = ("value",)

    def __init__(self, config: Config, words: int) -> None:
        super().__init__()
        self.config = config
        self.embedding, self.positions = nn.Embedding(words, config.width), Sinusoids(config.width)
        self.layers = nn.ModuleList(
            EncoderLayer(config.width, config.heads, config.hidden, config.normalised)
            for _ in range(config.block_layers + config.intra_layers + config.inter_layers)
        )
        self.head = nn.Linear(config.width, 1)

    def forward(
        self,
        tokens: Tensor,
        firsts: Tensor,
        block_grid: Tensor,
        block_items: Tensor,
        intra_grid: Tensor,
        intra_items: Tensor,
        inter_grid: Tensor,
        inter_items: Tensor,
    ) -> tuple[Tensor]:
        config = self.config
        block = scope_of(block_grid, block_items, config.weighted)
        if config.stacked:
            intra = scope_of(intra_grid, intra_items, config.weighted)
            scopes = [block] * config.block_layers + [intra] * (config.intra_layers - 1)
            scopes.append(intra.keeping_firsts())
        else:
            scopes = [block] * (len(self.layers) - 1) + [block.keeping(firsts)]

        # Without the stack, positions that restart in every instruction would hide the instructions' order.
        state = self.embedding(tokens) + self.positions((intra_items if config.stacked else block_items)[2])
        layers = iter(self.layers)
        for scope, layer in zip(scopes, layers, strict=False):
            state = layer(state, scope)  # (tokens, width), until the last leaves (instructions, width)
        if config.stacked:
            state = state + self.positions(inter_items[2])
            inter = scope_of(inter_grid, inter_items, config.weighted)
            for layer in layers:
                state = layer(state, inter)

        summed = state.new_zeros(inter_grid.shape[0], config.width).index_add_(0, inter_items[1], state)
        with torch.autocast(state.device.type, enabled=False):
            return (self.head(summed)[:, 0],)
