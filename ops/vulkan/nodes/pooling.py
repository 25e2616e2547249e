"""Pooling over windows."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ...backend import everything
from ...defs.pooling import counted_cells
from ...defs.window import Axis, spatial
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.types import BYTES, FLOAT32, INT32, UINT8
from ..tensors import Tensor, quads
from ..work import OfSizes, Work
from .chains import Link, evaluate
from .convolution import unfit_window
from .lines import SUM, reduce_lines
from .products import MAX_WINDOW_RANK, window_parameters
from .quantized import as_bytes, centred
from .registry import Accepted, Target, answers

_ATTRS = "kernel window divisor channels_last"
_MOST_BYTES = 2**24 // 255
"""float32 holds the sum of that many exactly."""


def _axes(node: Node) -> Sequence[Axis]:
    sizes = spatial(node.operands[0].type.sizes, node.attrs["channels_last"])
    return node.attrs["window"].axes(sizes, node.attrs["kernel"])


def _cells(node: Node, sizes: Sequence[int]) -> Sequence[np.ndarray]:
    """How many cells each window counts along each axis."""
    window = node.attrs["window"]
    return counted_cells(window.axes(sizes, node.attrs["kernel"]), window, node.attrs["divisor"])


def _dispatch(work: Work, node: Node, x: Tensor, y: Tensor, initial: float, counted: Tensor | None = None) -> None:
    # With channels first, each channel is an image of its own.
    images, channels = (x.shape[0], x.shape[-1]) if node.attrs["channels_last"] else (x.shape[0] * x.shape[1], 1)
    x, y = (side.reshape(side.size // channels, channels) for side in (x, y))
    work.dispatch(
        "pool",
        [x, counted, None, y],
        y.shape[0] * quads(channels),
        turns=math.prod(node.attrs["kernel"]),
        takes_integers=True,
        IS_SUM=node.op != "MaxPool",
        IS_AVERAGE=counted is not None,
        images=images,
        channels=channels,
        x_pitch=x.steps[0],
        y_pitch=y.steps[0],
        initial=initial,
        **window_parameters(_axes(node)),
    )


@answers("AveragePool", attrs=_ATTRS)
@answers("MaxPool", attrs=_ATTRS, dtypes=(FLOAT32, *BYTES))
def pool(node: Node, target: Target) -> Accepted | Declined:
    axes, dtype = _axes(node), node.output.type.dtype

    def cells(*sizes: int) -> np.ndarray:
        return np.concatenate([np.ones(MAX_WINDOW_RANK - len(sizes), int), *_cells(node, sizes)])

    def build(work: Work) -> None:
        x, y = map(work.operand, everything(node))
        if node.op == "MaxPool":
            _dispatch(work, node, x, y, -math.inf if dtype == FLOAT32 else float(np.iinfo(dtype).min))
        else:
            length = MAX_WINDOW_RANK - len(axes) + sum(axis.count for axis in axes)
            counted = work.table_of_sizes(OfSizes(cells, [axis.size for axis in axes]), [length], INT32)
            _dispatch(work, node, x, y, 0.0, counted)

    return unfit_window(axes) or Accepted(build, pitched=everything(node) if node.attrs["channels_last"] else ())


@answers("QuantizedAveragePool", attrs=f"{_ATTRS} zero_point scales rounding", dtypes=(UINT8,))
def quantized_average_pool(node: Node, target: Target) -> Accepted | Declined:
    kernel, channels_last = node.attrs["kernel"], node.attrs["channels_last"]
    sizes, counts = (spatial(x.type.sizes, channels_last) for x in everything(node))

    def factors(*sizes: int) -> np.ndarray:
        cells = functools.reduce(np.multiply.outer, _cells(node, sizes)) if kernel else np.array([math.prod(sizes)])
        scale, result_scale = map(np.float32, node.attrs["scales"])
        return (scale / (result_scale * cells.astype(FLOAT32))).ravel()

    def build(work: Work) -> None:
        x, y = map(work.operand, everything(node))
        steps, sums, inner = work.temporary(x.shape), work.temporary(y.shape), y.shape[-1] if channels_last else 1
        evaluate(work, centred(x, node.attrs["zero_point"]), steps)
        if kernel:
            _dispatch(work, node, steps, sums, 0.0)
        else:
            outer = y.size // inner
            reduce_lines(work, steps.reshape(outer, math.prod(sizes), inner), sums.reshape(outer, inner), SUM)
        table = work.table_of_sizes(OfSizes(factors, sizes), [math.prod(counts)], FLOAT32)
        scaled = Link("Mul", [sums, table.reshape(*counts, *[1] * channels_last)])
        evaluate(work, as_bytes(scaled, node.attrs["rounding"]), y)

    if kernel:
        return unfit_window(_axes(node)) or Accepted(build)
    if math.prod(sizes) > _MOST_BYTES:
        return Declined(f"the shader averages at most {_MOST_BYTES:,} bytes")
    return Accepted(build)
