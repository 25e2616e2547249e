"""The arithmetic and the memory traffic that a sized node needs by its definition, whatever its kernel saves."""

import math

from .graph import Node
from .tracing import least

_TRANSFERS = ("Upload", "Download")
_CACHE_COPIES = ("ExtendCache", "ReadCache", "WriteCache")


def flops(node: Node) -> int:
    """A multiplication and an addition count as two. A formula of several operations per element counts as one.

    Attention counts all keys, since which of them are within reach is data.
    """
    if node.op in (*_TRANSFERS, *_CACHE_COPIES) or node.definition.moves_data or node.subgraphs:
        return 0
    results, shapes = node.outputs[0].type.size, [x.type.sizes for x in node.operands]
    match node.op:
        case "Fused":
            return sum(map(flops, node.parts))
        case "Conv" | "Dense" | "QuantizedConv" | "QuantizedDense":
            return 2 * results * math.prod(shapes[1][1:])
        case "ConvTranspose" | "QuantizedConvTranspose":
            return 2 * math.prod(shapes[0]) * math.prod(shapes[1][1:])
        case "MatMul" | "MatMulInteger":
            return 2 * results * shapes[0][-2 if node.attrs.get("transpose_a") else -1]
        case "BlockDense":
            return 2 * results * node.attrs["depth"]
        case "CachedAttention":
            return 4 * results * _positions_cached(node)
        case "Attention":
            return 4 * results * shapes[1][-2]
        case "Recurrence":
            return 2 * results * shapes[1][1]
        case "MaxPool" | "AveragePool":
            return results * math.prod(node.attrs["kernel"])
        case "QuantizedAveragePool":
            return results * math.prod(node.attrs["kernel"]) if node.attrs["kernel"] else math.prod(shapes[0])
        case "TreeEnsemble":
            return shapes[0][0] * steps_per_row(node)
        case "SquaredDistances":
            return 3 * results * shapes[0][1]
        case "CouplePairs":
            return 10 * results * node.attrs["classes"]
        case "CountNgrams":
            return math.prod(shapes[0]) * node.attrs["longest"] * (node.attrs["most_skips"] + 1)
        case "Elementwise":
            return results * len(node.attrs["program"])
        case "SegmentReduce":
            return _rows_read(node) * math.prod(node.outputs[0].type.sizes[1:])
        case "ReduceSum" | "ReduceMean" | "ReduceProd" | "ReduceMax" | "ReduceMin" | "ArgMax" | "ArgMin":
            return math.prod(shapes[0])
    return results


def traffic(node: Node) -> int:
    """Bytes, if each operand is read once and each result written once. Of a table, only the rows looked up count."""
    written = sum(y.type.nbytes for y in node.outputs)
    if node.op in _TRANSFERS:
        return 2 * written
    if node.definition.kind == "view" or node.subgraphs:
        return 0
    if node.op == "BlockGather":
        return written + written * node.attrs["bits"] // 32
    if node.definition.moves_data or node.op in ("ExtendCache", "ReadCache"):
        return 2 * written
    if node.op == "CachedAttention":
        return 2 * written + sum(4 * x.heads * x.features * _positions_cached(node) for x in node.attrs["shelves"])
    if node.op == "TreeEnsemble":
        x = node.operands[0].type
        return written + x.nbytes + least(sum(table.type.nbytes for table in node.operands[1:]), 8 * flops(node))
    if node.op == "SegmentReduce":
        table = node.operands[0].type
        return written + _rows_read(node) * math.prod(table.sizes[1:]) * table.dtype.itemsize
    return written + sum(x.type.nbytes for x in set(node.operands))


def steps_per_row(node: Node) -> int:
    """Of a TreeEnsemble, if its trees were balanced."""
    nodes, trees = node.operands[1].type.size, node.operands[3].type.size
    return trees * (nodes // max(trees, 1)).bit_length()


def _rows_read(node: Node) -> int:
    indices = node.input(2)
    return indices.type.size if indices else node.operands[0].type.sizes[0]


def _positions_cached(node: Node) -> int:
    (length,) = node.operands[-1].type.elements or ()
    return length + node.operands[1].type.sizes[-2]
