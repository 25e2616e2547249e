"""Give a graph's values their sizes, fold arithmetic on shapes, and settle the rewrites that need sizes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...ops.constants import Constant, ConstantCache
from ...ops.defs.attention import score_sizes
from ...ops.defs.epilogue import EPILOGUE_OPS, RESIDUAL, channel_axis
from ...ops.ir.elements import with_elements
from ...ops.ir.graph import Node, NodeError, Value, constant, empty, known_elements
from ...ops.ir.schema import OpError
from ...ops.ir.sizes import are_same
from ...ops.ir.tracing import is_traced, pinned, simplest, surely
from ...ops.ir.twins import Twins
from ...ops.ir.types import INDICES, INT64, TensorType

MAX_FOLDED_SIZE = 2**16
"""Larger results are computed on each run, as a cache of plans would otherwise fill memory with them."""


class Sizer:
    """Makes twins of nodes whose sizes are all numbers, be they plain or traced."""

    def __init__(self, outside: Callable[[Value], Value]) -> None:
        """`outside` gives the twin of a value that none of the nodes computes."""
        self.nodes: list[Node] = []
        self.values: dict[Value, Value] = {}
        """For each value so far, its sized twin or the constant that it became."""
        self._outside = outside
        self._converted: dict[Value, Value] = {}

    def twin(self, x: Value) -> Value:
        if x not in self.values and not x.is_constant:
            self.values[x] = self._outside(x)
        return self.values.get(x, x)

    def add(self, node: Node) -> bool:
        """False if its sizes depend on data."""
        if node.op == "AnyRank":  # from here on, types are the real ones
            self.values[node.output] = self.twin(node.operands[0])
            return True
        twin = _twin(node, [x and self.twin(x) for x in node.inputs])
        if twin is None:
            return False
        outputs = _folded(twin)
        if outputs is None:
            sizing = twin.definition.shape_inputs
            inputs = [x if x is None or at in sizing else self._readable(x) for at, x in enumerate(twin.inputs)]
            self.nodes += _settled(replace(twin, inputs=tuple(inputs)))
        self.values.update(zip(node.outputs, outputs or twin.outputs, strict=True))
        return True

    def storable(self, x: Value) -> Value:
        """As a result. A size program computes no floats."""
        return self._readable(x) if x.type.dtype.kind == "f" else x

    def _readable(self, x: Value) -> Value:
        """As a kernel's operand. Traced elements are words of its parameters, so they must be int64."""
        if not x.has_traced_elements or x.type.dtype == INT64:
            return x
        if any(isinstance(n, float) for n in x.type.elements or ()):
            return Twins(pinned).value(x)
        if x not in self._converted:
            self._converted[x] = y = Value(x.name, x.type.with_elements(None))
            self.nodes.append(
                Node("Cast", (known_elements(x.name, x.type.with_dtype(INT64)),), (y,), {"to": y.type.dtype})
            )
        return self._converted[x]


def with_sizes(nodes: Sequence[Node], inputs: Mapping[Value, Value]) -> dict[Value, Value]:
    """The twin of each value, up to the first node whose sizes depend on data. Raises for sizes that do not fit."""
    sizer = Sizer(lambda x: x)
    sizer.values.update(inputs)
    all(map(sizer.add, nodes))
    return sizer.values


def _twin(node: Node, inputs: list[Value | None]) -> Node | None:
    definition = node.definition
    if node.subgraphs:
        return None
    for index in definition.shape_inputs:
        if index < len(inputs) and (x := inputs[index]) and not x.is_constant:
            return None
    if (
        definition.kind == "view" and inputs[0] and inputs[0].is_constant
    ):  # its size is fixed, so its shape hardly varies
        inputs[1:] = [x and Twins(pinned).value(x) for x in inputs[1:]]
    input_types = [x and x.type for x in inputs]
    try:
        types = definition.infer(input_types, node.attrs)
        if not all(type_.is_sized for type_ in types):
            return None
        types = [_simplest(type_) for type_ in types]
        if definition.is_deterministic and any(x and x.has_traced_elements for x in inputs) and node.op != "Shape":
            types = with_elements(definition, input_types, node.attrs, types)
    except OpError as error:
        raise NodeError(error, node.origin, inputs) from None
    outputs = tuple(Value(y.name, type_) for y, type_ in zip(node.outputs, types, strict=True))
    return Node(node.op, tuple(inputs), outputs, node.attrs, node.origin)


def _simplest(type_: TensorType) -> TensorType:
    return type_.with_shape(map(simplest, type_.dims)) if any(map(is_traced, type_.dims)) else type_


