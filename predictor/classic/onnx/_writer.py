"""The predict net that an ONNX graph is being turned into."""

from collections.abc import Sequence
from typing import Any

import onnx

from ....ops.onnx.tensors import decode
from ....proto import NetDef
from ....proto.writing import make_operator


class NoEquivalentError(Exception):
    """Its text completes the operator's name."""


def require(condition: object, form: str) -> None:
    if not condition:
        raise NoEquivalentError(form)


class Writer:
    def __init__(self, model: onnx.ModelProto) -> None:
        graph = onnx.shape_inference.infer_shapes(model).graph
        self.opset = max((x.version for x in model.opset_import if x.domain in ("", "ai.onnx")), default=1)
        self.net = NetDef(name=f"{graph.name}_predict")
        self.constants = {tensor.name: decode(tensor, None) for tensor in graph.initializer}
        types = {info.name: info.type.tensor_type for info in (*graph.input, *graph.value_info, *graph.output)}
        self.ranks = {name: len(kind.shape.dim) for name, kind in types.items() if kind.HasField("shape")}
        self.ranks |= {name: array.ndim for name, array in self.constants.items()}
        self.outputs: Sequence[str] = ()
        """Those of the node that is being converted."""

    def add(self, kind: str, *inputs: str, side_output: bool = False, **arguments: Any) -> None:
        """The operator that writes the node's output."""
        require(not any(self.outputs[1:]), "with several outputs")
        outputs = [self.outputs[0], *[f"{self.outputs[0]}/side"] * side_output]
        self.net.op.append(make_operator(kind, [name for name in inputs if name], outputs, **arguments))

    def inner(self, kind: str, *inputs: str, **arguments: Any) -> str:
        """An operator on the way there."""
        name = f"{self.outputs[0]}/{len(self.net.op)}"
        self.net.op.append(make_operator(kind, inputs, [name], **arguments))
        return name

    def known(self, name: str, attribute: Any = None) -> Any:
        """What later opsets take as an input, and earlier ones as an attribute."""
        require(not name or name in self.constants, f"whose input '{name}' is computed")
        return self.constants[name].tolist() if name else attribute

    def rank(self, name: str) -> int:
        require(name in self.ranks, f"on '{name}', whose rank is unknown")
        return self.ranks[name]
