"""Predict the cycles and energy of compiled code without running it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cyclecast.errors import CyclecastError

if TYPE_CHECKING:
    from cyclecast.prediction.api import predict, predict_blocks, predict_text
    from cyclecast.prediction.result import BlockCost, FunctionCost, LoopCost, Prediction

__all__ = [
    "BlockCost",
    "CyclecastError",
    "FunctionCost",
    "LoopCost",
    "Prediction",
    "predict",
    "predict_blocks",
    "predict_text",
]


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that commands which do not need it start faster."""
    if name not in __all__:
        raise AttributeError(f"module 'cyclecast' has no attribute '{name}'")
    return getattr(import_module(f"cyclecast.prediction.{'api' if name.islower() else 'result'}"), name)
