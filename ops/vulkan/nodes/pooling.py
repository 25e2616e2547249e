"""Pooling over windows."""

import math

import numpy as np

from ...defs.pooling import counted_cells
from ...defs.window import spatial
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.types import INT32
from ..tensors import quads
from ..work import OfSizes, Work
from .convolution import unfit_window
from .products import MAX_WINDOW_RANK, window_parameters
from .registry import Accepted, Target, answers, everything


@answers("MaxPool", "AveragePool", attrs="kernel window divisor channels_last")
def pool(node: Node, target: Target) -> Accepted | Declined:
    shape, window, channels_last = node.operands[0].type.sizes, node.attrs["window"], node.attrs["channels_last"]
    axes = window.axes(spatial(shape, channels_last), node.attrs["kernel"])
    # With channels first, each channel is an image of its own.
    images, channels = (shape[0], shape[-1]) if channels_last else (shape[0] * shape[1], 1)

    def cells(*sizes: int) -> np.ndarray:
        counts = counted_cells(window.axes(sizes, node.attrs["kernel"]), window, node.attrs["divisor"])
        return np.concatenate([np.ones(MAX_WINDOW_RANK - len(sizes), int), *counts])

    def build(work: Work) -> None:
        x, y = (work.operand(value).reshape(value.type.size // channels, channels) for value in everything(node))
        counted = None
        if node.op == "AveragePool":
            length = MAX_WINDOW_RANK - len(axes) + sum(axis.count for axis in axes)
            counted = work.table_of_sizes(OfSizes(cells, [axis.size for axis in axes]), [length], INT32)
        work.dispatch(
            "pool",
            [x, counted, None, y],
            y.shape[0] * quads(channels),
            turns=math.prod(node.attrs["kernel"]),
            IS_AVERAGE=counted is not None,
            images=images,
            channels=channels,
            x_pitch=x.steps[0],
            y_pitch=y.steps[0],
            **window_parameters(axes),
        )

    return unfit_window(axes) or Accepted(build, pitched=everything(node) if channels_last else ())
