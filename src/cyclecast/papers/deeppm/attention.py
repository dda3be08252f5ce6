"""DeepPM's encoder layer, over sequences that lie end to end."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from cyclecast.training.architectures.layers import Linear

UNSEEN = -1e9  # a logit that softmax turns into exactly zero


class Scope(NamedTuple):
    """Which items attend to which, and how strongly."""

    grid: Tensor  # (rows, keys): the item in each cell; padding repeats item 0
    weights: Tensor  # (rows, 1, queries, keys): the paper's R
    mask: Tensor  # the same shape: UNSEEN for padding and for other sequences
    cells: Tensor  # for each result, its place among the rows' queries
    kept: Tensor | None = None  # the items that results are wanted for, where that is not all of them

    def keeping(self, items: Tensor) -> "Scope":
        return self._replace(cells=self.cells[items], kept=items)

    def keeping_firsts(self) -> "Scope":
        """Only each row's first item asks, which spares nearly all the work."""
        cells = torch.arange(self.grid.shape[0], device=self.grid.device)
        return Scope(self.grid, self.weights[:, :, :1], self.mask[:, :, :1], cells, self.grid[:, 0])


def scope_of(grid: Tensor, items: Tensor, weighted: bool) -> Scope:
    """From one of a token batch's layouts."""
    cells, owner, length = items[0], items[1], items[3]
    filled = grid.clamp(min=0)
    sequence = torch.where(grid < 0, grid, owner[filled])[:, None]
    mask = (sequence[..., None] != sequence[..., None, :]).float() * UNSEEN
    if not weighted:
        return Scope(filled, mask.new_ones(1, 1, 1, 1), mask, cells)
    column = torch.arange(grid.shape[1], device=grid.device).float()
    weights = 1 - (column[:, None] - column).abs() / length[filled].float()[:, None, :, None]
    return Scope(filled, weights, mask, cells)


class Attention(nn.Module):
    """softmax((Q Kᵀ ∘ R) / √d) V. Keys are masked after R, which would otherwise bring them back."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.project, self.output = Linear(width, 3 * width), Linear(width, width)

    def forward(self, state: Tensor, scope: Scope) -> Tensor:
        rows, keys = scope.grid.shape
        projected = self.project(state).float().index_select(0, scope.grid.flatten())
        # These shapes never repeat, so bfloat16 would compile a kernel for each.
        with torch.autocast(state.device.type, enabled=False):
            parts = projected.view(rows, keys, 3, self.heads, self.head_width).unbind(2)
            query, key, value = (part.transpose(1, 2) for part in parts)  # (rows, heads, keys, head width)
            query = query[:, :, : scope.mask.shape[2]] * self.head_width**-0.5
            logits = torch.addcmul(scope.mask, query @ key.transpose(2, 3), scope.weights)
            heard = (logits.softmax(3) @ value).transpose(1, 2).reshape(-1, self.heads * self.head_width)
        return self.output(heard.index_select(0, scope.cells))


class EncoderLayer(nn.Module):
    ADAPTED = ("attention", "feed_forward")

    def __init__(self, width: int, heads: int, hidden: int, normalised: bool) -> None:
        super().__init__()
        self.width = width
        self.attention = Attention(width, heads)
        self.feed_forward = nn.Sequential(Linear(width, hidden), nn.GELU(), Linear(hidden, width))
        self.first_norm, self.second_norm = (
            nn.LayerNorm(width) if normalised else nn.Identity() for _ in range(2)
        )

    def forward(self, state: Tensor, scope: Scope) -> Tensor:
        kept = state if scope.kept is None else state.index_select(0, scope.kept)
        state = self.first_norm(kept + self.attention(state, scope))
        return self.second_norm(state + self.feed_forward(state))
