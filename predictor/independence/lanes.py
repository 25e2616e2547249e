"""The lanes of each op: the axes along which it treats every position alike and apart from the others.

A rule gives, for each input of a sized node, the axis of the outputs that each of its axes becomes. None is an axis
that the op works along, and so is any that is left out. An input that only sets the outputs' sizes is `SIZES`.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from ...ops.defs.movement import slice_range
from ...ops.defs.quantized_layers import QUANTIZED_LAYERS
from ...ops.ir.graph import Node, Value, constant

Axes = Sequence[int | None]
Rule = Callable[[Node], Sequence[Axes]]

SIZES: Axes = [None]
"""Told by its identity."""

_RULES: dict[str, Rule] = {}


def lanes(node: Node) -> list[Axes] | None:
    """One entry for each input, or None for an op without a rule."""
    rule = _broadcast if node.definition.kind == "elementwise" else _RULES.get(node.op)
    return None if rule is None else [*rule(node), *[()] * len(node.inputs)][: len(node.inputs)]


def _rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def _rank(node: Node) -> int:
    return node.operands[0].type.rank


def _all_but(node: Node, axes: Collection[int]) -> Axes:
    along = {axis % _rank(node) for axis in axes}
    return [None if axis in along else axis for axis in range(_rank(node))]


def _aligned(x: Value | None, axes: Axes) -> Axes:
    """For an input that broadcasts against a tensor with these axes."""
    return axes[len(axes) - x.type.rank :] if x else ()


@_rule("BitCast", "CheckFinite", "CutStrings", "HashIds", "MatchStrings")
@_rule("ChangeCase", "FindWords", "JoinStrings", "MatchPattern", "MurmurHash", "ReadNumbers", "SpellNumbers")
def _broadcast(node: Node) -> list[Axes]:
    return [_aligned(x, range(node.outputs[0].type.rank)) for x in node.inputs]


@_rule("Dequantize", "Quantize")
def _quantizing(node: Node) -> list[Axes]:
    axis, is_blocked = node.attrs["axis"], node.attrs["block_size"] > 0
    apart = _all_but(node, [axis] * is_blocked)
    parameters = node.operands[1:]
    return [apart, *(() if x.type.rank == 0 else apart if is_blocked else [axis % _rank(node)] for x in parameters)]


@_rule("DynamicQuantize")
def _whole_tensor(node: Node) -> list[Axes]:
    """One scale spans all rows."""
    return []


@_rule("Accumulate", "ChannelShuffle", "LRN", "LRNScale", "Softmax", "TopK")
def _along_axis(node: Node) -> list[Axes]:
    return [_all_but(node, [node.attrs["axis"]])]


@_rule("EncodeRows", "JoinRows", "LayerNorm")
def _along_last_axis(node: Node) -> list[Axes]:
    return [_all_but(node, [-1])]


@_rule("DecodeRows")
def _decode_rows(node: Node) -> list[Axes]:
    return [range(_rank(node)), [0]] if node.input(1) else [_all_but(node, [-1])]


@_rule("ArgMax", "ArgMin", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
def _reduction(node: Node) -> list[Axes]:
    axes = _all_but(node, node.attrs["axes"] if "axes" in node.attrs else [node.attrs["axis"]])
    kept = [axis for axis in axes if axis is not None]
    return [axes if node.attrs["keepdims"] else [None if axis is None else kept.index(axis) for axis in axes]]


@_rule("Det", "Inverse")
def _det(node: Node) -> list[Axes]:
    return [_all_but(node, [-2, -1])]


@_rule("DFT")
def _dft(node: Node) -> list[Axes]:
    return [_all_but(node, [node.attrs["axis"], -1])]


@_rule("ChannelAffine")
def _channel_affine(node: Node) -> list[Axes]:
    channels = [node.attrs["axis"] % _rank(node)]
    return [range(_rank(node)), channels, channels]


@_rule("AveragePool", "MaxPool", "QuantizedAveragePool")
def _pool(node: Node) -> list[Axes]:
    first = 1 if node.attrs["channels_last"] else 2
    return [_all_but(node, range(first, first + _rank(node) - 2))]


@_rule("Buckets", "CountNgrams", "CountTokens", "CouplePairs", "SquaredDistances", "TreeEnsemble")
def _first_axis(node: Node) -> list[Axes]:
    return [[0]]


@_rule("BlockDense", "Conv", "ConvTranspose", "Dense", "InstanceNorm", *QUANTIZED_LAYERS.values())
def _layer(node: Node) -> list[Axes]:
    """A residual may add axes in front."""
    rank = node.output.type.rank
    first = rank - _rank(node)
    apart = range(first, rank - 1 if node.op.endswith("Dense") else first + 1)
    return [apart, (), (), _aligned(node.input(3), [axis if axis < apart.stop else None for axis in range(rank)])]


@_rule("MatMul", "MatMulInteger")
def _matmul(node: Node) -> list[Axes]:
    rank = node.output.type.rank
    rows = [rank - 2, None][:: -1 if node.attrs.get("transpose_a") else 1]
    columns = [None, rank - 1][:: -1 if node.attrs.get("transpose_b") else 1]
    sides = [[*range(rank - 2), *rows], [*range(rank - 2), *columns]]
    return [_aligned(x, sides[index % 2]) for index, x in enumerate(node.inputs)]  # then each side's zero points


@_rule("Attention")
def _attention(node: Node) -> list[Axes]:
    has_own_keys = node.attrs["heads"] == node.attrs["kv_heads"] and all(x.type.rank == 4 for x in node.operands[:3])
    apart = [0, 1 if has_own_keys else None, None, None]
    return [apart, apart, apart, _aligned(node.input(3), apart), _aligned(node.input(4), apart), [0]]


@_rule("Rotary")
def _rotary(node: Node) -> list[Axes]:
    positions = _rank(node) - 2
    return [range(_rank(node) - 1), [0, positions], [0, positions]]


@_rule("ExtendCache")
def _extend_cache(node: Node) -> list[Axes]:
    return [[0], [0], [0]]


@_rule("Recurrence")
def _recurrence(node: Node) -> list[Axes]:
    """With byte weights, the state's one scale spans all rows."""
    return [] if node.input(6) else [[None, 1], (), (), [None, 1], [None, 1], [1]]


