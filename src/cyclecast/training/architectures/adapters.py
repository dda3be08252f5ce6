"""Bottleneck adapters (Houlsby et al., 2019), attached to a finished network from outside.

A module offers places for them by naming, in `ADAPTED`, the children whose outputs go into a residual sum.
"""

from torch import Tensor, nn
from torch.nn import functional as F

from cyclecast.errors import CyclecastError
from cyclecast.training.architectures.layers import Linear

_SUFFIX = "_adapter"
_WIDEST = 64


class Adapter(nn.Module):
    """z + Up(GELU(Down(z))). Up starts at zero, so a fresh adapter changes nothing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        bottleneck = min(_WIDEST, max(1, width // 2))
        self.down, self.up = Linear(width, bottleneck), Linear(bottleneck, width)
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def forward(self, values: Tensor) -> Tensor:
        return values + self.up(F.gelu(self.down(values)))


def attach_adapters(network: nn.Module) -> None:
    """The base's parameters keep their names, so its weights file still loads."""
    places = [(module, name) for module in network.modules() for name in getattr(module, "ADAPTED", ())]
    if not places:
        raise CyclecastError("this architecture has no place for adapters; fine-tune it in full")
    for module, name in places:
        adapter = Adapter(module.width)  # type: ignore[arg-type]
        module.add_module(name + _SUFFIX, adapter)
        module.get_submodule(name).register_forward_hook(
            lambda _, __, output, adapter=adapter: adapter(output)
        )


def is_adapter(parameter_name: str) -> bool:
    return f"{_SUFFIX}." in parameter_name
