"""Pooling, and its inverse."""

import math
from collections.abc import Mapping
from typing import Any

from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import require
from ..table import Lazy, operator
from .common import index, like, size, vector, zeros
from .windows import Numbers, window_of


@operator("MaxPool")
def max_pool(
    b: Builder, x: Value, *, kernel_shape: Numbers, storage_order: int = 0, **window: Any
) -> tuple[Value, Lazy]:
    attrs = {"kernel": kernel_shape, "window": window_of(x, **window)}
    return b.add("MaxPool", x, **attrs), lambda: b.add("ArgMaxPool", x, column_major=bool(storage_order), **attrs)


def _has_disputed_divisor(attributes: Mapping[str, Any]) -> str | None:
    """Whether an overhang counts: PyTorch says no but has no dilations, and for these ONNX and its runtime differ."""
    is_dilated = any(dilation > 1 for dilation in attributes.get("dilations", ()))
    may_overhang = attributes.get("ceil_mode") and any(stride > 1 for stride in attributes.get("strides", ()))
    is_disputed = is_dilated and may_overhang and attributes["count_include_pad"]
    return "with dilations, strides, ceil_mode and count_include_pad all at once" if is_disputed else None


@operator("AveragePool", widens=True, refusal=_has_disputed_divisor)
def average_pool(b: Builder, x: Value, *, kernel_shape: Numbers, count_include_pad: int = 0, **window: Any) -> Value:
    divisor = "padded" if count_include_pad else "input"
    return b.add("AveragePool", x, kernel=kernel_shape, window=window_of(x, **window), divisor=divisor)


@operator("LpPool", widens=True)
def lp_pool(b: Builder, x: Value, *, kernel_shape: Numbers, p: int, **window: Any) -> Value:
    mean = b.add("AveragePool", _powers(b, x, p), kernel=kernel_shape, window=window_of(x, **window), divisor="window")
    return b.add("Pow", b.add("Mul", mean, like(x, math.prod(kernel_shape))), like(x, 1 / p))


@operator("GlobalAveragePool", "GlobalMaxPool", widens=True)
def global_pool(b: Builder, x: Value, *, operator: str) -> Value:
    return b.add("ReduceMax" if operator == "GlobalMaxPool" else "ReduceMean", x, axes=tuple(range(2, x.type.rank)))


@operator("GlobalLpPool", widens=True)
def global_lp_pool(b: Builder, x: Value, *, p: int) -> Value:
    return b.add("Pow", b.add("ReduceSum", _powers(b, x, p), axes=tuple(range(2, x.type.rank))), like(x, 1 / p))


def _powers(b: Builder, x: Value, p: int) -> Value:
    require(p >= 1, f"p must be at least 1, not {p}")
    return b.add("Pow", b.add("Abs", x), like(x, p))


@operator("MaxUnpool")
def max_unpool(
    b: Builder, x: Value, indices: Value, shape: Value | None = None, *, kernel_shape: Numbers, **attributes: Any
) -> Value:
    window, rank = window_of(x, **attributes), x.type.rank
    window.check(x.type, kernel_shape)
    sizes = [size(b, x, axis) for axis in range(rank)]
    for axis, (stride, kernel) in enumerate(zip(window.strides, kernel_shape, strict=True)):
        rest = kernel - stride - window.pads[axis] - window.pads[axis + rank - 2]
        sizes[axis + 2] = b.fold("Add", b.fold("Mul", sizes[axis + 2], index(stride)), index(rest))
    shape = shape or vector(b, *sizes)
    empty, places, updates = (b.add("MergeAxes", v, start=0, stop=rank) for v in (zeros(b, x, shape), indices, x))
    return b.add("Reshape", b.add("ScatterElements", empty, places, updates, axis=0), shape)
