"""Give a graph's values their sizes, fold arithmetic on shapes, and settle the rewrites that need sizes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...ops.constants import Constant, ConstantCache
from ...ops.defs.attention import score_sizes
from ...ops.defs.epilogue import EPILOGUE_OPS, RESIDUAL, channel_axis
from ...ops.ir.graph import Graph, Node, NodeError, Value, constant
from ...ops.ir.schema import OpError
from ...ops.ir.types import INDICES, INT64, TensorType

MAX_FOLDED_SIZE = 2**16
"""Larger results are computed on each run, as a cache of plans would otherwise fill memory with them."""


class Sized(NamedTuple):
    nodes: list[Node]
    values: dict[Value, Value]
    """For each value of the graph so far, its sized twin or the constant that it became."""
    stop: int
    """The first node that is left out, because its sizes depend on data; else the number of nodes."""


def with_sizes(nodes: Sequence[Node], start: int, inputs: Mapping[Value, Value]) -> Sized:
    """Sized twins of the nodes from `start` on, given those of the values that they read."""
    values = dict(inputs)
    sized: list[Node] = []
    for position in range(start, len(nodes)):
        node = nodes[position]
        twin = _twin(node, [x and values.get(x, x) for x in node.inputs])
        if twin is None:
            return Sized(sized, values, position)
        outputs = _folded(twin)
        if outputs is None:
            sized += _settled(twin)
        values.update(zip(node.outputs, outputs or twin.outputs, strict=True))
    return Sized(sized, values, len(nodes))


def shape_sources(graph: Graph) -> set[Value]:
    """The vectors and scalars from whose elements some node's shape is computed."""
    sources: set[Value] = set()
    for node in reversed(graph.nodes):
        sources.update(x for index in node.definition.shape_inputs if (x := node.input(index)))
        is_arithmetic = node.op != "Shape" and all(x.type.rank <= 1 for x in node.operands)
        if is_arithmetic and node.definition.is_deterministic and not sources.isdisjoint(node.outputs):
            sources.update(node.operands)
    return sources


def _twin(node: Node, inputs: list[Value | None]) -> Node | None:
    definition = node.definition
    if node.subgraphs:
        return None
    for index in definition.shape_inputs:
        if index < len(inputs) and (x := inputs[index]) and not x.is_constant:
            return None
    try:
        types = definition.infer([x and x.type for x in inputs], node.attrs)
    except OpError as error:
        raise NodeError(error, node.origin, inputs) from None
    if not all(type_.is_sized for type_ in types):
        return None
    outputs = tuple(Value(y.name, type_) for y, type_ in zip(node.outputs, types, strict=True))
    return Node(node.op, tuple(inputs), outputs, node.attrs, node.origin)


def _folded(node: Node) -> list[Value] | None:
    """The node's outputs as constants, if it need not run."""
    largest = max(y.type.size for y in node.outputs)
    if node.op == "Shape":
        arrays = [np.array(node.operands[0].type.shape, INT64)]
    elif node.is_foldable and node.definition.kind == "view":  # under a key that finds what was packed from it before
        (view,), (y,) = node.folded(ConstantCache()), node.outputs
        return [Value(y.name, y.type.with_elements(view.type.elements), view.constant)]
    elif node.is_foldable and largest <= MAX_FOLDED_SIZE:
        arrays = node.evaluate()
    elif largest == 0 and not _has_indices_to_check(node):
        arrays = [np.empty(y.type.sizes, y.type.dtype) for y in node.outputs]
    else:
        return None
    return [
        Value(y.name, y.type.with_elements(TensorType.of(array).elements), Constant(array))
        for y, array in zip(node.outputs, arrays, strict=True)
    ]


def _has_indices_to_check(node: Node) -> bool:
    """Constant integers beside data that is not empty only say how to cut all of that away."""
    integers = [x for x in node.operands[1:] if x.type.dtype in INDICES and x.type.size]
    return node.op != "Concat" and any(not (x.is_constant and node.operands[0].type.size) for x in integers)


def _settled(node: Node) -> Iterator[Node]:
    """Nodes with the same outputs that make use of the sizes."""
    if node.op in EPILOGUE_OPS and node.input(RESIDUAL):
        yield from _without_broadcast_residual(node)
    elif node.op == "Attention":
        yield from _without_broadcast_attention(node)
    elif _keeps_order(node):
        shape = constant(np.array(node.output.type.sizes, INT64))
        yield Node("Reshape", (node.inputs[0], shape), node.outputs, {"zero_copies": False}, node.origin)
    elif node.op == "Concat":
        yield Node(node.op, tuple(x for x in node.operands if x.type.size), node.outputs, node.attrs, node.origin)
    else:
        yield node


def _keeps_order(node: Node) -> bool:
    """Whether a node that could move elements leaves all of them where they are."""
    match node.op:
        case "Transpose":
            moved = [axis for axis in node.attrs["perm"] if node.operands[0].type.shape[axis] != 1]
            return moved == sorted(moved)
        case "Expand" | "Tile":
            return node.output.type.size == node.operands[0].type.size
        case "Slice":
            return node.output.type.size == node.operands[0].type.size and all(s > 0 for s in node.attrs["steps"])
        case "Pad":
            return not node.operands[1].array.any()
    return False


def _without_broadcast_residual(node: Node) -> Iterator[Node]:
    """Kernels add a residual of their result's own shape. Any other is added by a node of its own."""
    residual, activation = node.inputs[RESIDUAL], node.attrs["activation"]
    assert residual is not None
    layer = Node.create(node.op, node.inputs[:RESIDUAL], {**node.attrs, "activation": None}, node.origin)
    if residual.type.shape == layer.output.type.shape:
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
    kv_heads = attrs["kv_heads"] or heads
    inputs = []
    for x, count, length in (q, heads, queries), (k, kv_heads, keys), (v, kv_heads, keys):
        shape = (batch, *[count] * (x.type.rank - 3), length, x.type.shape[-1])
        if shape != x.type.shape:
            yield (expand := Node.create("Expand", [x, constant(np.array(shape, INT64))], {}, node.origin))
            x = expand.output
        inputs.append(x)
    yield Node(
        node.op, (*inputs, *node.inputs[3:]), node.outputs, attrs | {"heads": heads, "kv_heads": kv_heads}, node.origin
    )