def _folded(node: Node) -> list[Value] | None:
    """The node's outputs as constants, if it need not run."""
    is_traced_through = any(x.has_traced_elements for x in node.operands)
    is_plain = node.is_foldable and not is_traced_through
    types = [y.type for y in node.outputs]
    if node.op == "Shape" or (is_traced_through and all(y.elements and None not in y.elements for y in types)):
        return [known_elements(y.name, y.type) for y in node.outputs]
    if node.is_foldable and node.definition.kind == "view":  # under a key that finds what was packed from it before
        (view,), (y,) = node.folded(ConstantCache()), node.outputs
        sized = y.type.with_shape(map(pinned, y.type.dims))
        return [Value(y.name, sized.with_elements(view.type.elements), view.constant)]
    if is_plain and all(not any(map(is_traced, y.dims)) and y.size <= MAX_FOLDED_SIZE for y in types):
        pairs = zip(node.outputs, node.evaluate(), strict=True)
        return [Value(y.name, y.type.with_elements(TensorType.of(x).elements), Constant(x)) for y, x in pairs]
    if all(y.size == 0 for y in types) and not _has_indices_to_check(node):
        return [empty(y.name, y.type) for y in node.outputs]
    return None


def _shape_operand(sizes: Sequence[int]) -> Value:
    return known_elements("", TensorType(INT64, (len(sizes),), tuple(sizes)))


def _has_indices_to_check(node: Node) -> bool:
    """Constant integers beside data that is not empty only say how to cut all of that away."""
    if node.op == "Concat" or node.definition.kind == "elementwise":
        return False
    integers = [x for x in node.operands[1:] if x.type.dtype in INDICES and x.type.size]
    return any(not (x.is_constant and node.operands[0].type.size) for x in integers)


def _settled(node: Node) -> Iterator[Node]:
    """Nodes with the same outputs that make use of the sizes."""
    if node.op in EPILOGUE_OPS and node.input(RESIDUAL):
        yield from _without_broadcast_residual(node)
    elif node.op == "Attention":
        yield from _without_broadcast_attention(node)
    elif _keeps_order(node):
        shape = _shape_operand(node.output.type.sizes)
        yield Node("Reshape", (node.inputs[0], shape), node.outputs, {"zero_copies": False}, node.origin)
    elif node.op == "Concat":
        yield Node(node.op, tuple(x for x in node.operands if x.type.size), node.outputs, node.attrs, node.origin)
    else:
        yield node


def _keeps_order(node: Node) -> bool:
    """Whether a node that could move elements leaves all of them where they are."""
    if node.op in ("ScatterElements", "ScatterND"):
        return not node.operands[0].is_constant and node.operands[1].type.size == 0
    if node.op not in ("Transpose", "Expand", "Tile", "Slice", "Pad") or node.operands[0].is_constant:
        return False
    x, y = node.operands[0].type, node.output.type
    if node.op == "Transpose":
        moved = [axis for axis in node.attrs["perm"] if not surely(x.shape[axis] == 1)]
        return moved == sorted(moved)
    if node.op == "Pad":
        return all(surely(width == 0) for width in node.operands[1].type.elements or ())
    return surely(y.size == x.size) and all(step > 0 for step in node.attrs.get("steps", ()))


def _without_broadcast_residual(node: Node) -> Iterator[Node]:
    """Kernels add a residual of their result's own shape. Any other is added by a node of its own."""
    residual, activation = node.inputs[RESIDUAL], node.attrs["activation"]
    assert residual is not None
    layer = Node.create(
        node.op,
        [*node.inputs[:RESIDUAL], None, *node.inputs[RESIDUAL + 1 :]],
        {**node.attrs, "activation": None},
        node.origin,
    )
    if are_same(residual.type.dims, layer.output.type.dims):
        yield node
        return
    last = Node.create("Add", [layer.output, residual], {}, node.origin)
    yield layer
    if activation is not None:
        yield last
        y = layer.output.type
        trailing_axes = y.rank - 1 - channel_axis(y.rank, node.attrs.get("channels_last", True))
        slopes = [constant(activation.slope_array(y.dtype, trailing_axes))] if activation.op == "PRelu" else []
        last = Node.create(activation.op, [last.output, *slopes], dict(activation.attrs), node.origin)
    yield Node(last.op, last.inputs, node.outputs, last.attrs, node.origin)


def _without_broadcast_attention(node: Node) -> Iterator[Node]:
    """Kernels take a number of heads, and queries, keys and values that need no stretching."""
    q, k, v = node.operands[:3]
    mask, attrs = node.input(3), node.attrs
    batch, heads, queries, keys = score_sizes(
        q.type, k.type, v.type, mask and mask.type, attrs["heads"], attrs["kv_heads"]
    )
    heads = pinned(heads)
    kv_heads = attrs["kv_heads"] or heads
    inputs = []
    for x, count, length in (q, heads, queries), (k, kv_heads, keys), (v, kv_heads, keys):
        shape: Any = (batch, *[count] * (x.type.rank - 3), length, x.type.shape[-1])
        if not are_same(shape, x.type.dims):
            yield (expand := Node.create("Expand", [x, _shape_operand(shape)], {}, node.origin))
            x = expand.output
        inputs.append(x)
    yield Node(
        node.op, (*inputs, *node.inputs[3:]), node.outputs, attrs | {"heads": heads, "kv_heads": kv_heads}, node.origin
    )
