"""Forms of the normalizations."""

from typing import Any

import numpy as np

from ...ir.graph import Value
from ...ir.types import FLOAT32, INT64
from .layers import finished
from .writer import Wire, Writer, form


@form("LRNScale")
def lrn_scale(w: Writer, x: Value, *, size: int, alpha: float, bias: float, axis: int) -> Wire:
    squares = w.op("Pad", w.op("Mul", x, x), [(size - 1) // 2, size // 2], None, [axis])
    ends = [*range(1 - size, 0), np.iinfo(INT64).max]
    total = w.op("Sum", *(w.op("Slice", squares, [start], [end], [axis]) for start, end in enumerate(ends)))
    return w.op("Add", w.op("Mul", total, alpha / size), bias)


@form("LRN")
def lrn(w: Writer, x: Value, *, size: int, alpha: float, beta: float, bias: float, axis: int) -> Wire:
    if x.type.rank == 4 and x.type.dtype == FLOAT32 and size % 2 and min(alpha, beta) > 0:  # what runtimes take
        y = w.op("LRN", w.move_axis(x, 4, axis, 1), size=size, alpha=float(alpha), beta=float(beta), bias=float(bias))
        return w.move_axis(y, 4, 1, axis)
    return w.op("Mul", x, w.op("Pow", lrn_scale(w, x, size=size, alpha=alpha, bias=bias, axis=axis), -beta))


@form("InstanceNorm")
def instance_norm(
    w: Writer,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    epsilon: float,
    channels_last: bool,
    **_: Any,
) -> Wire:
    shift = bias or w.full(w.op("Shape", scale), 0, x.type.dtype)
    images = w.channels_first(x, x.type.rank, channels_last)
    y = w.op("InstanceNormalization", images, scale, shift, epsilon=float(epsilon))
    return finished(w, w.channels_back(y, x.type.rank, channels_last), residual)


@form("LayerNorm")
def layer_norm(
    w: Writer, x: Value, scale: Value | None = None, bias: Value | None = None, *, epsilon: float, centered: bool
) -> Wire:
    if centered:
        factors = scale or w.full(w.size(x, -1), 1, x.type.dtype)
        return w.op("LayerNormalization", x, factors, bias, epsilon=float(epsilon))
    wide = w.cast(x, np.promote_types(x.type.dtype, FLOAT32))
    power = w.op("ReduceMean", w.op("Mul", wide, wide), [x.type.rank - 1])
    y = w.cast(w.op("Div", wide, w.op("Sqrt", w.op("Add", power, epsilon))), x.type.dtype)
    y = w.op("Mul", y, scale) if scale else y
    return w.op("Add", y, bias) if bias else y
