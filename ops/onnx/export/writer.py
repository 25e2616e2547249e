"""Write a graph's nodes as ONNX nodes, by a table with one form for each op.

A form takes the writer, the node's inputs and its attributes, and returns what holds the node's outputs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper

from ...ir.graph import Graph, Node, Origin, Value
from ...ir.types import INT64, MAX_CONTENT, STRING, TensorType

BASE_OPSET = 18
"""The first with every scatter reduction. A form may raise it, as far as 21: no other form changes up to there."""

Wire = Value | str
"""A value of the graph, or the name of one that a form has made."""
OpInput = Wire | np.ndarray | np.generic | Sequence[int] | float | None
"""A list is an int64 vector. A bare number has the dtype of the operator's last tensor."""

Form = TypeVar("Form", bound=Callable[..., Wire | Sequence[Wire]])
FORMS: dict[str, Callable[..., Wire | Sequence[Wire]]] = {}
PREPARATIONS: list[Callable[[Graph], Graph]] = []
"""Rewrites for forms that stand for more than one node."""


class NoFormError(Exception):
    """ONNX cannot say this. The message completes the op's name, as in "with rotated boxes"."""


class NeedsSizesError(Exception):
    """A form depends on sizes of `value` that the graph leaves open."""

    def __init__(self, value: Value) -> None:
        self.value = value


def form(*ops: str) -> Callable[[Form], Form]:
    def register(function: Form) -> Form:
        FORMS.update(dict.fromkeys(ops, function))
        return function

    return register


def size_of(x: Value, axis: int) -> int:
    size = x.type.shape[axis]
    if size is None:
        raise NeedsSizesError(x)
    return size


