"""Transposes, concatenations, slices, tiles, pads and shuffles."""

import numpy as np

from ...defs.movement import pad_sources, shuffle_sources, slice_range
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.types import FLOAT32
from ..operands import WordView
from ..work import Work
from .copies import copy, take, words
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
            inside = words(work, whole).along(axis, range(position, position + outside.shape[axis]))
            position += outside.shape[axis]
            if (inside.data.base is not outside.data.base) or inside.data.offset != outside.data.offset:
                copy(work, *((outside, inside) if is_concat else (inside, outside)), follows=False)

    return Accepted(build, pitched=everything(node))


@answers("Slice", moves_words=True)
def slice_(node: Node) -> Accepted:
    source, starts, ends = node.operands

    def build(work: Work) -> None:
        x = words(work, source)
        bounds = starts.array.ravel().tolist(), ends.array.ravel().tolist()
        for axis, start, end, step in zip(node.attrs["axes"], *bounds, node.attrs["steps"], strict=True):
            axis %= source.type.rank
            taken = slice_range(x.shape[axis], start, end, step)
            x = x.along(axis, taken if len(taken) > 1 else range(taken.start, taken.start + 1))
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


def padded_axes(pad: Node) -> dict[int, np.ndarray]:
    """For each axis that a Pad changes, the position that each of the new ones copies."""
    source, pads = pad.operands
    widths = enumerate(zip(source.type.sizes, *pads.array.reshape(2, -1).tolist(), strict=True))
    return {axis: pad_sources(n, head, tail, pad.attrs["mode"]) for axis, (n, head, tail) in widths if head or tail}


@answers("Pad", moves_words=True)
def pad(node: Node) -> Accepted | Declined:
    source, value = node.operands[0], node.attrs["value"]
    if source.type.dtype != FLOAT32 and value != 0:
        return Declined("the kernel pads with a float32 value or with zero")
    return Accepted(lambda work: take(work, words(work, source), padded_axes(node), words(work, node.output), value))


@answers("ChannelShuffle", moves_words=True)
def channel_shuffle(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x, axis = words(work, node.operands[0]), node.attrs["axis"] % node.output.type.rank
        sources: dict[int, np.ndarray] = {axis: shuffle_sources(x.shape[axis], node.attrs["groups"])}
        take(work, x, sources, words(work, node.output))

    return Accepted(build)
