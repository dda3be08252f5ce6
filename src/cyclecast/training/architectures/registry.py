"""The architectures that `--arch` names.

An architecture is a module with `Config` (a frozen msgspec Struct with an `encoding`), `PRESETS` (names
to configurations, the default first) and `build(config, words)`. That returns the network as a ModuleDict of
one stage, or of two with the recurrence between them. A stage's arguments are named after a batch's arrays
or an earlier stage's outputs, it returns the tuple that its `OUTPUTS` names, and the last one gives `value`.
"""

import inspect
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

import msgspec
import torch
from torch import Tensor, nn

from cyclecast.errors import CyclecastError
from cyclecast.networks.encoding import Batch
from cyclecast.networks.recurrence import solve_recurrence

ARCHITECTURES = ("bounds", "deeppm", "ithemal")  # for labels of a block on its own
TRACE_ARCHITECTURES = ("path", "orxestra", "catreen", "palmtree", "mlp", "ithemal")  # for labels in context
_MODULES = {
    "bounds": "training.architectures.bounds",
    "deeppm": "papers.deeppm.model",
    "ithemal": "papers.deeppm.ithemal",
    "path": "training.architectures.path",
    "orxestra": "papers.orxestra.model",
    "catreen": "papers.orxestra.catreen",
    "palmtree": "papers.orxestra.palmtree",
    "mlp": "papers.orxestra.mlp",
}


def architecture(name: str) -> ModuleType:
    if name not in _MODULES:
        raise CyclecastError(f"unknown architecture '{name}'; choose one of {', '.join(_MODULES)}")
    return import_module(f"cyclecast.{_MODULES[name]}")


def configure(name: str, preset: str | None, settings: Mapping[str, Any]) -> tuple[str, Any]:
    """A preset's name, and its configuration with these fields changed. Values may be text."""
    module = architecture(name)
    preset = preset or next(iter(module.PRESETS))
    if preset not in module.PRESETS:
        raise CyclecastError(f"{name} has no preset '{preset}'; choose one of {', '.join(module.PRESETS)}")
    fields = msgspec.structs.asdict(module.PRESETS[preset])
    if strange := sorted(settings.keys() - fields):
        raise CyclecastError(f"{name} has no setting '{strange[0]}'; it has {', '.join(fields)}")
    for key, value in settings.items():
        is_list = isinstance(fields[key], tuple) and isinstance(value, str)
        fields[key] = value.replace(",", " ").split() if is_list else value
    try:
        return preset, msgspec.convert(fields, module.Config, strict=False)
    except msgspec.ValidationError as error:
        raise CyclecastError(f"bad setting for {name}: {error}") from None


def stage_inputs(stage: nn.Module) -> list[str]:
    return list(inspect.signature(stage.forward).parameters)


def run_network(network: nn.ModuleDict, batch: Batch, halve: bool = False) -> dict[str, Tensor]:
    """The batch as tensors, with every stage's outputs added. `halve` runs the first stage in bfloat16."""
    device = next(network.parameters()).device
    values = {name: torch.as_tensor(array, device=device) for name, array in batch.items()}
    for position, stage in enumerate(network.values()):
        if position:
            solved = solve_recurrence(
                batch, *(values[name].numpy(force=True) for name in ("latency", "pace"))
            )
            values |= {name: torch.as_tensor(array, device=device) for name, array in solved.items()}
        with torch.autocast(device.type, torch.bfloat16, enabled=halve and not position):
            outputs = stage(*(values[name] for name in stage_inputs(stage)))
        values |= {name: output.float() for name, output in zip(stage.OUTPUTS, outputs, strict=True)}  # type: ignore[arg-type]
    return values
