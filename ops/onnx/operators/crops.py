"""Resized crops whose bounds are data."""

import functools
from typing import Literal

from ...defs.resize import NearestRule
from ...ir.builder import Builder
from ...ir.fragments import count_to, require_rank
from ...ir.graph import Value
from ...ir.types import FLOAT64, INT64
from ..table import operator
from .common import along, cast, index, like, move_axis, size, unsqueeze, vector
from .windows import Numbers


def _positions(b: Builder, starts: Value, ends: Value, extent: Value, count: Value) -> tuple[Value, Value]:
    """So many positions along an axis, on a new last axis, from shares of it. Also whether each lies on the axis.

    In float64, so that a crop which ends at 1 ends on the last element. Those beyond the axis become 0.
    """
    starts, ends = (unsqueeze(b, cast(b, share, FLOAT64), [share.type.rank]) for share in (starts, ends))
    last, gaps = (cast(b, b.fold("Sub", n, index(1)), FLOAT64) for n in (extent, count))
    is_single = b.add("Equal", count, index(1))
    steps = b.add("Where", is_single, like(last, 0.5), cast(b, count_to(b, count), FLOAT64))
    covered = b.add("Mul", b.add("Mul", steps, last), b.add("Sub", ends, starts))
    places = b.add("Add", b.add("Mul", starts, last), b.add("Div", covered, b.add("Max", gaps, like(gaps, 1))))
    is_inside = b.add("And", b.add("LessOrEqual", like(last, 0), places), b.add("LessOrEqual", places, last))
    return b.add("Where", is_inside, places, like(last, 0)), is_inside


def _neighbours(b: Builder, places: Value, rule: NearestRule | None) -> list[tuple[Value, Value | None]]:
    """The nearest element by `rule`. Without one, the two around each position, with their weights."""
    if rule:
        shift = {"round_prefer_ceil": 0.5, "round_prefer_floor": -0.5}.get(rule, 0)
        rounding = "Floor" if rule in ("floor", "round_prefer_ceil") else "Ceil"
        return [(cast(b, b.add(rounding, b.add("Add", places, like(places, shift))), INT64), None)]
    below, above = b.add("Floor", places), b.add("Ceil", places)
    share = b.add("Sub", places, below)
    return [(cast(b, below, INT64), b.add("Sub", like(share, 1), share)), (cast(b, above, INT64), share)]


def _blended(b: Builder, terms: list[tuple[Value, Value | None]], axis: int) -> Value:
    """The sum of values times their weights, whose axes begin at `axis`."""
    products = (
        b.add("Mul", x, along(b, cast(b, weight, x.type.dtype), axis, x.type.rank)) if weight else x
        for x, weight in terms
    )
    return functools.reduce(functools.partial(b.add, "Add"), products)


def resized_crop(
    b: Builder, x: Value, roi: Value, sizes: Value, axes: Numbers, rule: NearestRule | None, outside: float
) -> Value:
    """Resize's "tf_crop_and_resize", one axis after another. `roi` has all starts, then all ends."""
    roi = b.add("ExpectShape", roi, index([2 * len(axes)]), reason="to hold a start and an end for each axis")
    sizes = b.add("ExpectShape", cast(b, sizes, INT64), index([len(axes)]), reason="to hold a size for each axis")
    is_inside = b.constant(True)
    for at, axis in enumerate(axes):
        start, end = (b.add("Gather", roi, index(n)) for n in (at, at + len(axes)))
        places, is_on_axis = _positions(b, start, end, size(b, x, axis), b.fold("Gather", sizes, index(at)))
        x = _blended(b, [(b.add("Gather", x, near, axis=axis), w) for near, w in _neighbours(b, places, rule)], axis)
        is_inside = b.add("And", is_inside, along(b, is_on_axis, axis, x.type.rank))
    return b.add("Where", is_inside, x, like(x, outside))


@operator("com.microsoft.CropAndResize", widens=True)
def crop_and_resize(
    b: Builder,
    x: Value,
    boxes: Value,
    images: Value,
    crop_size: Value,
    *,
    mode: Literal["bilinear", "nearest"] = "bilinear",
    extrapolation_value: float = 0.0,
) -> Value:
    """A box is its top, left, bottom and right, as shares of the image."""
    require_rank(x, 4)
    require_rank(images, 1)
    boxes = b.add("ExpectShape", boxes, vector(b, size(b, images, 0), 4), reason="to hold a box for each index")
    counts = b.add("ExpectShape", cast(b, crop_size, INT64), index([2]), reason="as a height and a width")
    edges = [b.add("Gather", boxes, index(at), axis=1) for at in range(4)]
    (down, has_row), (across, has_column) = (
        _positions(b, edges[at], edges[at + 2], size(b, x, at + 2), b.fold("Gather", counts, index(at)))
        for at in (0, 1)
    )
    pixels = b.add("MergeAxes", move_axis(b, x, 1, 3), start=0, stop=3)
    first_rows = b.add("Mul", unsqueeze(b, cast(b, images, INT64), [1, 2]), size(b, x, 2))
    rule: NearestRule | None = "round_prefer_ceil" if mode == "nearest" else None

    def line(rows: Value) -> Value:
        starts = b.add("Mul", b.add("Add", first_rows, rows), size(b, x, 3))
        taps = _neighbours(b, unsqueeze(b, across, [1]), rule)
        return _blended(b, [(b.add("Gather", pixels, b.add("Add", starts, at), wrap=False), w) for at, w in taps], 0)

    y = _blended(b, [(line(rows), weight) for rows, weight in _neighbours(b, unsqueeze(b, down, [2]), rule)], 0)
    is_inside = b.add("And", unsqueeze(b, has_row, [2, 3]), unsqueeze(b, has_column, [1, 3]))
    return move_axis(b, b.add("Where", is_inside, y, like(x, extrapolation_value)), 3, 1)