@_rule("GridSample", "Keypoints", "RefineBoxes")
def _paired_first_axes(node: Node) -> list[Axes]:
    return [[0], [0]]


@_rule("Resize")
def _resize(node: Node) -> list[Axes]:
    (x, target), sampling = node.operands, node.attrs["sampling"]
    is_sized = target.type.dtype.kind != "f"
    is_exact = not sampling.region and (not is_sized or sampling.aspect == "stretch")
    pairs = zip(node.attrs["axes"], target.array.tolist(), strict=True)
    changed = [axis for axis, to in pairs if not is_exact or to != (x.type.sizes[axis] if is_sized else 1)]
    return [_all_but(node, changed), SIZES if is_sized and is_exact else ()]


@_rule("Transpose")
def _transpose(node: Node) -> list[Axes]:
    return [[node.attrs["perm"].index(axis) for axis in range(_rank(node))]]


@_rule("Concat")
def _concat(node: Node) -> list[Axes]:
    """Even its own axis will do, as for Split and Tile, since the proof sees to it that each part has whole batches."""
    return [range(_rank(node))] * len(node.inputs)


@_rule("Expand", "Split", "Tile")
def _repeat_or_cut(node: Node) -> list[Axes]:
    return [_aligned(node.inputs[0], range(node.outputs[0].type.rank)), SIZES]


@_rule("Slice")
def _slice(node: Node) -> list[Axes]:
    x, starts, ends = node.operands
    cuts = zip(node.attrs["axes"], starts.array.flat, ends.array.flat, node.attrs["steps"], strict=True)
    sizes = x.type.sizes
    changed = [axis for axis, *bounds in cuts if slice_range(sizes[axis], *map(int, bounds)) != range(sizes[axis])]
    return [_all_but(node, changed), (), SIZES]


@_rule("Pad")
def _pad(node: Node) -> list[Axes]:
    return [_all_but(node, np.flatnonzero(node.operands[1].array).tolist())]  # the tails' positions wrap to their axes


@_rule("Gather", "GatherPaired")
def _gather(node: Node) -> list[Axes]:
    axis, rank = node.attrs["axis"] % _rank(node), node.output.type.rank
    rest = rank - (_rank(node) - axis - 1)
    return [[*range(axis), None, *range(rest, rank)], range(axis if node.op == "Gather" else 0, rest)]


@_rule("BlockGather")
def _packed_rows(node: Node) -> list[Axes]:
    return [(), range(node.output.type.rank - 1)]


@_rule("GatherElements", "ScatterElements")
def _by_elements(node: Node) -> list[Axes]:
    """Where the indices are smaller than the data, they reach only the first positions."""
    x, indices = (value.type.sizes for value in node.operands[:2])
    uneven = [axis for axis, size in enumerate(x) if size != indices[axis]]
    return [_all_but(node, [node.attrs["axis"], *uneven])] * 3


@_rule("GatherND")
def _gather_nd(node: Node) -> list[Axes]:
    *listed, depth = node.operands[1].type.sizes
    shared = range(node.attrs["batch_axes"])
    return [[*shared, *[None] * depth, *range(len(listed), node.output.type.rank)], range(len(listed))]


@_rule("ScatterND")
def _scatter_nd(node: Node) -> list[Axes]:
    """An assignment to `x[:, ...]` is exported with coordinates that begin with their own position."""
    indices = with_relative_coordinates(node).operands[1]
    return [[0]] * 3 if indices is not node.operands[1] and not indices.array[..., 0].any() else []


def with_relative_coordinates(node: Node) -> Node:
    """If a ScatterND has known coordinates for each position of the first axis, count the first from there."""
    if node.op != "ScatterND":
        return node
    x, indices, updates = node.operands
    if not indices.is_constant or indices.type.rank < 2 or indices.type.sizes[0] != x.type.sizes[0]:
        return node
    relative = indices.array.copy()
    relative[..., 0].T[...] -= np.arange(len(relative), dtype=relative.dtype)
    return replace(node, inputs=(x, constant(relative), updates))


@_rule("OneHot")
def _one_hot(node: Node) -> list[Axes]:
    return [range(_rank(node))]


@_rule("Find")
def _find(node: Node) -> list[Axes]:
    return [(), range(node.output.type.rank)]


@_rule("SegmentReduce")
def _segment_reduce(node: Node) -> list[Axes]:
    """The first axis is a lane only if each row's lengths cover that row's entries, which the proof demands."""
    is_picked = node.input(2) is not None
    return [() if is_picked else [0], [0], [0], [0], () if is_picked else [0]]
