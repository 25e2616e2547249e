"""Resampling, one axis at a time: each output position is a weighted sum of a few input positions."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ..ir.schema import checked_axes, op, require, require_room
from ..ir.sizes import Dim, Size, applied, may_equal
from ..ir.tracing import is_traced, most
from ..ir.types import FLOATS, INDICES, INT64, NUMBERS, TensorType

Coordinates = Literal[
    "asymmetric",
    "align_corners",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
NearestRule = Literal["floor", "ceil", "round_prefer_floor", "round_prefer_ceil", "outward"]
"""How the nearest position is chosen. "outward" is "floor" when enlarging and "ceil" when shrinking."""
Aspect = Literal["stretch", "not_larger", "not_smaller"]
Taps = tuple[np.ndarray, np.ndarray]


def cubic_weights(distances: np.ndarray, a: float) -> np.ndarray:
    """Keys' cubic convolution kernel."""
    near = ((a + 2) * distances - (a + 3)) * distances * distances + 1
    far = a * (((distances - 5) * distances + 8) * distances - 4)
    return np.where(distances <= 1, near, np.where(distances < 2, far, 0))


class Sampling(NamedTuple):
    """Where output positions fall in the input, and how the input is read there."""

    mode: Literal["nearest", "linear", "cubic"]
    coordinates: Coordinates
    rounding: NearestRule = "floor"
    cubic_a: float = -0.75
    exclude_outside: bool = False
    """Taps beyond the ends get no weight, where otherwise they repeat the end."""
    antialias: bool = False
    """Shrinking widens the filter."""
    aspect: Aspect = "stretch"
    """Whether given sizes are met exactly, or bound a result that keeps the input's proportions."""
    region: tuple[float, ...] = ()
    """For "tf_crop_and_resize": all starts, then all ends, from 0 to 1. Outputs beyond the input get no weight."""

    def taps(self, size: int, count: int, scale: float, region: Sequence[float] = ()) -> Taps:
        """(positions, weights), each [count, taps], for an axis that goes from `size` to `count`."""
        centres = self._centres(size, count, scale, region)[:, None]
        weights: np.ndarray
        if self.mode == "nearest":
            positions, weights = self._nearest(centres, scale), np.ones((count, 1), np.float32)
        else:
            stretch = min(scale, 1) if self.antialias else 1
            reach = math.ceil((1 if self.mode == "linear" else 2) / stretch)
            require_room(TensorType(INT64, (count, 2 * reach)), "the table of the filter's taps")
            positions = np.floor(centres) + np.arange(1 - reach, 1 + reach, dtype=np.float32)
            distances = np.abs(positions - centres).astype(np.float64) * stretch
            weights = (1 - distances).clip(0) if self.mode == "linear" else cubic_weights(distances, self.cubic_a)
            if self.exclude_outside:
                weights *= (positions >= 0) & (positions < size)
            totals = weights.sum(axis=1, keepdims=True)
            weights /= np.where(totals, totals, 1)
        if region:
            weights *= (centres >= 0) & (centres <= size - 1)
        return positions.astype(np.int64).clip(0, size - 1), weights.astype(np.float32)

    def _centres(self, size: int, count: int, scale: float, region: Sequence[float]) -> np.ndarray:
        """Float32, as in other runtimes, where a scale such as 0.6 then mostly acts as the decimal that it stands for.

        But rounding must not push a position over an edge, where it would take the wrong neighbour or leave the input.
        The edges are the elements and the points halfway between. What is on one, or pushed across, is put on it.
        """
        precise = self._placed(np.arange(count, dtype=np.float64), size, np.float64(scale), region)
        edges = np.rint(2 * precise) / 2
        rounded = self._placed(np.arange(count, dtype=np.float32), size, np.float32(scale), region)
        is_on_edge = (np.abs(precise - edges) < 1e-9) | ((precise < edges) != (rounded < edges))
        return np.where(is_on_edge, edges, rounded)

    def _placed(self, outputs: np.ndarray, size: int, scale: np.floating, region: Sequence[float]) -> np.ndarray:
        """In the dtype of `outputs`, and in the order of the standard's formulas, on which the last bit depends."""
        count = len(outputs)
        match self.coordinates:
            case "asymmetric":
                return outputs / scale
            case "align_corners":
                return outputs * (size - 1) / max(count - 1, 1)
            case "tf_half_pixel_for_nn":
                return (outputs + 0.5) / scale
            case "tf_crop_and_resize":
                start, end = np.array(region, outputs.dtype)
                if count <= 1:
                    return outputs + (start + end) / 2 * (size - 1)
                return start * (size - 1) + outputs * (end - start) * (size - 1) / (count - 1)
            case "pytorch_half_pixel" if count == 1:
                return outputs
            case "half_pixel_symmetric" if count:
                offset = size / 2 * (1 - count / (scale * size))
                return (offset + (outputs.astype(np.float64) + 0.5) / scale - 0.5).astype(outputs.dtype)
        return (outputs + 0.5) / scale - 0.5

    def _nearest(self, centres: np.ndarray, scale: float) -> np.ndarray:
        if self.rounding.startswith("round"):
            return np.ceil(centres - 0.5) if self.rounding == "round_prefer_floor" else np.floor(centres + 0.5)
        is_upward = self.rounding == "ceil" or (self.rounding == "outward" and scale < 1)
        return np.ceil(centres) if is_upward else np.floor(centres)


