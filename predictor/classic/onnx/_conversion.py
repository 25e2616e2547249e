"""An ONNX model as Caffe2 nets, for scripts that save or edit those."""

import inspect

import numpy as np
import onnx

from ....proto import NetDef
from ....proto.base.errors import UnsupportedError
from ....proto.base.wording import listing
from ....proto.writing import fills
from ._operators import CONVERTERS
from ._writer import NoEquivalentError, Writer


def to_nets(model: onnx.ModelProto | onnx.GraphProto, opset: int) -> tuple[NetDef, NetDef]:
    if isinstance(model, onnx.GraphProto):
        model = onnx.helper.make_model(model, opset_imports=[onnx.helper.make_opsetid("", opset)])
    w, graph = Writer(model), model.graph
    if refused := dict.fromkeys(reason for node in graph.node if (reason := _convert(w, node))):
        raise UnsupportedError(
            f"recaffe cannot write these ONNX operators as Caffe2's: {listing(refused)}. "
            "backend.prepare(model) runs the model without converting it."
        )
    w.net.external_output.extend(info.name for info in graph.output)
    used = {*w.net.external_output, *(name for op in w.net.op for name in op.input)}
    weights = {name: array for name, array in w.constants.items() if name in used}
    inputs = [info.name for info in graph.input if info.name not in w.constants]
    w.net.external_input.extend([*inputs, *weights])
    # Scripts create the predict net before they feed it, so its inputs must exist.
    blobs = dict.fromkeys(inputs, np.zeros((1, 1), np.float32)) | weights
    init_net = NetDef(name=f"{graph.name}_init", op=[op for name, array in blobs.items() for op in fills(name, array)])
    return init_net, w.net


def _convert(w: Writer, node: onnx.NodeProto) -> str | None:
    """Add the node, or say what cannot be converted."""
    converter = CONVERTERS.get(node.op_type) if node.domain in ("", "ai.onnx") else None
    if converter is None:
        return node.op_type
    attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    try:
        call = inspect.signature(converter).bind(w, *node.input, **attributes)
    except TypeError as error:
        return f"{node.op_type} ({error})"
    w.outputs = list(node.output)
    try:
        converter(*call.args, **call.kwargs)
    except NoEquivalentError as form:
        return f"{node.op_type} {form}"
    return None
