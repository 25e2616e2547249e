"""What a layer may do to its result before storing it: add a residual, then apply an activation.

The ops in `EPILOGUE_OPS` take (x, weights, bias, residual), perhaps more inputs, and an `activation` attribute.
"""

from typing import Any, NamedTuple

import numpy as np

from ..ir.schema import OPS, require
from ..ir.sizes import may_equal, shapes_may_equal
from ..ir.types import TensorType
from .elementwise import broadcast_shape

EPILOGUE_OPS = frozenset(
    {
        "BlockDense",
        "Conv",
        "ConvTranspose",
        "Dense",
        "InstanceNorm",
        "QuantizedConv",
        "QuantizedConvTranspose",
        "QuantizedDense",
    }
)
RESIDUAL = 3
"""The residual's position among the inputs.

Unless the node has `exact_residual`, it broadcasts like any addend, and planning splits it off if it does.
"""

ACTIVATIONS = frozenset(
    {"Relu", "Clip", "LeakyRelu", "PRelu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Silu", "Gelu", "GeluTanh"}
)


class Activation(NamedTuple):
    """One of `ACTIVATIONS`, with the attributes of that op."""

    op: str
    attrs: tuple[tuple[str, Any], ...] = ()
    slopes: tuple[float, ...] = ()
    """For PRelu: one per output channel."""

    def slope_array(self, dtype: np.dtype, trailing_axes: int) -> np.ndarray:
        return np.array(self.slopes, dtype).reshape(-1, *[1] * trailing_axes)


def channel_axis(rank: int, channels_last: bool) -> int:
    return rank - 1 if channels_last else 1


def finished_type(
    y: TensorType,
    axis: int,
    bias: TensorType | None,
    residual: TensorType | None,
    *,
    activation: Activation | None,
    exact_residual: bool,
) -> TensorType:
    """The type of `y`, with channels along `axis`, after bias, residual and activation."""
    channels = y.dims[axis]
    if bias is not None:
        fits = bias.rank == 1 and may_equal(bias.dims[0], channels)
        require(fits, f"bias {{0}} must have one value for each of the {channels} output channels", bias)
    if activation is not None and activation.op == "PRelu":
        require(may_equal(len(activation.slopes), channels), f"the slopes do not fit {channels} output channels")
    if residual is not None and exact_residual:
        require(shapes_may_equal(y.dims, residual.dims), "{0} and {1} must have the same shape", y, residual)
    return TensorType(y.dtype, y.dims if residual is None else broadcast_shape(y, residual))


def finish(
    y: np.ndarray, axis: int, bias: np.ndarray | None, residual: np.ndarray | None, activation: Activation | None
) -> np.ndarray:
    """activation(y + bias + residual), with channels along `axis`."""
    trailing_axes = y.ndim - 1 - axis
    if bias is not None:
        y = y + bias.reshape(-1, *[1] * trailing_axes)
    if residual is not None:
        y = y + residual
    if activation is None:
        return y
    slopes = [activation.slope_array(y.dtype, trailing_axes)] if activation.op == "PRelu" else []
    return OPS[activation.op].evaluate([y, *slopes], dict(activation.attrs))[0]
