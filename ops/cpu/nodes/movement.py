"""Transposes, concatenations, slices, tiles, pads and shuffles."""

import numpy as np

from ...backend import everything
from ...defs.movement import shuffle_sources, slice_extent
from ...ir.graph import Node
from ...ir.tracing import least, most, surely
from ...ir.types import FLOAT32
from ..kernels import grids
from ..launch import Address, longs
from ..operands import WordView
from ..work import Work
from .copies import as_bits, copy, launch_map, listed_axis, padded_axis, take, words, words_or_bytes
from .registry import ALL_BUT_STRINGS, Accepted, answers


@answers("Transpose", dtypes=ALL_BUT_STRINGS)
def transpose(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x, perm = words(work, node.operands[0]), node.attrs["perm"]
        copy(work, x.transpose(*perm, *range(len(perm), len(x.shape))), words(work, node.output))

    return Accepted(build, pitched=everything(node))


@answers("Concat", "Split", dtypes=ALL_BUT_STRINGS)
def concat_or_split(node: Node) -> Accepted:
    is_concat = node.op == "Concat"
    whole, pieces = (node.output, node.operands) if is_concat else (node.operands[0], node.outputs)
    axis = node.attrs["axis"] % whole.type.rank

    def build(work: Work) -> None:
        position = 0
        for piece in (piece for piece in pieces if piece.type.size):
            outside = words(work, piece)
            inside = words(work, whole).part(axis, position, outside.shape[axis])
            position += outside.shape[axis]
            if (inside.data.base is not outside.data.base) or not surely(inside.data.offset == outside.data.offset):
                copy(work, *((outside, inside) if is_concat else (inside, outside)), follows=False)

    return Accepted(build, pitched=everything(node))


@answers("Slice", dtypes=ALL_BUT_STRINGS)
def slice_(node: Node) -> Accepted:
    source, starts, ends = node.operands

    def build(work: Work) -> None:
        x = words(work, source)
        bounds = starts.type.elements or (), ends.type.elements or ()
        for axis, start, end, step in zip(node.attrs["axes"], *bounds, node.attrs["steps"], strict=True):
            axis %= source.type.rank
            first, count = slice_extent(x.shape[axis], start, end, step)
            x = x.part(axis, first, count, step if abs(step) < 2**48 else 1)  # a longer step is never taken
        copy(work, x, words(work, node.output))

    return Accepted(build, pitched=everything(node))


@answers("Expand", dtypes=ALL_BUT_STRINGS)
def expand(node: Node) -> Accepted:
    def build(work: Work) -> None:
        y = words(work, node.output)
        copy(work, words(work, node.operands[0]).broadcast(y.shape), y)

    return Accepted(build, pitched=everything(node))


@answers("Tile", dtypes=ALL_BUT_STRINGS)
def tile(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x, y = words(work, node.operands[0]), words(work, node.output)
        shape = tuple(n for size, tiled in zip(x.shape, y.shape, strict=True) for n in (tiled // size, size))
        strides = tuple(n for stride in x.strides for n in (0, stride))
        copy(work, WordView(x.data, shape, strides), WordView.dense(y.data, shape))

    return Accepted(build)


def padded_axes(pad: Node, x: WordView) -> tuple[WordView, dict[int, grids.AxisMap]]:
    """The input as the Pad crops it, and a map for each axis that it changes."""
    widths, rank, maps = pad.operands[1].type.elements or (), pad.output.type.rank, {}
    mode = {"constant": grids.ZEROS, "edge": grids.EDGE, "wrap": grids.WRAP, "reflect": grids.REFLECT}[
        pad.attrs["mode"]
    ]
    for axis, (head, tail) in enumerate(zip(widths[:rank], widths[rank:], strict=True)):
        if surely(head == 0) and surely(tail == 0):
            continue
        if mode != grids.ZEROS:  # cropping comes first, so what it removes is not copied
            x = x.part(axis, most(-head, 0), x.shape[axis] + least(head, 0) + least(tail, 0))
            head, tail = most(head, 0), most(tail, 0)
        maps[axis] = padded_axis(x, axis, head, tail, mode)
    return x, maps


@answers("Pad", dtypes=ALL_BUT_STRINGS)
def pad(node: Node) -> Accepted:
    source, dtype = node.operands[0], node.output.type.dtype
    value = node.attrs["value"] if node.attrs["mode"] == "constant" else 0
    fill_bytes = np.full(1, value, dtype).tobytes()
    if dtype != FLOAT32 and len(fill_bytes) > 1 and any(fill_bytes):
        return Accepted(lambda work: _fill_and_copy(work, node))
    fill = value if dtype == FLOAT32 else fill_bytes[0]

    def build(work: Work) -> None:
        x, maps = padded_axes(node, words_or_bytes(work, source))
        take(work, x, maps or {0: padded_axis(x, 0)}, words_or_bytes(work, node.output), fill)

    return Accepted(build)


def _fill_and_copy(work: Work, pad: Node) -> None:
    """For a fill value that is neither a float32 nor a byte."""
    (source, widths), dtype = pad.operands, pad.output.type.dtype
    fill = WordView.dense(Address(np.full(1, pad.attrs["value"], dtype)), ())
    launch_map(work, "Cast", [fill], work.operand(pad.output), [as_bits(dtype.itemsize)] * 2)
    x, y = words(work, source), words(work, pad.output)
    for axis, head in enumerate((widths.type.elements or ())[: source.type.rank]):
        skipped, first = most(-head, 0), most(head, 0)
        count = least(x.shape[axis] - skipped, y.shape[axis] - first)
        if count <= 0:
            return
        x, y = x.part(axis, skipped, count), y.part(axis, first, count)
    copy(work, x, y)


@answers("ChannelShuffle", dtypes=ALL_BUT_STRINGS)
def channel_shuffle(node: Node) -> Accepted:
    axis, groups = node.attrs["axis"] % node.output.type.rank, node.attrs["groups"]

    def by_table(work: Work) -> None:
        x, y = (words(work, value) for value in everything(node))
        sources = shuffle_sources(int(x.shape[axis]), groups)
        take(work, x, {axis: listed_axis(x, axis, len(sources), longs(sources))}, y)

    def as_transpose(work: Work) -> None:
        x, y = (words(work, value) for value in everything(node))
        size = x.shape[axis] // groups
        shape = (*x.shape[:axis], size, groups, *x.shape[axis + 1 :])

        def split(view: WordView, *steps: int) -> WordView:
            inner = (step * view.strides[axis] for step in steps)
            return WordView(view.data, shape, (*view.strides[:axis], *inner, *view.strides[axis + 1 :]))

        copy(work, split(x, 1, size), split(y, groups, 1))

    is_narrow = node.output.type.dtype.itemsize < 4
    return Accepted(as_transpose, pitched=everything(node)) if is_narrow else Accepted(by_table)
