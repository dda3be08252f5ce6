"""A trained network as the files of a model folder: half-precision weights, and graphs without weights."""

import io
import warnings
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from safetensors.torch import save
from torch import Tensor, nn

from cyclecast.networks.encoding import Batch
from cyclecast.networks.runtime import weight_marker
from cyclecast.training.architectures.registry import run_network, stage_inputs

_OPSET = 18


def export_weights(weights: Mapping[str, Tensor]) -> bytes:
    return save({name: tensor.detach().cpu().half().contiguous() for name, tensor in weights.items()})


def export_graphs(network: nn.ModuleDict, example: Batch) -> list[bytes]:
    """One ONNX graph for each stage, traced on `example` and valid for batches of any size."""
    network = network.cpu().eval()
    with torch.no_grad():
        values = run_network(network, example)
    return [_without_weights(_trace(stage, values), name, stage) for name, stage in network.items()]


def _index_add(graph: Any, target: Any, dimension: Any, index: Any, source: Any, alpha: Any = None) -> Any:
    """PyTorch's own translation is slow, and wrong where indices repeat. We only add along the rows."""
    rows = graph.op("Unsqueeze", index, graph.op("Constant", value_t=torch.tensor([1])))
    return graph.op("ScatterND", target, rows, source, reduction_s="add")


def _trace(stage: nn.Module, values: dict[str, Tensor]) -> onnx.ModelProto:
    torch.onnx.register_custom_op_symbolic("aten::index_add", _index_add, _OPSET)
    inputs, file = stage_inputs(stage), io.BytesIO()
    outputs: list[str] = list(stage.OUTPUTS)  # type: ignore[arg-type]
    axes = {name: {axis: f"{name}{axis}" for axis in range(values[name].ndim)} for name in inputs + outputs}
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes a fraction of a second, where torch.export takes ten.
        torch.onnx.export(
            stage,
            tuple(values[name] for name in inputs),
            file,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=_OPSET,
            do_constant_folding=False,  # folding would make copies of weights under other names
            keep_initializers_as_inputs=True,  # or weights that happen to be equal are merged
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _without_weights(model: onnx.ModelProto, prefix: str, stage: nn.Module) -> bytes:
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer}
    for value in [value for value in graph.input if value.name in stored]:
        graph.input.remove(value)
    full_names = {name: f"{prefix}.{name}" for name, _ in stage.named_parameters()}
    for node in graph.node:
        node.input[:] = [full_names.get(name, name) for name in node.input]
        node.name = node.doc_string = ""
    for tensor in graph.initializer:
        if tensor.name in full_names:
            tensor.name = full_names[tensor.name]
            onnx.external_data_helper.set_external_data(tensor, weight_marker(tensor.name))
            tensor.ClearField("raw_data")
    return model.SerializeToString()
