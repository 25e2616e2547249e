"""Dense layers and convolutions of bytes by bytes, with the filters and attributes of their float twins.

    sums = layer(x - x_zero, w - w_zeros) + bias, if that is int32        exactly, wrapping round in int32
    real = activation(sums * (x_scale * factors) + bias + residual)       with a float32 bias

Without `factors` the result is the sums. With `rounding` it is `real` as bytes, which takes no residual or activation,
and then each step rounds to float32, so that every back end gives the very same bytes.
"""

from typing import Any, NamedTuple

import numpy as np

from ..ir.graph import Node, Value
from ..ir.schema import OPS, op, require, require_dtype
from ..ir.sizes import may_equal
from ..ir.types import BYTES, FLOAT32, FLOAT64, INT32, INT64, TensorType
from . import convolution, matrix  # noqa: F401  (they define the float layers)
from .epilogue import Activation, channel_axis, finish, finished_type
from .quantized import Rounding

QUANTIZED_LAYERS = {"Dense": "QuantizedDense", "Conv": "QuantizedConv", "ConvTranspose": "QuantizedConvTranspose"}


class Operands(NamedTuple):
    """A quantized layer's inputs, in order. `w_zeros` and `factors` are scalars, or have one entry for each output."""

    x: Value
    w: Value
    bias: Value | None
    residual: Value | None
    x_zero: Value
    w_zeros: Value
    factors: Value | None = None
    x_scale: Value | None = None
    """A scalar, for a scale that is only known when the model runs."""

    @classmethod
    def of(cls, node: Node) -> "Operands":
        return cls(*node.inputs)  # type: ignore[arg-type]


def centred_filters(name: str, w: np.ndarray, zeros: np.ndarray, group: int, dtype: np.dtype) -> np.ndarray:
    """`w` less the zero point of each output channel, for the float layer of that name."""
    zeros = np.asarray(zeros, dtype)
    if name == "ConvTranspose" and zeros.size > 1:
        zeros = zeros.reshape(group, -1).repeat(len(w) // group, 0)
    elif zeros.size > 1:
        zeros = zeros[:, None]
    return np.asarray(w).astype(dtype) - zeros.reshape(zeros.shape + (1,) * (w.ndim - max(zeros.ndim, 2)))


def _register(name: str) -> None:
    layer = OPS[name]

    def rule(
        x: TensorType,
        w: TensorType,
        bias: TensorType | None,
        residual: TensorType | None,
        x_zero: TensorType,
        w_zeros: TensorType,
        factors: TensorType | None = None,
        x_scale: TensorType | None = None,
        *,
        rounding: Rounding | None,
        activation: Activation | None,
        exact_residual: bool,
        **geometry: Any,
    ) -> TensorType:
        require_dtype(BYTES, x, x_zero)
        require_dtype(BYTES, w, w_zeros)
        require_dtype((FLOAT32,), *filter(None, [factors, x_scale, residual]))
        require_dtype((INT32, FLOAT32) if factors else (INT32,), *filter(None, [bias]))
        y = layer.rule(x, w, activation=None, exact_residual=False, **geometry)
        assert isinstance(y, TensorType)
        axis = channel_axis(y.rank, geometry.get("channels_last", True))
        for scalar in filter(None, [x_zero, x_scale]):
            require(scalar.rank == 0, "{0} must be a single number", scalar)
        for each in filter(None, [w_zeros, factors]):
            fits = each.rank == 0 or (each.rank == 1 and (each.dims[0] == 1 or may_equal(each.dims[0], y.dims[axis])))
            require(fits, f"{{0}} must be one number, or one for each of the {y.dims[axis]} output channels", each)
        require(factors or not (rounding or x_scale), "sums that are not scaled stay int32")
        require((factors and not rounding) or not (residual or activation), "only a float result has an epilogue")
        real = TensorType(FLOAT32 if factors else INT32, y.dims)
        real = finished_type(real, axis, bias, residual, activation=activation, exact_residual=exact_residual)
        return rounding.type_of(real.dims) if rounding else real

    @op(QUANTIZED_LAYERS[name], infer=rule, dtypes=BYTES, data_inputs=slice(1))
    def reference(
        x: np.ndarray,
        w: np.ndarray,
        bias: np.ndarray | None,
        residual: np.ndarray | None,
        x_zero: np.ndarray,
        w_zeros: np.ndarray,
        factors: np.ndarray | None = None,
        x_scale: np.ndarray | None = None,
        *,
        rounding: Rounding | None = None,
        activation: Activation | None = None,
        exact_residual: bool = False,
        **geometry: Any,
    ) -> np.ndarray:
        filters = centred_filters(name, w, w_zeros, geometry.get("group", 1), FLOAT64)  # float64 holds every sum
        sums = layer.reference(np.asarray(x).astype(FLOAT64) - x_zero, filters, **geometry).astype(INT64).astype(INT32)
        axis = channel_axis(sums.ndim, geometry.get("channels_last", True))
        if bias is not None and bias.dtype == INT32:
            sums, bias = finish(sums, axis, np.asarray(bias), None, None), None
        if factors is None:
            return sums
        factors = (factors if x_scale is None else x_scale * factors).reshape(-1, *[1] * (sums.ndim - 1 - axis))
        real = finish(sums.astype(FLOAT32) * factors, axis, bias, residual, activation)
        return rounding.bytes_of(real) if rounding else real

    OPS[QUANTIZED_LAYERS[name]].defaults.update(layer.defaults)


for _name in QUANTIZED_LAYERS:
    _register(_name)
