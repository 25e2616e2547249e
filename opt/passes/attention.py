"""softmax(scale * q @ k.T + mask) @ v becomes one node, which also parts and joins the heads."""

import functools
import math
from typing import NamedTuple

from ...ops.ir.declined import Declined
from ...ops.ir.fragments import HEADS_FIRST, parted
from ...ops.ir.graph import Graph, Node, Value
from ...ops.ir.types import FLOAT32
from ..rewriting.context import Context
from ..rewriting.pattern import Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from ..rewriting.view import View
from .broadcasting import broadcasts_freely
from .formulas import made_by, number, scaled
from .heads import read_heads_in_place, share_repeated_heads, skip_parted_heads
from .masks import cut_mask_last, drop_whole_scatter, has_no_hidden_row, mask_to_reach
from .noops import cancel_unsqueeze, remove_no_ops
from .redundancy import share_common_subexpressions
from .shapes import simplify_shapes
from .transposes import merge_transposes, swap_of


class _Scores(NamedTuple):
    product: Node
    scale: float
    masks: list[Value]
    keep: Value | None = None


class _Input(NamedTuple):
    """scale * transpose(x, perm)."""

    x: Value
    perm: tuple[int, ...]
    scale: float = 1.0

    @property
    def heads(self) -> int | None:
        return self.x.type.shape[self.perm[1]] if len(self.perm) == 4 else 1


def fuse_attention(graph: Graph, context: Context) -> Graph:
    if all(node.op not in ("Softmax", "Attention") for node in graph.nodes):
        return graph
    fused = _FUSE(graph, context)
    if all(node.op != "Attention" for node in fused.nodes):
        return graph
    # The heads are handed back as the formula had them, and the model's own joining of them now cancels that.
    for tidy in _REFINE, simplify_shapes, _TIDY, share_common_subexpressions:
        fused = tidy(fused, context)
    return fused


@rule(Match("MatMul", Match("Softmax", name="softmax"), name="mix"))
def spelled_out_attention(site: Site, mix: Node, softmax: Node) -> Outcome:
    return _fused(site, mix, softmax, is_guarded=False)


_GUARD = Match(
    "Where", Match("Not", Match("Equal", name="test")), Operand("fill"), Match("Softmax", name="softmax", shared=True)
)


@rule(Match("MatMul", _GUARD, name="mix"))
def attention_with_guard(site: Site, mix: Node, test: Node, fill: Value, softmax: Node) -> Outcome:
    """PyTorch puts zeros in place of the NaN weights of a query whose keys are all masked."""
    weights = softmax.output
    if test.operands != [weights, weights] or number(fill, weights.type.rank) != 0:
        return None
    if site.view.is_output(weights) or len(list(site.view.readers(weights))) > 2:
        return Declined(f"{weights!r} is needed elsewhere")
    return _fused(site, mix, softmax, is_guarded=True)


_ROW_GUARD = Match("Where", Operand("is_hidden"), Operand("fill"), Match("Softmax", name="softmax"), name="guard")


@rule(Match("MatMul", _ROW_GUARD, Operand("v"), name="mix"))
def guard_after_mixing(
    site: Site, mix: Node, guard: Node, is_hidden: Value, fill: Value, softmax: Node, v: Value
) -> Outcome:
    """The standard's Attention zeroes a query whose mask is all -inf. That can come last, if it is needed at all."""
    weights, test = softmax.output, made_by(site.view, is_hidden, "Equal")
    peak = test and made_by(site.view, test.operands[0], "ReduceMax")
    masked = made_by(site.view, softmax.operands[0], "Add")
    if not (test and peak and masked and peak.operands[0] in masked.operands) or mix.attrs["transpose_a"]:
        return None
    mask, rank = peak.operands[0], weights.type.rank
    is_by_row = peak.attrs["keepdims"] and tuple(peak.attrs["axes"]) in ((-1,), (mask.type.rank - 1,))
    if not is_by_row or number(fill, rank) != 0 or number(test.operands[1], rank) != -math.inf:
        return None
    y = site.rebuild(mix, weights, v).output
    return y if has_no_hidden_row(site.view, mask) else site.rebuild(guard, is_hidden, fill, y).output


