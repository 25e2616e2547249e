"""Arithmetic on bytes that stand for real numbers. Images are channels-last.

Sums are exact, and are scaled by one float32 multiplication, so every back end gives the very same bytes.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ..ir.schema import OPS, op, require, require_dtype
from ..ir.sizes import Dim, shapes_may_equal
from ..ir.types import FLOAT32, INT32, Quantization, TensorType
from . import convolution, matrix  # noqa: F401  (they define the float layers)
from .window import Axis, Window, taps

UINT8 = np.dtype(np.uint8)


class Rounding(NamedTuple):
    """How a result becomes bytes."""

    to: Quantization
    relu: bool = False

    @property
    def lowest(self) -> int:
        return self.to.zero_point if self.relu else 0

    def factor(self, scale: float) -> np.float32:
        """Turns multiples of `scale` into steps of the result."""
        return np.float32(scale / self.to.scale)

    def bytes_of(self, steps: np.ndarray) -> np.ndarray:
        """Halves round to even, and NaN becomes the lowest value."""
        return np.fmin(np.fmax(np.rint(steps) + self.to.zero_point, self.lowest), 255).astype(UINT8)

    def type_of(self, shape: Sequence[Dim]) -> TensorType:
        return TensorType(UINT8, tuple(shape), None, self.to)


def _centred(x: np.ndarray, source: Quantization, dtype: Any = FLOAT32) -> np.ndarray:
    return np.asarray(x).astype(dtype) - source.zero_point


@op("Quantize", infer=lambda x, *, rounding: rounding.type_of(x.dims), dtypes=(FLOAT32,))
def quantize(x: np.ndarray, *, rounding: Rounding) -> np.ndarray:
    return rounding.bytes_of(np.asarray(x) / np.float32(rounding.to.scale))


@op("Dequantize", infer=lambda x, *, source: TensorType(FLOAT32, x.dims), dtypes=(UINT8, INT32))
def dequantize(x: np.ndarray, *, source: Quantization) -> np.ndarray:
    return _centred(x, source) * np.float32(source.scale)


def _sum_type(*xs: TensorType, sources: tuple[Quantization, ...], rounding: Rounding) -> TensorType:
    for x in xs[1:]:
        require(shapes_may_equal(xs[0].dims, x.dims), "{0} and {1} must have the same shape", xs[0], x)
    return rounding.type_of(xs[0].dims)


@op("QuantizedSum", infer=_sum_type, dtypes=(UINT8,))
def quantized_sum(*xs: np.ndarray, sources: tuple[Quantization, ...], rounding: Rounding) -> np.ndarray:
    """With a single input, this changes its quantization or is its ReLU."""
    terms = [_centred(x, source) * rounding.factor(source.scale) for x, source in zip(xs, sources, strict=True)]
    return rounding.bytes_of(sum(terms[1:], terms[0]))


def _register_layer(name: str, **fixed: bool) -> None:
    """The quantized twin of a float layer, with its filters and attributes. The bias counts in steps of the sums."""
    layer, fixed_attrs = OPS[name], OPS[name].defaults | fixed

    def rule(
        x: TensorType,
        w: TensorType,
        bias: TensorType | None,
        *,
        sources: tuple[Quantization, Quantization],
        rounding: Rounding,
        **attrs: Any,
    ) -> TensorType:
        require_dtype((INT32,), *filter(None, [bias]))
        require(not fixed or x.rank == 4, "input {0} must be a batch of images in NHWC order", x)
        y = layer.rule(x, w, bias, **fixed_attrs | attrs)
        assert isinstance(y, TensorType)
        return rounding.type_of(y.dims)

    @op(f"Quantized{name}", infer=rule, dtypes=(UINT8,), data_inputs=slice(2))
    def reference(
        x: np.ndarray,
        w: np.ndarray,
        bias: np.ndarray | None,
        *,
        sources: tuple[Quantization, Quantization],
        rounding: Rounding,
        **attrs: Any,
    ) -> np.ndarray:
        # float64 holds every such sum exactly.
        operands = _centred(x, sources[0], np.float64), _centred(w, sources[1], np.float64)
        sums = layer.reference(*operands, None if bias is None else np.asarray(bias, np.float64), **fixed_attrs | attrs)
        return rounding.bytes_of(sums.astype(FLOAT32) * rounding.factor(sources[0].scale * sources[1].scale))


_register_layer("Dense")
_register_layer("Conv", channels_last=True)
_register_layer("ConvTranspose", channels_last=True)


def pooled_axes(shape: tuple[int, ...], kernel: tuple[int, ...], window: Window) -> list[Axis]:
    return window.axes(shape[1:3], kernel or shape[1:3])


def _pool_type(x: TensorType, *, kernel: tuple[int, ...], window: Window, rounding: Rounding, **_: Any) -> TensorType:
    require(x.rank == 4, "input {0} must be a batch of images in NHWC order", x)
    sizes = window.output_sizes(x, kernel or x.dims[1:3], channels_last=True)
    return rounding.type_of((x.dims[0], *(sizes if kernel else (1, 1)), x.dims[3]))


@op("QuantizedPool", infer=_pool_type, dtypes=(UINT8,))
def quantized_pool(
    x: np.ndarray,
    *,
    reduction: Literal["max", "mean"],
    kernel: tuple[int, ...],
    window: Window,
    source: Quantization,
    rounding: Rounding,
) -> np.ndarray:
    """An empty `kernel` is the whole image. A mean counts the padding, as real zeros."""
    axes = pooled_axes(x.shape, kernel, window)
    fill = -source.zero_point if reduction == "max" else 0
    seen = np.stack([cells for _, cells in taps(_centred(x, source, INT32), axes, fill)])
    pooled, count = (seen.max(0), 1) if reduction == "max" else (seen.sum(0), len(seen))
    return rounding.bytes_of(pooled.astype(FLOAT32) * rounding.factor(source.scale / count))
