"""Running a network's exported graphs in ONNX Runtime."""

import os
from typing import Any

import numpy as np

from cyclecast.networks.encoding import Batch
from cyclecast.networks.recurrence import solve_recurrence

# ONNX Runtime's own builds report their use to Microsoft, unless this is set before they are loaded.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.disable_telemetry_events()  # for a program that had loaded it already


class Graph:
    """One exported graph. It holds no weights: they come from the one copy that fine-tuning also loads."""

    def __init__(self, graph: bytes, weights: dict[str, Any]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # whole batches run side by side instead, which scales better
        options.log_severity_level = 4  # failures arrive as exceptions
        options.enable_mem_pattern = False  # no two batches have the same shape
        # The session borrows these arrays, so they must live as long as it does.
        self._weights = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(array.astype(np.float32))
            for name, array in weights.items()
            if weight_marker(name).encode() in graph
        }
        options.add_external_initializers(list(self._weights), list(self._weights.values()))
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [value.name for value in self._session.get_inputs()]
        self._outputs = [value.name for value in self._session.get_outputs()]

    def __call__(self, batch: Batch) -> Batch:
        results = self._session.run(self._outputs, {name: batch[name] for name in self._inputs})
        return dict(zip(self._outputs, results, strict=True))


def weight_marker(name: str) -> str:
    """What a graph holds in place of a weight."""
    return f"[{name}]"


def run_graphs(graphs: list[Graph], batch: Batch) -> Batch:
    """The batch with every graph's outputs added. Where there are two, the recurrence runs between them."""
    first, *rest = graphs
    batch = batch | first(batch)
    for graph in rest:
        batch |= solve_recurrence(batch, batch["latency"], batch["pace"])
        batch |= graph(batch)
    return batch
