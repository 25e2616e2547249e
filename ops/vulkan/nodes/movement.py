"""Transposes, concatenations, slices, tiles, pads, shuffles and resizing."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from ...backend import everything
from ...defs.movement import pad_sources, shuffle_sources, slice_extent
from ...defs.resize import ResizedAxis, Sampling, resized_axes
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.types import BYTES, FLOAT32, INT32, INT64
from ..tensors import Tensor, quads
from ..work import MAX_ITERATIONS, OfSizes, Work
from .copies import TAKE_RANK, copy, take
from .lines import around
from .registry import MOVABLE, Accepted, Target, answers


def _copy_of(node: Node, view: Callable[[Tensor], Tensor]) -> Accepted:
    def build(work: Work) -> None:
        copy(work, view(work.operand(node.operands[0])), work.operand(node.output))

    return Accepted(build, pitched=everything(node))


def _taken(node: Node, sources: Mapping[int, OfSizes], fill: float = 0) -> Accepted | Declined:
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
        bounds = (bound.type.elements or () for bound in node.operands[1:])
        for axis, start, end, step in zip(node.attrs["axes"], *bounds, node.attrs["steps"], strict=True):
            first, count = slice_extent(x.shape[axis], start, end, step)
            x = x.part(axis % len(x.shape), first, count, step if count != 1 else 1)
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
            inside = work.operand(whole).part(axis, start, end - start)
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
    widths, rank = pads.type.elements or (), x.type.rank
    sources = {
        axis: OfSizes(functools.partial(pad_sources, mode=node.attrs["mode"]), [x.type.sizes[axis], head, tail])
        for axis, (head, tail) in enumerate(zip(widths[:rank], widths[rank:], strict=True))
        if abs(head) + abs(tail)
    }
    return _taken(node, sources, np.full((), node.attrs["value"], x.type.dtype).item())


@answers("ChannelShuffle", attrs="groups axis", dtypes=MOVABLE)
def channel_shuffle(node: Node, target: Target) -> Accepted | Declined:
    shape, axis = node.output.type.sizes, node.attrs["axis"]
    return _taken(node, {axis % len(shape): OfSizes(shuffle_sources, [shape[axis], node.attrs["groups"]])})


def _taps(sampling: Sampling, axis: ResizedAxis, table: int) -> OfSizes:
    """Table 0 has the positions, and table 1 their weights."""

    def make(size: int, count: int, new: float, old: int) -> np.ndarray:
        return sampling.taps(size, count, new / old, axis.region)[table]

    return OfSizes(make, [axis.size, axis.count, *axis.scale])


def _tap_count(sampling: Sampling, axis: ResizedAxis) -> int:
    """Only a filter that widens depends on the scale, and so pins it."""
    return sampling.taps(1, 1, axis.scale.new / axis.scale.old if sampling.antialias else 1)[0].shape[1]


@answers("Resize", attrs="axes sampling", dtypes=(FLOAT32, *BYTES))
def resize(node: Node, target: Target) -> Accepted | Declined:
    source, sampling = node.operands[0], node.attrs["sampling"]
    axes = resized_axes(source.type.sizes, node.operands[1].type, **node.attrs)
    if not axes or sampling.mode == "nearest":
        return _taken(node, {axis: _taps(sampling, resized, 0) for axis, resized in axes.items()})
    if source.type.dtype != FLOAT32:
        return Declined("the shader resizes bytes only by the nearest")
    widths = {axis: _tap_count(sampling, resized) for axis, resized in axes.items()}
    if max(widths.values()) > MAX_ITERATIONS:
        return Declined(f"the shader takes a filter of at most {MAX_ITERATIONS:,} taps")
    # Axes that shrink go first, so that nothing in between is larger than the input or the result.
    order = sorted(axes, key=lambda axis: bool(axes[axis].count > axes[axis].size))

    def build(work: Work) -> None:
        x = work.operand(source)
        for axis in order:
            count, width = axes[axis].count, widths[axis]
            shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
            y = work.operand(node.output) if axis == order[-1] else work.temporary(shape, x.dtype)
            lines, results = around(x, axis), around(y, axis)
            outer, size, inner = lines.shape
            tables = [
                work.table_of_sizes(_taps(sampling, axes[axis], table), (count, width), dtype)
                for table, dtype in enumerate((INT32, FLOAT32))
            ]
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
