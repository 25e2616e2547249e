"""Transposes, concatenations, slices, tiles, pads and shuffles."""

from ...defs.movement import shuffle_sources, slice_extent
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.tracing import least, most, surely
from ...ir.types import FLOAT32
from ..kernels import grids
from ..launch import longs
from ..operands import WordView
from ..work import Work
from .copies import copy, listed_axis, padded_axis, take, words
from .registry import Accepted, answers, everything


@answers("Transpose", moves_words=True)
def transpose(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x, perm = words(work, node.operands[0]), node.attrs["perm"]
        copy(work, x.transpose(*perm, *range(len(perm), len(x.shape))), words(work, node.output))

    return Accepted(build, pitched=everything(node))


@answers("Concat", "Split", moves_words=True)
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


@answers("Slice", moves_words=True)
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


@answers("Expand", moves_words=True)
def expand(node: Node) -> Accepted:
    def build(work: Work) -> None:
        y = words(work, node.output)
        copy(work, words(work, node.operands[0]).broadcast(y.shape), y)

    return Accepted(build, pitched=everything(node))


@answers("Tile", moves_words=True)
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


@answers("Pad", moves_words=True)
def pad(node: Node) -> Accepted | Declined:
    source, value = node.operands[0], node.attrs["value"]
    if source.type.dtype != FLOAT32 and value != 0:
        return Declined("the kernel pads with a float32 value or with zero")

    def build(work: Work) -> None:
        x, maps = padded_axes(node, words(work, source))
        take(work, x, maps or {0: padded_axis(x, 0)}, words(work, node.output), value)

    return Accepted(build)


@answers("ChannelShuffle", moves_words=True)
def channel_shuffle(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x, axis = words(work, node.operands[0]), node.attrs["axis"] % node.output.type.rank
        sources = shuffle_sources(int(x.shape[axis]), node.attrs["groups"])
        take(work, x, {axis: listed_axis(x, axis, len(sources), longs(sources))}, words(work, node.output))

    return Accepted(build)
