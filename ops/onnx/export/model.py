"""A whole graph as an ONNX model, and that model as files."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ....proto.base.drafts import drafted
from ....proto.base.errors import UnsupportedError
from ....proto.base.wording import listing
from ...ir.graph import Graph, Origin
from ...ir.types import STRING
from ...wording import describe_uses
from ..reading import DESCRIBING_FIELDS
from .writer import Writer, type_code, value_info

PRODUCER = "recaffe"
MAX_INLINE_BYTES = 2**31 - 2**24
"""Protobuf ends at 2 GiB. The margin is for the weights' names and shapes."""
PAGE = 4096
"""External weights begin on a page, so that a runtime can map them. Smaller ones stay in the model."""


class ExportedInput(NamedTuple):
    """An input of the exported model. Each open size has a name."""

    name: str
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class Exported:
    model: onnx.ModelProto
    """Without its weights."""
    weights: Mapping[str, np.ndarray]

    def save(self, path: Path) -> list[Path]:
        """Check the model and write it whole or not at all. Returns the model's file, then any file of weights."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        is_large = model.ByteSize() + sum(array.nbytes for array in self.weights.values()) > MAX_INLINE_BYTES
        # A file of weights is never replaced: until the last step, the old model must stay whole.
        names = (path.with_name(f"{path.name}{f'.{n}' if n else ''}.data") for n in itertools.count())
        files = [path, next(name for name in names if not os.path.lexists(name))] if is_large else [path]
        with drafted(path) as draft:
            if is_large:
                with draft.with_name(files[1].name).open("wb") as data:
                    model.graph.initializer.extend(_stored(name, x, data) for name, x in self.weights.items())
                    data.flush()
                    os.fsync(data)
            else:
                model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in self.weights.items())
            draft.write_bytes(model.SerializeToString())
            del model
            try:
                onnx.checker.check_model(draft)
            except onnx.checker.ValidationError as error:
                raise UnsupportedError(f"ONNX's checker refuses the model, so no file was written: {error}") from None
            if is_large:
                draft.with_name(files[1].name).replace(files[1])
        return files


def _stored(name: str, array: np.ndarray, data: BinaryIO) -> onnx.TensorProto:
    if array.nbytes < PAGE or array.dtype == STRING:
        return numpy_helper.from_array(array, name)
    data.write(bytes(-data.tell() % PAGE))
    tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=type_code(array.dtype))
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in ("location", Path(data.name).name), ("offset", data.tell()), ("length", array.nbytes):
        tensor.external_data.add(key=key, value=str(value))
    data.write(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
    return tensor


def export_graph(
    graph: Graph, inputs: Sequence[ExportedInput], outputs: Sequence[str], metadata: Mapping[str, str]
) -> Exported:
    """An output that is named like an input gets "_out" after its name. Raises NeedsSizesError."""
    writer = Writer()
    input_names = [writer.fresh(port.name, x.type.dtype) for port, x in zip(inputs, graph.inputs, strict=True)]
    output_names = [
        writer.fresh(f"{name}_out" if name in input_names else name, y.type.dtype)
        for name, y in zip(outputs, graph.outputs, strict=True)
    ]
    nodes = writer.write(graph, input_names, output_names)
    if writer.refused:
        lines = "".join(f"\n  {_describe(what, origins)}" for what, origins in writer.refused.items())
        raise UnsupportedError(
            f"the model has parts with no ONNX form, so no file was written:{lines}",
            "Choose other outputs to export only a part of the model that does without them.",
        )
    body = helper.make_graph(
        nodes,
        next((node.origin.net for node in graph.nodes if node.origin and node.origin.net), "model"),
        [value_info(port.name, x.type, port.shape) for port, x in zip(inputs, graph.inputs, strict=True)],
        [value_info(name, y.type) for name, y in zip(output_names, graph.outputs, strict=True)],
    )
    opsets = [helper.make_opsetid("", writer.opset)]
    version = helper.find_min_ir_version_for(opsets)
    model = helper.make_model(body, opset_imports=opsets, ir_version=version, producer_name=PRODUCER)
    model.doc_string, model.domain = metadata.get("doc_string", ""), metadata.get("domain", "")
    helper.set_model_props(model, {key: text for key, text in metadata.items() if key not in DESCRIBING_FIELDS})
    return Exported(model, writer.weights)


def _describe(what: str, origins: Sequence[Origin | None]) -> str:
    places = [origin for origin in dict.fromkeys(origins) if origin]
    if not places:
        return what
    return describe_uses(f"{listing(dict.fromkeys(place.operator for place in places))} (as {what})", places)
