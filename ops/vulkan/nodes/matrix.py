"""Dense layers, matrix products and attention."""

import functools
import math

from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.types import BYTES
from ..tensors import Tensor, joined
from ..work import MAX_ITERATIONS, Work
from .byte_layers import byte_table_rows, is_on_bytes, unpackable
from .chains import Expression, Link, evaluate, scalar
from .copies import dense_copy, with_rows
from .layers import EPILOGUE_ATTRS, by_group, column_piece, column_pieces, layer, weight_table
from .lines import LONGEST_LINE, dispatch_lines
from .positions import heads_first, reached_keys
from .products import Epilogue, LayerEpilogue, as_right_factor, multiply
from .registry import Accepted, Target, answers


@answers("Dense", attrs=EPILOGUE_ATTRS)
@answers("QuantizedDense", attrs=f"{EPILOGUE_ATTRS} rounding", dtypes=BYTES)
def dense(node: Node, target: Target) -> Accepted | Declined:
    weights = node.operands[1]
    width, depth = weights.type.sizes
    column_bytes = 4 * byte_table_rows(depth) if is_on_bytes(node) else (depth + 2) * target.floats.itemsize
    pieces = unpackable(node) or column_pieces(target, width, column_bytes)
    if isinstance(pieces, Declined):
        return pieces

    def dispatch(work: Work, x: Tensor, y: Tensor, epilogue: LayerEpilogue) -> None:
        for columns in pieces:
            shape = 1, 1, depth, width
            w = weight_table(
                work, node, "dense", shape, lambda w: w.transpose(1, 0).reshape(1, 1, depth, width), columns
            )
            own = epilogue.with_residual(functools.partial(column_piece, columns=columns))
            multiply(work, by_group(x, 1), w, column_piece(y, columns), own, has_weights=True)

    is_fixed = all(x.is_constant for x in node.inputs[1:3] if x)
    return layer(node, dispatch)._replace(cut_up=[weights] if is_fixed else [])


@answers("MatMul", attrs="transpose_a transpose_b")
def matmul(node: Node, target: Target) -> Accepted:
    def factor(work: Work, index: int, is_transposed: bool) -> Tensor:
        x = work.operand(node.operands[index])
        return x.with_axis_last(len(x.shape) - 2) if is_transposed else x

    def build(work: Work) -> None:
        a = with_rows(work, factor(work, 0, node.attrs["transpose_a"]))
        b = as_right_factor(work, factor(work, 1, node.attrs["transpose_b"]))
        _multiply_batches(work, [a, b, work.operand(node.output)])

    return Accepted(build)


@answers("Attention", attrs="heads kv_heads scale zeroes_nans")
def attention(node: Node, target: Target) -> Accepted | Declined:
    """Two products and a softmax. The first product adds the mask, and its scores stay float32."""
    heads, kv_heads = node.attrs["heads"], node.attrs["kv_heads"]
    queries, keys = (x.type.sizes[-2] for x in node.operands[:2])
    item_bytes = 4 * heads * queries * keys
    if declined := target.too_large("the scores of one batch item", item_bytes):
        return declined
    if keys > LONGEST_LINE:
        return Declined(f"the shader takes at most {LONGEST_LINE:,} keys")
    if (reach := node.input(5)) and queries > MAX_ITERATIONS:
        return Declined(f"the shader takes the reach of at most {MAX_ITERATIONS:,} queries")
    batch = node.output.type.sizes[0]
    items_at_once = target.limits.binding_bytes // item_bytes
    if batch <= items_at_once:
        items_at_once = batch

    def by_head(x: Tensor, count: int) -> Tensor:
        """[batch, key head, query head that shares it, position, feature]."""
        x = heads_first(x, count)
        return x.reshape(x.shape[0], kv_heads, count // kv_heads, *x.shape[2:])

    def build(work: Work) -> None:
        q, y = (by_head(work.operand(x), heads) for x in (node.operands[0], node.output))
        k, v = (by_head(work.operand(x), kv_heads) for x in node.operands[1:3])
        bounds = reach and work.operand(reach).broadcast((batch, queries, 2))
        if bounds:  # a value that no query reaches may be NaN, which a weight of 0 would not hide
            is_read = reached_keys(work, bounds, 1, keys).reshape(batch, 1, 1, keys, 1)
            evaluate(work, _where(is_read, v, 0), v := work.temporary(v.shape, v.dtype))
        k, v = as_right_factor(work, k.with_axis_last(3)), as_right_factor(work, v)
        masks = [_mask(work, work.operand(x), (batch, heads, queries, keys)) for x in node.inputs[3:5] if x]
        room = work.temporary((items_at_once, *q.shape[1:4], keys))
        for turn in range(ceil_div(batch, items_at_once)):
            start = turn * items_at_once
            items, scores = slice(start, start + items_at_once), room[: batch - start]
            added = [by_head(mask, heads)[items] for mask in masks]
            _score(work, [q[items], k[items], scores], float(node.attrs["scale"]), *added)
            lines = scores.reshape(scores.size // keys, keys, 1)
            is_seen = bounds and reached_keys(work, bounds[items], queries, keys)
            if is_seen:
                is_seen = is_seen.reshape(is_seen.shape[0], 1, 1, queries, keys)
                evaluate(work, _where(is_seen, scores, -math.inf), scores)
            dispatch_lines(work, "softmax", [lines, None, None, lines])
            if is_seen:
                evaluate(work, _where(is_seen, scores, 0), scores)
            if node.attrs["zeroes_nans"]:
                evaluate(work, _where(Link("Equal", [scores, scores]), scores, 0), scores)
            _multiply_batches(work, [scores, v[items], y[items]])

    return Accepted(build, pitched=[x for x in node.operands[:3] if x not in node.operands[3:]])


def _where(condition: Expression, x: Tensor, otherwise: float) -> Link:
    return Link("Where", [condition, x, scalar(otherwise)])


def _score(
    work: Work, product: list[Tensor], scale: float, mask: Tensor | None = None, keep: Tensor | None = None
) -> None:
    """`product` is the queries, the keys and the scores."""
    if mask and keep:
        _multiply_batches(work, product, scale)
        evaluate(work, Link("Add", [_where(keep, product[2], 0), mask]), product[2])
    else:
        _multiply_batches(work, [*product, mask] if mask else product, scale)


def _mask(work: Work, mask: Tensor, shape: tuple[int, ...]) -> Tensor:
    if mask.shape[-1:] != shape[-1:]:
        mask = dense_copy(work, mask.broadcast((*mask.shape[:-1], shape[-1])))
    return mask.broadcast(shape)


def _multiply_batches(work: Work, tensors: list[Tensor], scale: float = 1.0) -> None:
    """x, w, y and perhaps a residual, with any number of batch axes."""
    batch = tensors[2].shape[:-2]
    corners = joined(*(x.broadcast((*batch, *x.shape[-2:]))[(*[slice(None)] * len(batch), 0, 0)] for x in tensors))
    if len(corners[0].shape) < 2:
        corners = [x.reshape(1, math.prod(batch)) for x in corners]
    tensors = [
        Tensor(x.data, (*corner.shape, *x.shape[-2:]), (*corner.strides, *x.strides[-2:]))
        for x, corner in zip(tensors, corners, strict=True)
    ]
    if len(corners[0].shape) > 2:
        for index in range(corners[0].shape[0]):
            _multiply_batches(work, [x[index] for x in tensors], scale)
    else:
        x, w, y, *added = tensors
        multiply(work, x, w, y, Epilogue(residual=added[0] if added else None), scale=scale)