class Scale(NamedTuple):
    """A ratio, which is kept as such since its parts may be traced."""

    new: Any
    old: Any = 1


SCALE_BITS = np.dtype(np.uint32)
"""Planning gives the float32 scales that a call computes or feeds as their bits, since only integers can be traced."""
_UNIT = 2**31
"""Each float32 from 2⁻⁸ up is a whole number of parts, of which 1 has this many."""


def _scale_of(bits: int) -> Scale:
    """Traced bits give a ratio that is exactly their float. A scale of 1, or a rare one, is pinned."""
    lowest, one, highest = (int(np.float32(x).view(SCALE_BITS)) for x in (2**-8, 1, 2**8))
    if not (is_traced(bits) and bits != one and lowest <= bits < highest):
        return Scale(float(np.uint32(int(bits)).view(np.float32)))
    power = 1 + sum((bits >= lowest + (at + 1) * 2**23) * 2**at for at in range(15))
    return Scale((2**23 + bits % 2**23) * power, _UNIT)


def _float32_product(size: int, parts: int) -> int | None:
    """int(float32(size) * float32(parts / _UNIT)) in integers, so that nothing is pinned. None for a huge size."""
    if size >= 2**20 or (whole := size * parts // _UNIT) >= 2**22:
        return None
    # The product is rounded up to the next integer if it lacks at most half of its last place.
    half_place = (1 + sum((whole >= 2**at) * 2**at for at in range(22))) * (_UNIT // 2**25)
    return (size * parts + half_place) // _UNIT


def _scaled_by(size: Any, scale: Scale) -> Any:
    count = _float32_product(size, scale.new) if scale.old == _UNIT else None
    return applied(_scaled, size, scale.new / scale.old) if count is None else count


def _scaled(size: int, scale: float) -> int:
    require(0 < scale < math.inf, f"scale {scale} must be a positive number")
    with np.errstate(over="ignore"):
        factor = np.float32(scale)
        new, old = factor.as_integer_ratio() if is_traced(size) and factor < 2**12 else (2**24, 1)
        if new < 2**12 and size * new < 2**24:  # the product needs no rounding
            return size * new // old
        if is_traced(size) and 2**-8 <= factor < 2**8:
            exact = _float32_product(size, int(float(factor) * _UNIT))
            if exact is not None:
                return exact
        count = np.float32(int(size)) * factor
    require(math.isfinite(count), f"scale {scale} must be a positive number")
    return int(count)


def _number(size: "Dim | None") -> int | None:
    return None if isinstance(size, Size) else size


def _targets(
    sizes: Sequence[Any], given: Sequence[Any], dtype: np.dtype, aspect: Aspect
) -> list[tuple[Any, Scale | None]]:
    """Each axis's new size and its scale, with None for what is unknown."""
    pairs = list(zip(sizes, given, strict=True))
    if dtype in FLOATS:
        return [(None, None) if x is None else (applied(_scaled, size, float(x)), Scale(float(x))) for size, x in pairs]
    if dtype == SCALE_BITS:
        return [(_scaled_by(size, scale := _scale_of(bits)), scale) for size, bits in pairs]
    pairs = [(_number(size), _number(count)) for size, count in pairs]
    fits = all(count is None or (count >= 0 and (size != 0 or count == 0)) for size, count in pairs)
    require(fits, f"sizes {list(map(_number, sizes))} cannot be resized to {list(map(_number, given))}")
    ratios = [None if None in (size, count) else Scale(count, size) if size else Scale(1) for size, count in pairs]
    if aspect == "stretch":
        return list(zip(given, ratios, strict=True))
    if None in ratios:
        return [(None, None)] * len(pairs)
    scale, *others = filter(None, ratios)
    for other in others:
        if bool(other.new * scale.old < scale.new * other.old) == (aspect == "not_larger"):
            scale = other
    return [((2 * size * scale.new + scale.old) // (2 * scale.old), scale) for size in sizes]


def _resize_type(x: TensorType, target: TensorType, *, axes: tuple[int, ...], sampling: Sampling) -> TensorType:
    fits = target.dtype in (*FLOATS, *INDICES, SCALE_BITS) and target.rank == 1 and may_equal(target.dims[0], len(axes))
    require(fits, f"{{0}} must hold {len(axes)} scales or sizes", target)
    shape = list(x.dims)
    sizes = [shape[axis] for axis in checked_axes(axes, x)]
    targets = _targets(sizes, target.elements or [None] * len(axes), target.dtype, sampling.aspect)
    for axis, (count, _) in zip(axes, targets, strict=True):
        shape[axis] = count
    y = x.with_shape(shape)
    between = [most(old or 0, new or 0) for old, new in zip(x.shape, y.shape, strict=True)]
    require_room(x.with_shape(between), "the image between the resizing of two axes")
    return y


class ResizedAxis(NamedTuple):
    size: int
    count: int  # type: ignore[assignment]
    scale: Scale
    region: tuple[float, ...]


def resized_axes(
    shape: Sequence[int], target: TensorType, *, axes: tuple[int, ...], sampling: Sampling
) -> dict[int, ResizedAxis]:
    """Those that change, from a Resize's input shape, its other input and its attributes."""
    targets = _targets([shape[axis] for axis in axes], target.elements or (), target.dtype, sampling.aspect)
    return {
        axis % len(shape): ResizedAxis(shape[axis], count, scale, sampling.region[position :: len(axes)])
        for position, (axis, (count, scale)) in enumerate(zip(axes, targets, strict=True))
        if scale and (sampling.region or scale.new != scale.old)
    }


def resize_taps(
    shape: tuple[int, ...], target: np.ndarray, *, axes: tuple[int, ...], sampling: Sampling
) -> dict[int, Taps]:
    """`Sampling.taps` for each of the `resized_axes`."""
    resized = resized_axes(shape, TensorType.of(target), axes=axes, sampling=sampling)
    return {
        axis: sampling.taps(x.size, x.count, x.scale.new / x.scale.old or 1, x.region) for axis, x in resized.items()
    }


@op("Resize", infer=_resize_type, dtypes=NUMBERS, data_inputs=slice(1), shape_inputs=(1,))
def resize(x: np.ndarray, target: np.ndarray, *, axes: tuple[int, ...], sampling: Sampling) -> np.ndarray:
    """`target` has a number for each of `axes`: floats are scales, and integers are the new sizes."""
    y = x
    for axis, (positions, weights) in resize_taps(x.shape, target, axes=axes, sampling=sampling).items():
        if sampling.mode == "nearest":
            y = y.take(positions[:, 0], axis)
        else:
            y = (y.take(positions, axis) * weights.reshape(*weights.shape, *[1] * (x.ndim - 1 - axis))).sum(axis + 1)
    if y.dtype.kind == "f" and x.dtype.kind != "f":
        y = np.rint(y).clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return y.astype(x.dtype, copy=False)
