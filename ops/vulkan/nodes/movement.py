"""Transposes, concatenations, slices, tiles, pads, shuffles and resizing."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...defs.movement import pad_sources, shuffle_sources, slice_range
from ...defs.resize import resize_taps
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.types import FLOAT32, INT32, INT64
from ..tensors import Tensor, quads
from ..work import MAX_ITERATIONS, Work
from .copies import TAKE_RANK, copy, take
from .lines import around
from .registry import MOVABLE, Accepted, Target, answers, everything


def _copy_of(node: Node, view: Callable[[Tensor], Tensor]) -> Accepted:
    def build(work: Work) -> None:
        copy(work, view(work.operand(node.operands[0])), work.operand(node.output))

    return Accepted(build, pitched=everything(node))


def _taken(node: Node, sources: Mapping[int, np.ndarray], fill: float = 0) -> Accepted | Declined:
    if not sources:
        return _copy_of(node, lambda x: x)
    if max(sources) >= TAKE_RANK:
        return Declined(f"the shader takes at most {TAKE_RANK} axes")
    return Accepted(lambda work: take(work, work.operand(node.operands[0]), sources, work.operand(node.output), fill))


@answers("Transpose", attrs="perm", dtypes=MOVABLE)
def transpose(node: Node, target: Target) -> Accepted:
    return _copy_of(node, lambda x: x.transpose(*node.attrs["perm"]))


@answers("Expand", dtypes=MOVABLE)
def expand(node: Node, target: Target) -> Accepted:
    return _copy_of(node, lambda x: x.broadcast(node.output.type.sizes))


@answers("Slice", attrs="axes steps", dtypes=MOVABLE)
def slice_(node: Node, target: Target) -> Accepted:
    def sliced(x: Tensor) -> Tensor:
        bounds = (bound.array.ravel().tolist() for bound in node.operands[1:])
        for axis, start, end, step in zip(node.attrs["axes"], *bounds, node.attrs["steps"], strict=True):
            taken = slice_range(x.shape[axis], start, end, step)
            x = x.along(axis % len(x.shape), slice(taken.start, None if taken.stop < 0 else taken.stop, step))
        return x

    return _copy_of(node, sliced)


@answers("Concat", "Split", attrs="axis count", dtypes=MOVABLE)
def concat_or_split(node: Node, target: Target) -> Accepted:
    is_concat = node.op == "Concat"
    whole, pieces = (node.output, node.operands) if is_concat else (node.operands[0], node.outputs)
    axis = node.attrs["axis"] % whole.type.rank

    def build(work: Work) -> None:
        end = 0
        for outside in (work.operand(piece) for piece in pieces if piece.type.size):
            start, end = end, end + outside.shape[axis]
            inside = work.operand(whole).along(axis, slice(start, end))
            if inside.data != outside.data:  # else the planner has put it there
                copy(work, *((outside, inside) if is_concat else (inside, outside)))

    return Accepted(build, pitched=everything(node))


@answers("Tile", dtypes=MOVABLE)
def tile(node: Node, target: Target) -> Accepted:
    def build(work: Work) -> None:
        x, y = work.operand(node.operands[0]), work.operand(node.output)
        shape = [n for size, tiled in zip(x.shape, y.shape, strict=True) for n in (tiled // size, size)]
        copy(work, x.reshape(*(n for size in x.shape for n in (1, size))).broadcast(shape), y.reshape(*shape))

    return Accepted(build)


@answers("Pad", attrs="mode value", dtypes=MOVABLE)
def pad(node: Node, target: Target) -> Accepted | Declined:
    x, pads = node.operands
    if x.type.dtype == INT64 and node.attrs["value"] not in (0, -1):  # both words of these are the same
        return Declined("the shader pads int64 only with 0 or -1")
    sources = {
        axis: pad_sources(x.type.sizes[axis], head, tail, node.attrs["mode"])
        for axis, (head, tail) in enumerate(pads.array.reshape(2, -1).T.tolist())
        if head or tail
    }
    return _taken(node, sources, np.full((), node.attrs["value"], x.type.dtype).item())


@answers("ChannelShuffle", attrs="groups axis", dtypes=MOVABLE)
def channel_shuffle(node: Node, target: Target) -> Accepted | Declined:
    shape, axis = node.output.type.sizes, node.attrs["axis"]
    return _taken(node, {axis % len(shape): shuffle_sources(shape[axis], node.attrs["groups"])})


@answers("Resize", attrs="axes sampling")
def resize(node: Node, target: Target) -> Accepted | Declined:
    source = node.operands[0]
    geometry: list[Any] = [x and x.array for x in node.inputs[1:]]
    taps = resize_taps(source.type.sizes, *geometry, **node.attrs)
    if not taps or node.attrs["sampling"].mode == "nearest":
        return _taken(node, {axis: positions[:, 0] for axis, (positions, _) in taps.items()})
    if any(positions.shape[1] > MAX_ITERATIONS for positions, _ in taps.values()):
        return Declined(f"the shader takes a filter of at most {MAX_ITERATIONS:,} taps")
    # Axes that shrink go first, so that nothing in between is larger than the input or the result.
    order = sorted(taps, key=lambda axis: len(taps[axis][0]) / source.type.sizes[axis])

    def build(work: Work) -> None:
        x = work.operand(source)
        for axis in order:
            positions, weights = taps[axis]
            shape = (*x.shape[:axis], len(positions), *x.shape[axis + 1 :])
            y = work.operand(node.output) if axis == order[-1] else work.temporary(shape, x.dtype)
            lines, results = around(x, axis), around(y, axis)
            (outer, size, inner), (count, width) = lines.shape, positions.shape
            tables = work.table(positions, INT32), work.table(weights, FLOAT32)
            work.dispatch(
                "blend",
                [lines, *tables, results],
                outer * count * quads(inner),
                turns=width + 1,
                outer=outer,
                size=size,
                count=count,
                inner=inner,
                taps=width,
            )
            x = y

    return Accepted(build)