def _fused(site: Site, mix: Node, softmax: Node, is_guarded: bool) -> Outcome:
    rank = mix.output.type.rank
    scores = _scores(site, softmax.operands[0], depth=4)
    if scores is None:
        return Declined("the scores are not a product that is scaled, then masked, and needed nowhere else")
    product, mask = (
        scores.product,
        functools.reduce(functools.partial(site.add, "Add"), scores.masks) if scores.masks else None,
    )
    is_plain = softmax.attrs["axis"] in (-1, rank - 1) and not mix.attrs["transpose_a"]
    if not is_plain or rank not in (3, 4) or any(x.type.rank != rank for x in (*product.operands, *mix.operands)):
        return Declined("the operands are not batches of matrices with the softmax along their rows")
    if mix.output.type.dtype != FLOAT32:
        return Declined("only float32 is fused")
    q = _input(site.view, product.operands[0], product.attrs["transpose_a"], takes_scales=True)
    k = _input(site.view, product.operands[1], not product.attrs["transpose_b"], takes_scales=True)
    v = _input(site.view, mix.operands[1], mix.attrs["transpose_b"], takes_scales=False)

    masks = [site.add("Unsqueeze", x, axes=(1,)) if rank == x.type.rank == 3 else x for x in (mask, scores.keep) if x]
    is_grouped = q.heads and k.heads == v.heads in (q.heads, 1) and (rank == 3 or q.heads > 1)
    heads, kv_heads = (q.heads, k.heads) if is_grouped else (None, None)
    width = v.x.type.shape[v.perm[-1]]
    inputs = [_laid_out(site, x, may_join=bool(heads and width)) for x in (q, k, v)]
    site.origin = softmax.origin
    attrs = {"heads": heads, "kv_heads": kv_heads, "scale": scores.scale * q.scale * k.scale, "zeroes_nans": is_guarded}
    y = site.add("Attention", *inputs, *masks, **attrs)
    if y.type.rank == rank:
        return y
    return parted(site, y, heads or 1, width or 1)


def _scores(site: Site, value: Value, depth: int) -> _Scores | None:
    node = site.view.producer(value)
    if node is None or depth < 0 or not site.view.is_used_once(value):
        return None
    if node.op == "MatMul":
        return _Scores(node, 1.0, [])
    if step := scaled(site.view, value):
        inner = _scores(site, step[0], depth - 1)
        return inner._replace(scale=inner.scale * step[1]) if inner and not inner.masks else None
    if node.op not in ("Add", "Where") or not broadcasts_freely(node):
        return None
    for x, other in (node.operands[-2:], node.operands[:-3:-1]):
        fill = number(other, x.type.rank)
        if (node.op == "Add" or fill is not None) and (inner := _scores(site, x, depth - 1)):
            if node.op == "Add":
                return inner._replace(masks=[*inner.masks, other])
            if inner.masks:  # it would be added to the fill
                return None
            mask, keep = (_choice(site, node, x, *pair) for pair in ((0, fill or 0), (1, 0)))
            return inner._replace(masks=[mask], keep=keep)
    return None


def _choice(site: Site, where: Node, scores: Value, for_scores: float, for_fill: float) -> Value:
    """The same Where between two numbers."""
    numbers = (for_scores if x is scores else for_fill for x in where.operands[1:])
    return site.add("Where", where.operands[0], *(site.constant(n, scores.type.dtype) for n in numbers))


def _input(view: View, value: Value, is_transposed: bool, takes_scales: bool) -> _Input:
    """What an operand is made from by Transposes and scales."""
    rank = value.type.rank
    found = _Input(value, swap_of(rank - 2, rank) if is_transposed else tuple(range(rank)))
    while True:
        if transpose := made_by(view, found.x, "Transpose"):
            found = _Input(
                transpose.operands[0], tuple(transpose.attrs["perm"][axis] for axis in found.perm), found.scale
            )
        elif takes_scales and (step := scaled(view, found.x)):
            found = _Input(step[0], found.perm, found.scale * step[1])
        else:
            return found


def _laid_out(site: Site, operand: _Input, may_join: bool) -> Value:
    if operand.perm == HEADS_FIRST and may_join:
        return site.add("MergeAxes", operand.x, start=2, stop=4)
    return site.add("Transpose", operand.x, perm=operand.perm)


_FUSE = Rules(drop_whole_scatter, guard_after_mixing, spelled_out_attention, attention_with_guard)
_REFINE = Rules(
    *merge_transposes.rules, cancel_unsqueeze, share_repeated_heads, read_heads_in_place, mask_to_reach, cut_mask_last
)
_TIDY = Rules(*remove_no_ops.rules, skip_parted_heads)
