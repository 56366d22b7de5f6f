"""Networks as ONNX graphs."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from pipeline.bundle import Bundle
from pipeline.inference.runtime import HASH_KEY
from pipeline.networks.eager import EightBit
from pipeline.networks.weights import trained_network
from pipeline.storage import write_bytes


def compile_bundle(bundle: Bundle, path: Path) -> None:
    """Write the graph that `covseg segment` runs, marked with the weights that it came from."""
    example = torch.zeros(1, bundle.settings.size, bundle.settings.size, dtype=torch.uint8)
    model = to_onnx(EightBit(trained_network(bundle)), example, ("slices", "probabilities"), any_batch=False)
    helper.set_model_props(model, {HASH_KEY: bundle.network_hash})
    write_bytes(path, model.SerializeToString())


def to_onnx(module: nn.Module, example: torch.Tensor, names: tuple[str, str], *, any_batch: bool) -> onnx.ModelProto:
    """Nothing is folded, so the weights stay exactly those of the bundle; the runtime folds when it loads."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter is ten times faster, and warns at length
        torch.onnx.export(
            module.eval(),
            (example,),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            do_constant_folding=False,
            input_names=names[:1],
            output_names=names[1:],
            dynamic_axes={name: {0: "batch"} for name in names} if any_batch else None,
        )
    model = onnx.load_model_from_string(buffer.getvalue())
    _store_as_float16(model.graph)
    return model


def _store_as_float16(graph: onnx.GraphProto) -> None:
    """Halve each weight that loses nothing by it. Arithmetic stays in float32."""
    for weight in graph.initializer:
        values = numpy_helper.to_array(weight)
        with np.errstate(over="ignore"):
            halved = values.astype(np.float16)
        if values.dtype == np.float32 and np.array_equal(halved, values):
            name = weight.name
            weight.CopyFrom(numpy_helper.from_array(halved, f"{name}.float16"))
            graph.node.insert(0, helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT))
