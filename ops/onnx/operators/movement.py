"""Shapes, and operators that rearrange elements in a way that shapes fix."""

import functools
from typing import Any, Literal

import numpy as np

from ....proto.base.errors import ModelError
from ...defs.movement import PadMode
from ...ir.builder import Builder
from ...ir.fragments import END, require_rank
from ...ir.graph import Value
from ...ir.schema import checked_axes, require
from ...ir.types import INT64
from ..dynamic.branching import either, for_each_case, for_each_length
from ..dynamic.varying import Tensor
from ..table import operator
from .common import cast, cut, index, known_integers, known_number, reshape, size, vector, zero


@operator("Identity", "MemcpyFromHost", "MemcpyToHost", takes_containers=True)
def identity(b: Builder, x: Any) -> Any:
    return x


@operator("Shape")
def shape_of(b: Builder, x: Value, *, start: int = 0, end: int = END) -> Value:
    shape = b.add("Shape", x)
    return shape if (start, end) == (0, END) else cut(b, shape, 0, start, end)


@operator("Size")
def element_count(b: Builder, x: Value) -> Value:
    return b.add("ReduceProd", b.add("Shape", x), axes=(0,), keepdims=False)


@operator("Reshape")
def reshape_(b: Builder, x: Value, shape: Value | None = None, *, allowzero: int = 0) -> Tensor:
    if shape is None:  # the first opset's attribute is optional, though its absence has no meaning
        raise ModelError("the attribute shape is missing")
    return for_each_length(b, shape, lambda sizes: b.add("Reshape", x, sizes, zero_copies=not allowzero))


@operator("Flatten")
def flatten(b: Builder, x: Value, *, axis: int) -> Value:
    rank = x.type.rank
    require(-rank <= axis <= rank, f"axis {axis} is out of range for {{0}}", x.type)
    axis += rank if axis < 0 else 0
    return b.add("MergeAxes", b.add("MergeAxes", x, start=axis, stop=rank), start=0, stop=axis)


@operator("Squeeze")
def squeeze(b: Builder, x: Value, axes: Value | None = None) -> Tensor:
    if chosen := known_integers(b, axes) if axes else ():
        return b.add("Squeeze", x, axes=tuple(dict.fromkeys(chosen)))
    kept = b.add("Squeeze", x, axes=tuple(axis for axis, length in enumerate(x.type.shape) if length == 1))
    y: Tensor = kept
    for axis in reversed([axis for axis, length in enumerate(kept.type.shape) if length is None]):
        y = for_each_case(b, y, functools.partial(_without_if_single, b, axis))
    return y


def _without_if_single(b: Builder, axis: int, x: Value) -> Tensor:
    return either(b, b.add("Equal", size(b, x, axis), index(1)), lambda: b.add("Squeeze", x, axes=(axis,)), lambda: x)


@operator("Unsqueeze")
def unsqueeze(b: Builder, x: Value, axes: Value) -> Value:
    return b.add("Unsqueeze", x, axes=known_integers(b, axes))


@operator("Transpose")
def transpose(b: Builder, x: Value, *, perm: tuple[int, ...] | None = None) -> Value:
    return b.add("Transpose", x, perm=tuple(reversed(range(x.type.rank))) if perm is None else perm)


@operator("Concat")
def concat(b: Builder, *inputs: Value, axis: int) -> Value:
    return b.add("Concat", *inputs, axis=axis)


@operator("Split")
def split_(
    b: Builder, x: Value, split: Value | None = None, *, axis: int, output_count: int, num_outputs: int | None = None
) -> tuple[Value, ...]:
    if split is None and num_outputs is not None:  # the last part may be shorter
        require(num_outputs == output_count, f"num_outputs is {num_outputs}, but it has {output_count} outputs")
        whole = size(b, x, axis)
        part = b.fold("Div", b.fold("Add", whole, index(output_count - 1)), index(output_count))
        last = b.fold("Sub", whole, b.fold("Mul", part, index(output_count - 1)))
        split = vector(b, *[part] * (output_count - 1), last)
    return b.node("Split", x, *([split] if split else []), axis=axis, count=output_count).outputs


@operator("Expand")
def expand(b: Builder, x: Value, sizes: Value) -> Tensor:
    return for_each_length(b, sizes, functools.partial(b.add, "Expand", x))


@operator("Tile")
def tile(b: Builder, x: Value, sizes: Value) -> Value:
    return b.add("Tile", x, sizes)


@operator("Pad")
def pad(
    b: Builder, x: Value, pads: Value, value: Value | None = None, axes: Value | None = None, *, mode: PadMode
) -> Value:
    if axes:
        chosen = checked_axes(known_integers(b, axes), x.type)
        require(pads.type.shape in ((None,), (2 * len(chosen),)), "pads {0} must be two for each axis", pads.type)
        sources = np.full((2, x.type.rank), -1)
        sources[:, chosen] = np.arange(2 * len(chosen)).reshape(2, -1)
        pads = b.fold("Gather", vector(b, cast(b, pads, INT64), 0), index(sources.ravel()))
    if value is None or value.type.shape == (0,) or mode != "constant":
        return b.add("Pad", x, pads, mode=mode, value=zero(x).array.item())
    if None not in (value.type.content or [None]) or value.is_constant:
        return b.add("Pad", x, pads, value=known_number(b, value))
    inside = b.add("Pad", b.add("Expand", b.constant(True), b.add("Shape", x)), pads)
    return b.add("Where", inside, b.add("Pad", x, pads), reshape(b, value))


BlockOrder = Literal["DCR", "CRD"]


@operator("DepthToSpace")
def depth_to_space(b: Builder, x: Value, *, blocksize: int, mode: BlockOrder = "DCR") -> Value:
    batch, channels, rows, columns = _image_sizes(b, x, blocksize)
    depth, block = b.fold("Div", channels, index(blocksize**2)), index(blocksize)
    blocks = reshape(b, x, batch, *((block, block, depth) if mode == "DCR" else (depth, block, block)), rows, columns)
    spread = b.add("Transpose", blocks, perm=(0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3))
    return b.add("MergeAxes", b.add("MergeAxes", spread, start=4, stop=6), start=2, stop=4)


@operator("SpaceToDepth")
def space_to_depth(b: Builder, x: Value, *, blocksize: int, mode: BlockOrder = "DCR") -> Value:
    batch, channels, rows, columns = _image_sizes(b, x, blocksize)
    block = index(blocksize)
    blocks = reshape(b, x, batch, channels, b.fold("Div", rows, block), block, b.fold("Div", columns, block), block)
    stacked = b.add("Transpose", blocks, perm=(0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return b.add("MergeAxes", stacked, start=1, stop=4)


def _image_sizes(b: Builder, x: Value, blocksize: int) -> list[Value]:
    require_rank(x, 4)
    require(1 <= blocksize < 2**31, f"blocksize must be at least 1, not {blocksize}")
    return [size(b, x, axis) for axis in range(4)]
