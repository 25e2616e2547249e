"""Experimental operators that the standard dropped, and that models converted from Core ML and CNTK still have."""

from ...ir.builder import Builder
from ...ir.fragments import END, require_rank
from ...ir.graph import Value
from ...ir.schema import require
from ..table import operator
from .common import cut, index, like, size, vector
from .slicing import slice_
from .windows import Numbers


@operator("ImageScaler", widens=True)
def image_scaler(b: Builder, x: Value, *, scale: float = 1.0, bias: tuple[float, ...] = ()) -> Value:
    require_rank(x, 4)
    if not bias:
        return scaled(b, x, scale=scale)
    return b.add("ChannelAffine", x, like(x, [scale] * len(bias)), like(x, bias), axis=1)


@operator("Scale", widens=True)
def scaled(b: Builder, x: Value, *, scale: float = 1.0) -> Value:
    return b.add("Mul", x, like(x, scale))


@operator("Crop")
def crop(b: Builder, x: Value, *, border: Numbers, scale: Numbers = ()) -> Value:
    """`border` is left, top, right and bottom. `scale` is a height and a width, which replace the last two."""
    require_rank(x, 4)
    fits = len(border) == 4 and len(scale) in (0, 2) and min(border + scale) >= 0
    require(fits, "border must be four sizes, and scale two")
    for axis, (head, tail) in (2, border[1::2]), (3, border[::2]):
        length = scale[axis - 2] if scale else 0
        has_room = b.add("LessOrEqual", index(min(head + max(tail, length), END)), size(b, x, axis))
        x = b.add("Expect", x, vector(b, has_room), fact="{0} is too small for this border and scale")
        x = cut(b, x, axis, head, head + length if scale else -tail or END)
    return x


@operator("DynamicSlice")
def dynamic_slice(b: Builder, x: Value, starts: Value, ends: Value, axes: Value | None = None) -> Value:
    return slice_(b, x, starts, ends, axes)
