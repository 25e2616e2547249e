"""Forms of the ops that work along axes."""

import numpy as np

from ...ir.graph import Value
from .writer import NoFormError, Wire, Writer, form


@form("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin")
def reduce(w: Writer, x: Value, *, axes: tuple[int, ...], keepdims: bool) -> Wire:
    if not axes:
        return x
    dtype, positive = x.type.dtype, [axis % x.type.rank for axis in axes]
    y = w.op(w.node.op, w.widened(x), positive, keepdims=int(keepdims))
    if w.node.op == "ReduceMean" and not all(x.type.shape[axis] for axis in axes):  # ONNX leaves an empty mean open
        y = w.op("Where", w.op("Equal", w.op("Size", x), 0), 0, y)
    return w.cast(y, dtype)


@form("ArgMax", "ArgMin")
def search(w: Writer, x: Value, *, axis: int, keepdims: bool) -> Wire:
    return w.op(w.node.op, x, axis=axis % x.type.rank, keepdims=int(keepdims))


@form("Accumulate")
def accumulate(w: Writer, x: Value, *, axis: int, reduction: str, exclusive: bool, reverse: bool) -> Wire:
    if reduction != "add":
        raise NoFormError("of products")
    return w.op("CumSum", x, np.int64(axis), exclusive=int(exclusive), reverse=int(reverse))


@form("TopK")
def top_k(w: Writer, x: Value, k: Value, *, axis: int) -> list[str]:
    wanted, size = w.node.outputs[0].type.shape[axis], x.type.shape[axis]
    if wanted is not None and size is not None and wanted <= size:
        return w.multiple("TopK", 2, x, [wanted], axis=axis)
    available = w.op("Min", w.vector(k), w.size(x, axis))
    values, indices = w.multiple("TopK", 2, x, available, axis=axis)
    pads = w.op("Concat", [0], w.op("Sub", w.vector(k), available), axis=0)
    return [w.op("Pad", values, pads, None, [axis]), w.op("Pad", indices, pads, np.int64(-1), [axis])]


@form("Softmax")
def softmax(w: Writer, x: Value, *, axis: int) -> Wire:
    return w.op("Softmax", x, axis=axis)


@form("DFT")
def dft(w: Writer, x: Value, length: Value, *, axis: int, inverse: bool, onesided: bool) -> Wire:
    if inverse and onesided:
        raise NoFormError("from half a spectrum")
    w.needs_opset(20)
    return w.op("DFT", x, length, np.int64(axis % x.type.rank), inverse=int(inverse), onesided=int(onesided))


@form("NonMaxSuppression")
def non_max_suppression(w: Writer, boxes: Value, scores: Value, limit: Value, *bounds: Value, centered: bool) -> Wire:
    inputs = [w.cast(x, np.float32) for x in (boxes, scores, *bounds)]
    return w.op("NonMaxSuppression", *inputs[:2], limit, *inputs[2:], center_point_box=int(centered))