def type_code(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Writer:
    node: Node
    """The one that is being written."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: dict[str, np.ndarray] = {}
        self.refused: dict[str, list[Origin | None]] = defaultdict(list)
        self.opset = BASE_OPSET
        self._names: dict[Value, str] = {}
        self._dtypes: dict[str, np.dtype] = {}
        self._counts: dict[str, int] = {}
        self._literals: dict[tuple, str] = {}

    def fresh(self, stem: str, dtype: np.dtype) -> str:
        """`stem`, with a number if that name is taken."""
        name = stem = stem or "value"
        while name in self._dtypes:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._dtypes[name] = dtype
        return name

    def write(self, graph: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> list[onnx.NodeProto]:
        """The nodes that compute the names `outputs` from the names `inputs`."""
        for prepare in PREPARATIONS:
            graph = prepare(graph)
        outer, self.nodes = self.nodes, []
        self._names.update(zip(graph.inputs, inputs, strict=True))
        # Backwards, so that of the values that share a blob's name, the last one keeps it.
        own = dict(zip(graph.outputs, outputs, strict=True))
        for node in reversed(graph.nodes):
            own.update({y: self.fresh(y.name, y.type.dtype) for y in node.outputs if y not in own})
        for node in graph.nodes:
            self._write_node(node, own)
        for y, name in zip(graph.outputs, outputs, strict=True):
            if self.name(y) != name:
                self.nodes.append(helper.make_node("Identity", [self.name(y)], [name], name))
        written, self.nodes = self.nodes, outer
        return written

    def _write_node(self, node: Node, own: dict[Value, str]) -> None:
        self.node, start = node, len(self.nodes)
        try:
            if node.op not in FORMS:
                raise NoFormError
            results = FORMS[node.op](self, *node.inputs, **node.attrs)
        except NoFormError as error:
            self.refused[f"{node.op} {error}".strip()].append(node.origin)
            results = [own[y] for y in node.outputs]
        names = [self.name(y) for y in ([results] if isinstance(results, Value | str) else results)]
        added = self.nodes[start:]
        made = {name for proto in added for name in proto.output}
        renamed = {name: own[y] for y, name in zip(node.outputs, names, strict=True) if name in made}
        for proto in added:
            proto.input[:] = [renamed.get(name, name) for name in proto.input]
            proto.output[:] = [renamed.get(name, name) for name in proto.output]
            proto.name = proto.output[0]
        self._names.update((y, renamed.get(name, name)) for y, name in zip(node.outputs, names, strict=True))

    def name(self, x: Wire) -> str:
        if isinstance(x, str):
            return x
        if x not in self._names:
            self._names[x] = self.constant(x.array, x.name)
        return self._names[x]

    def dtype(self, x: Wire) -> np.dtype:
        return self._dtypes[x] if isinstance(x, str) else x.type.dtype

    def constant(self, array: np.ndarray, stem: str = "") -> str:
        is_shared = not stem and array.size <= MAX_CONTENT and array.dtype != STRING
        key = (array.dtype, array.shape, array.tobytes()) if is_shared else (object(),)
        if key not in self._literals:
            self._literals[key] = self.fresh(stem or "constant", array.dtype)
            self.weights[self._literals[key]] = np.asarray(array)
        return self._literals[key]

    def needs_opset(self, version: int) -> None:
        self.opset = max(self.opset, version)

    def op(self, operator: str, *inputs: OpInput, **attrs: Any) -> str:
        """Add an ONNX operator with one output. Attributes that are None are left out."""
        return self.multiple(operator, 1, *inputs, **attrs)[0]

    def multiple(self, operator: str, count: int, *inputs: OpInput, **attrs: Any) -> list[str]:
        tensors = [x for x in inputs if isinstance(x, Value | str)]
        names = [self._operand(x, tensors) for x in inputs]
        while not names[-1]:
            names.pop()
        proto = helper.make_node(operator, names, [f"\0{index}" for index in range(count)], **attrs)
        types = {name: helper.make_tensor_type_proto(type_code(self._dtypes[name]), None) for name in names if name}
        try:
            found = onnx.shape_inference.infer_node_outputs(onnx.defs.get_schema(operator, self.opset), proto, types)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            dtypes = dict.fromkeys("string" if self.dtype(x) == STRING else self.dtype(x).name for x in tensors)
            raise NoFormError(f"of {' and '.join(dtypes)}, which ONNX's {operator} does not take") from None
        codes = [found[name].tensor_type.elem_type for name in proto.output]
        return self.append(proto, map(helper.tensor_dtype_to_np_dtype, codes))

    def append(self, proto: onnx.NodeProto, dtypes: Iterable[np.dtype]) -> list[str]:
        """Add a finished node, giving it outputs of these dtypes."""
        proto.output[:] = [self.fresh(f"{self.node.outputs[0].name}/{proto.op_type}", dtype) for dtype in dtypes]
        self.nodes.append(proto)
        return list(proto.output)

    def _operand(self, x: OpInput, tensors: Sequence[Wire]) -> str:
        if x is None:
            return ""
        if isinstance(x, Value | str):
            return self.name(x)
        if isinstance(x, np.ndarray | np.generic):
            return self.constant(np.asarray(x))
        with np.errstate(over="ignore"):
            return self.constant(np.array(x, INT64 if isinstance(x, Sequence) else self.dtype(tensors[-1])))

    def cast(self, x: Wire, dtype: DTypeLike) -> Wire:
        return x if self.dtype(x) == dtype else self.op("Cast", x, to=type_code(dtype))

    def widened(self, x: Wire) -> Wire:
        """Bool and short integers as a type for which runtimes have every kernel."""
        dtype = self.dtype(x)
        return self.cast(x, np.promote_types(dtype, np.int32)) if dtype.kind in "biu" and dtype.itemsize < 8 else x

    def vector(self, x: Value) -> Wire:
        """Sizes or positions as ONNX wants them: int64, with one axis."""
        if x.is_constant:
            return self.constant(x.array.astype(INT64).reshape(-1))
        return self.cast(x if x.type.rank == 1 else self.op("Reshape", x, [-1]), INT64)

    def scalar(self, x: Wire) -> Wire:
        return x if isinstance(x, Value) and x.type.rank == 0 else self.op("Reshape", x, [])

    def size(self, x: Wire, axis: int) -> str:
        """As a vector of one element."""
        return self.op("Shape", x, start=axis, end=axis + 1 or None)

    def reshape(self, x: Wire, *parts: OpInput) -> str:
        """To the sizes in these vectors, taken literally."""
        return self.op("Reshape", x, self.op("Concat", *parts, axis=0) if parts[1:] else parts[0], allowzero=1)

    def unsqueeze(self, x: Wire, axes: Iterable[int]) -> Wire:
        added = list(axes)
        if isinstance(x, Value) and x.is_constant and added:
            return self.constant(np.expand_dims(x.array, added), x.name)
        return self.op("Unsqueeze", x, added) if added else x

    def move_axis(self, x: Wire, rank: int, source: int, destination: int) -> Wire:
        perm = [axis for axis in range(rank) if axis != source % rank]
        perm.insert(destination % rank, source % rank)
        return x if perm == sorted(perm) else self.op("Transpose", x, perm=perm)

    def channels_first(self, x: Wire, rank: int, channels_last: bool) -> Wire:
        return self.move_axis(x, rank, -1, 1) if channels_last else x

    def channels_back(self, y: Wire, rank: int, channels_last: bool) -> Wire:
        return self.move_axis(y, rank, 1, -1) if channels_last else y

    def full(self, shape: OpInput, value: Any, dtype: DTypeLike) -> str:
        return self.op("Expand", np.array(value, dtype), shape)

    def count_to(self, count: Wire) -> str:
        return self.op("Range", 0, self.cast(self.scalar(count), INT64), 1)


def value_info(name: str, type_: TensorType, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
    note = "real = (stored - {1}) * {0}".format(*type_.quantization) if type_.quantization else ""
    return helper.make_tensor_value_info(name, type_code(type_.dtype), type_.shape if shape is None else shape, note)
