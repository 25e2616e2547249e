"""Matrices behind a Dequantize stay packed, for the products and the lookups that read them."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...ops.defs.blocks import BlockMatrix, pack, portions
from ...ops.ir.declined import Declined
from ...ops.ir.graph import Graph, Node, Value, constants_of, derived
from ...ops.ir.rounding import ceil_div
from ...ops.ir.types import BYTES, FLOAT32, UINT8, TensorType
from ..rewriting.context import Context
from ..rewriting.pattern import Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule


@rule(Match("MatMul", Operand("x"), Operand("w"), name="product"))
def product_reads_codes(site: Site, product: Node, x: Value, w: Value) -> Outcome:
    """x @ dequantize(q) == block_dense(x, q.T)."""
    matrix = None if product.attrs["transpose_a"] else _matrix_behind(site, w, not product.attrs["transpose_b"])
    return _dense(site, x, matrix) if isinstance(matrix, BlockMatrix) else matrix


@rule(Match("Dense", Operand("x"), Operand("w"), name="layer"))
def layer_reads_codes(site: Site, layer: Node, x: Value, w: Value) -> Outcome:
    """dense(x, dequantize(q)) == block_dense(x, q)."""
    matrix = _matrix_behind(site, w, is_transposed=False)
    if not isinstance(matrix, BlockMatrix):
        return matrix
    return _dense(site, x, matrix, layer.input(2), layer.input(3), **layer.attrs)


@rule(Match("Gather", Operand("table"), Operand("indices"), name="lookup"))
def lookup_reads_codes(site: Site, lookup: Node, table: Value, indices: Value) -> Outcome:
    """dequantize(q)[indices] == block_gather(q, indices)."""
    matrix = _matrix_behind(site, table, is_transposed=False) if lookup.attrs["axis"] in (0, -2) else None
    if not isinstance(matrix, BlockMatrix):
        return matrix
    return site.add(
        "BlockGather", matrix.codes, indices, *matrix.operands[1:], wrap=lookup.attrs["wrap"], **matrix.attrs
    )


def _dense(
    site: Site, x: Value, matrix: BlockMatrix, bias: Value | None = None, residual: Value | None = None, **attrs: Any
) -> Value:
    return site.add("BlockDense", x, matrix.codes, bias, residual, *matrix.operands[1:], **matrix.attrs, **attrs)


def _matrix_behind(site: Site, w: Value, is_transposed: bool) -> BlockMatrix | Declined | None:
    """The packed form of `w` or of its transpose, if that comes from constant bytes."""
    node = site.view.producer(w)
    if node is None or node.op != "Dequantize" or not all(x.is_constant for x in node.operands):
        return None
    stored, scale, zero = node.operands
    if stored.type.rank != 2 or stored.type.dtype not in BYTES or not stored.type.size:
        return Declined(f"{stored!r} is not one matrix of bytes")
    rows, depth = stored.type.sizes[:: -1 if is_transposed else 1]
    block_size = depth
    if scale.type.size > 1 or zero.type.size > 1:
        runs_along_depth = node.attrs["axis"] % 2 != is_transposed
        if runs_along_depth != bool(node.attrs["block_size"]):
            return Declined("the scales are neither one for each row, nor for blocks along the rows")
        block_size = node.attrs["block_size"] or depth
    shape = rows, ceil_div(depth, block_size)
    bits, offset = _fewest_bits(stored)

    def by_row(x: Value) -> np.ndarray:
        return x.array.reshape(-1, 1) if x.type.rank < 2 else x.array.T if is_transposed else x.array

    def codes() -> np.ndarray:
        packed = np.empty((rows, ceil_div(depth * bits, 8)), UINT8)
        for part in portions(rows, depth):
            packed[part] = pack(by_row(stored)[part].view(UINT8) + np.uint8(offset), bits)
        return packed

    def floats(x: Value, added: int) -> Value:
        def make() -> np.ndarray:
            return np.broadcast_to(by_row(x).astype(FLOAT32) + added, shape)

        return derived(f"by row {is_transposed} plus {added}", [x], TensorType(FLOAT32, shape), make, site.constants)

    type_ = TensorType(UINT8, (rows, ceil_div(depth * bits, 8)))
    packed = derived(f"by row {is_transposed} in {bits} bits", [stored], type_, codes, site.constants)
    is_centred = np.all(zero.array == 2 ** (bits - 1) - offset)
    return BlockMatrix(packed, floats(scale, 0), None if is_centred else floats(zero, offset), bits, block_size, depth)


def _fewest_bits(stored: Value) -> tuple[int, int]:
    """Those that hold every number, since 4-bit ones arrive in bytes, and what makes them unsigned."""
    assert stored.constant is not None
    low, high = int(stored.array.min()), int(stored.array.max())
    stored.constant.release()
    forms = ((bits, 2 ** (bits - 1) if stored.type.dtype.kind == "i" else 0) for bits in (2, 4, 8))
    return next((bits, offset) for bits, offset in forms if low + offset >= 0 and high + offset < 2**bits)


def _are_equal(first: BlockMatrix, second: BlockMatrix) -> bool:
    if first.attrs != second.attrs or [x.type.shape for x in first.operands] != [x.type.shape for x in second.operands]:
        return False
    if not all(x.is_constant for x in (*first.operands, *second.operands)):
        return False
    pairs = list(zip(first.operands, second.operands, strict=True))[::-1]  # the scales are the quickest to tell
    are_equal = all(np.array_equal(a.array[rows], b.array[rows]) for a, b in pairs for rows in portions(*a.type.sizes))
    for held in constants_of([*first.operands, *second.operands]):
        held.release()
    return are_equal


def _tied(lookup: Node, matrices: list[BlockMatrix], context: Context) -> Node:
    """A table that is also a layer, by whatever Reshape or Transpose, takes that layer's constants."""
    table = BlockMatrix.of(lookup)
    twin = next((matrix for matrix in matrices if _are_equal(table, matrix)), table)
    tied = lookup.substitute(dict(zip(table.operands, twin.operands, strict=True)))
    if tied is not lookup:
        context.rewrote([lookup], [tied])
    return tied


def keep_weights_packed(graph: Graph, context: Context) -> Graph:
    if any(node.op == "Dequantize" for node in graph.nodes):
        graph = Rules(product_reads_codes, layer_reads_codes, lookup_reads_codes)(graph, context)
    matrices = [BlockMatrix.of(node) for node in graph.nodes if node.op == "BlockDense"]
    nodes = (_tied(node, matrices, context) if node.op == "BlockGather" else node for node in graph.nodes)
    return replace(graph, nodes=tuple(nodes))
