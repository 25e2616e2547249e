"""Matrix products in the forms that kernels run best."""

from ...ops.defs.epilogue import RESIDUAL
from ...ops.ir.declined import Declined
from ...ops.ir.graph import Graph, Node, Value
from ...ops.ir.types import FLOATS
from ..rewriting.context import Context
from ..rewriting.pattern import Const, Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from .noops import remove_no_ops
from .shapes import simplify_shapes
from .transposes import swap_of


@rule(Match("MatMul", Operand("x"), Const("w"), name="product"))
def constant_matrix_is_a_layer(site: Site, product: Node, x: Value, w: Value) -> Outcome:
    """x @ w == dense(x, w.T), whose weights are packed once and which can take a bias and an activation."""
    if w.type.rank != 2 or w.type.dtype not in FLOATS:
        return Declined(f"{w!r} is not one matrix of floats")
    if product.attrs["transpose_a"]:
        return Declined("the left operand is transposed")
    return site.add("Dense", x, w if product.attrs["transpose_b"] else site.fold("Transpose", w, perm=(1, 0)))


_TRANSPOSED = Match("Transpose", Operand("x"), name="transpose", shared=True)


@rule(Match("MatMul", _TRANSPOSED, Operand(), name="product", commutative=True))
def transpose_is_a_flag(site: Site, product: Node, transpose: Node, x: Value) -> Outcome:
    """A product reads either operand with its last two axes exchanged at no cost."""
    if tuple(transpose.attrs["perm"]) != swap_of(x.type.rank - 2, x.type.rank):
        return Declined("the Transpose does not exchange just the last two axes")
    a, b = product.operands
    if a is transpose.output:
        return site.rebuild(product, x, b, transpose_a=not product.attrs["transpose_a"]).output
    return site.rebuild(product, a, x, transpose_b=not product.attrs["transpose_b"]).output


_ROWS = Match("Reshape", Operand("x"), Const("rows"), name="inner", shared=True)


@rule(Match("DynamicQuantize", _ROWS))
def quantize_before_flattening(site: Site, inner: Node, x: Value, rows: Value) -> Outcome:
    """The range of a tensor does not depend on its shape, so the Reshape can lie next to the layer."""
    if inner.output.type.rank != 2 or x.type.rank <= 2:
        return None
    quantized, *parameters = site.node("DynamicQuantize", x).outputs
    return [site.rebuild(inner, quantized, rows).output, *parameters]


@rule(Match("Reshape", Match(("BlockDense", "Dense", "QuantizedDense"), _ROWS, name="layer"), name="outer"))
def layer_takes_any_rank(site: Site, outer: Node, layer: Node, inner: Node, x: Value, rows: Value) -> Outcome:
    """dense(x as rows) == dense(x) as rows. Gemm takes only matrices, so exporters reshape before and after it."""
    matrix, target = inner.output.type, outer.operands[1]
    width = x.type.shape[-1] if x.type.rank > 2 else None
    is_sure = rows.type.content == (-1, width) or (x.type.is_sized and matrix.shape[1:] == (width,))
    if not width or not is_sure or layer.input(RESIDUAL):
        return Declined("the first Reshape does more than to join the leading axes")
    if outer.attrs["zero_copies"] and 0 in (target.type.content or [0]):
        return Declined("the second Reshape may copy sizes from the rows")
    return site.rebuild(outer, site.rebuild(layer, x, *layer.inputs[1:]).output, target).output


def unflatten_layers(graph: Graph, context: Context) -> Graph:
    unflattened = Rules(quantize_before_flattening, layer_takes_any_rank)(graph, context)
    return graph if unflattened.nodes == graph.nodes else remove_no_ops(simplify_shapes(unflattened, context), context)


matmul_to_dense = Rules(constant_matrix_is_a_layer)
fold_transposes_into_matmul = Rules(transpose_is_a_flag)
