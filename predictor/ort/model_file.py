"""What needs the model's message itself. Most sessions never import this, and so never import onnx."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnx.external_data_helper import ExternalDataInfo, set_external_data

from ...ops.model import Declared
from ...ops.onnx.declared import declared_type
from ...ops.onnx.functions import all_nodes
from ...ops.onnx.tensors import decode, dtype_of
from ...proto.base.errors import InputError, ModelError
from ...proto.base.wording import FETCH_AGAIN
from ...proto.wire import PARSE_ERRORS
from .errors import refusal

_RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_MOST_BYTES = 2**31 - 2**24
"""What a message may hold."""
_LONGEST_SHAPE_CONSTANT = 64


def parsed(source: str | bytes) -> ModelProto:
    """Without external data."""
    try:
        return ModelProto.FromString(source if isinstance(source, bytes) else Path(source).read_bytes())
    except (*PARSE_ERRORS, OSError) as error:
        raise ModelError(f"it cannot be read as an ONNX model ({error})", FETCH_AGAIN) from None


def inferred_outputs(model: ModelProto) -> dict[str, Declared]:
    """Their declarations, with what the standard's shape inference adds. Spoils `model`."""
    graph = model.graph
    declared = {y.name: declared_type(y.type) for y in graph.output}
    named = {
        size
        for info in (*graph.input, *graph.value_info, *graph.output)
        for size in declared_type(info.type).shape or ()
    }
    for tensor in graph.initializer:
        if np.prod(tensor.dims) > _LONGEST_SHAPE_CONSTANT:
            tensor.ClearField("raw_data")
    try:
        outputs = onnx.shape_inference.infer_shapes(model).graph.output
    except Exception:  # native code, whose exceptions share no base
        return declared
    for y in outputs:
        for size in y.type.tensor_type.shape.dim:
            if size.dim_param and size.dim_param not in named:  # one that the inference made up
                size.Clear()
    return {y.name: declared_type(y.type) for y in outputs}


def seed_random_operators(model: ModelProto, seed: int) -> bool:
    """Whether there were any without a seed."""
    nodes = all_nodes([*model.graph.node, *(node for function in model.functions for node in function.node)])
    unseeded = [node for node in nodes if node.op_type in _RANDOM and all(a.name != "seed" for a in node.attribute)]
    draws = np.random.default_rng(seed % 2**64)
    for node in unseeded:
        node.attribute.append(helper.make_attribute("seed", float(draws.integers(2**24))))
    return bool(unseeded)


def replace_weights(model: ModelProto, weights: Mapping[str, np.ndarray]) -> None:
    for tensor in model.graph.initializer:
        if (array := weights.get(tensor.name)) is not None:
            dtype, shape = dtype_of(tensor.data_type), list(tensor.dims)
            if (array.dtype, list(array.shape)) != (dtype, shape):
                raise InputError(f"the weight '{tensor.name}' is {dtype}{shape}, not {array.dtype}{list(array.shape)}.")
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def external_tensors(model: ModelProto) -> list[TensorProto]:
    attributes = [attribute for node in all_nodes(model.graph.node) for attribute in node.attribute]
    graphs = [model.graph, *(attribute.g for attribute in attributes)]
    tensors = [*(x for graph in graphs for x in graph.initializer), *(attribute.t for attribute in attributes)]
    return [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def embed_data(model: ModelProto, beside: Path | None, in_memory: Mapping[str, memoryview]) -> None:
    """Bring external data into the message, from the files `in_memory` or else from those `beside` a model's file."""
    for tensor in external_tensors(model):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if (file := in_memory.get(os.path.normpath(entries.get("location", "")))) is None:
            tensor.CopyFrom(numpy_helper.from_array(decode(tensor, beside), tensor.name))
        else:
            whole = int(np.prod(tensor.dims)) * dtype_of(tensor.data_type).itemsize
            tensor.raw_data = bytes(file[int(entries.get("offset", 0)) :][: int(entries.get("length", whole))])
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")


def serialized(model: ModelProto) -> bytes:
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) > _MOST_BYTES:
        raise refusal(
            "options that change a model of over 2 GB", "Save the model with those changes, and pass its path."
        )
    return model.SerializeToString()


def save(source: str | bytes, path: Path) -> None:
    """A model with external data gets one file of that beside it."""
    if isinstance(source, str) and path.exists() and path.samefile(source):
        return
    model = parsed(source)
    tensors, data = external_tensors(model), path.with_name(f"{path.name}.data")
    if tensors and isinstance(source, str):
        # A model that was renamed keeps its data under the old name, which may be the one that is written now.
        own = {Path(source).parent.joinpath(ExternalDataInfo(tensor).location).resolve() for tensor in tensors}
        while data.resolve() in own:
            data = data.with_name(f"{data.name}_")
        embed_data(model, Path(source), {})
        data.unlink(missing_ok=True)  # onnx would append to it
        for tensor in tensors:
            set_external_data(tensor, data.name)
    onnx.save_model(model, path, "protobuf")
