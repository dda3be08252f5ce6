"""CATREEN (Amalou, Fromont and Puaut, 2022): LSTMs over tokens, instructions, and then blocks."""

from typing import ClassVar

from msgspec import Struct
from torch import Tensor, nn

from cyclecast.papers.deeppm.ithemal import Reader
from cyclecast.training.architectures.layers import Context, Head, Size, Widths


class Config(Struct, frozen=True):
    encoding: ClassVar[str] = "nested"

    context: Context = 6
    width: Size = 512
    head: Widths = (256, 256)
    logarithmic: bool = False


PRESETS = {"small": Config(width=48, head=(64, 64), logarithmic=True), "paper": Config()}


def build(config: Config, words: int) -> nn.ModuleDict:
    return nn.ModuleDict({"catreen": Catreen(config, words)})


class Catreen(nn.Module):
    OUTPUTS = ("value",)
    ADAPTED = ("embedding", "instruction", "block", "window")

    def __init__(self, config: Config, words: int) -> None:
        super().__init__()
        self.width = width = config.width
        self.embedding = nn.Embedding(words, width)
        self.instruction, self.block, self.window = Reader(width), Reader(width), Reader(width)
        self.head = Head(width, config.head, config.logarithmic)

    def forward(
        self, tokens: Tensor, instruction_grid: Tensor, block_grid: Tensor, window_grid: Tensor
    ) -> tuple[Tensor]:
        instructions = self.instruction(self.embedding(tokens), instruction_grid)
        return (self.head(self.window(self.block(instructions, block_grid), window_grid)),)
