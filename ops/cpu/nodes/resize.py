"""Resizing: a table lookup for the nearest neighbour, and otherwise one interpolation for each axis."""

import math

import numpy as np

from ...defs.resize import ResizedAxis, Sampling, resized_axes
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.schema import require_room
from ...ir.tracing import most
from ...ir.types import BYTES, FLOAT32, INT64, TensorType
from ..kernels import resize as kernels
from ..launch import Launch
from ..operands import WordView
from ..work import Work
from .copies import copy, listed_axis, take, words
from .registry import Accepted, answers


def _bits(number: float) -> int:
    return np.float64(number).view(np.int64).item()


def _tap_count(sampling: Sampling, axis: ResizedAxis) -> int:
    if sampling.mode == "nearest":
        return 1
    reach, (new, old) = 1 if sampling.mode == "linear" else 2, axis.scale
    if sampling.antialias:
        reach = math.ceil(reach / min(new, 1)) if isinstance(new, float) else most(ceil_div(reach * old, new), reach)
    require_room(TensorType(INT64, (axis.count, 2 * reach)), "the table of the filter's taps")
    return 2 * reach


def _list_taps(work: Work, sampling: Sampling, axis: ResizedAxis, follows: bool) -> kernels.Taps:
    count, (new, old) = _tap_count(sampling, axis), axis.scale
    start, end = axis.region or (0.0, 1.0)
    taps = kernels.Taps(
        positions=work.temporary(axis.count, count, 2).data,
        weights=work.temporary(axis.count, count).data,
        taps=count,
        size=axis.size,
        outputs=axis.count,
        coordinates=getattr(kernels, sampling.coordinates.upper()),
        method=getattr(kernels, (sampling.rounding if sampling.mode == "nearest" else sampling.mode).upper()),
        excludes_outside=sampling.exclude_outside,
        antialias=sampling.antialias,
        new=1 if isinstance(new, float) else new,
        old=old,
        factor=_bits(new if isinstance(new, float) else 1),
        cubic_a=_bits(sampling.cubic_a),
        start=_bits(start),
        end=_bits(end),
    )
    work.add(Launch(kernels.list_taps, taps, 1, follows=follows))
    return taps


@answers("Resize", dtypes=(FLOAT32, *BYTES))
def resize(node: Node) -> Accepted | Declined:
    sampling: Sampling = node.attrs["sampling"]
    if node.output.type.dtype in BYTES and sampling.mode != "nearest":
        return Declined(f"the mode is {sampling.mode}; the kernel takes the nearest of bytes")

    def build(work: Work) -> None:
        x, y = words(work, node.operands[0]), words(work, node.output)
        axes = resized_axes(x.shape, node.operands[1].type, **node.attrs)
        taps = {axis: _list_taps(work, sampling, resized, follows=False) for axis, resized in axes.items()}
        if not taps:
            copy(work, x, y)
        elif sampling.mode == "nearest":
            take(work, x, {axis: listed_axis(x, axis, own.outputs, own.positions) for axis, own in taps.items()}, y)
        else:
            # The innermost axis is the slowest to do, so it goes while the data is still small.
            order = sorted(taps, reverse=len(taps) > 1 and bool(y.size > x.size))
            for axis in order:
                own = taps[axis]
                shape = (*x.shape[:axis], own.outputs, *x.shape[axis + 1 :])
                target = y if axis == order[-1] else work.temporary(*shape)
                rows, inner = math.prod(shape[: axis + 1]), math.prod(shape[axis + 1 :])
                per_task, tasks = work.split(rows, 6 + inner // 4)
                sizes = own.taps, own.size, own.outputs, inner
                params = kernels.Blend(x.data, target.data, own.positions, own.weights, *sizes, rows, per_task)
                work.add(Launch(kernels.blend, params, tasks))
                x = WordView.dense(target.data, shape)

    return Accepted(build)
