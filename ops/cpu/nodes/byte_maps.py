"""Sums, products and tables of bytes."""

import numpy as np

from ...backend import everything
from ...defs.quantized import FLIP_SIGN
from ...ir.graph import Node
from ...ir.sizes import are_same
from ...ir.types import BYTES, UINT8
from ..kernels import byte_maps as kernels
from ..kernels.byte_results import ByteRounding
from ..launch import Address, Launch
from ..work import Work
from .registry import Accepted, answers
from .rows import as_rows, fills_vectors, walk


@answers("QuantizedSum", "QuantizedProduct", dtypes=(UINT8,))
def sum_or_product(node: Node) -> Accepted:
    is_product = node.op == "QuantizedProduct"
    factors = (node.attrs["factor"], 1.0) if is_product else node.attrs["factors"]
    rounding = ByteRounding.of(node.attrs["rounding"])

    def build(work: Work) -> None:
        y = work.operand(node.output)
        rows, tasks = walk(work, as_rows([*(work.operand(x).broadcast(y.shape) for x in node.operands), y]), 2)
        terms = [kernels.Term(*term) for term in zip(node.attrs["zero_points"], factors, strict=True)]
        params = kernels.Combination(rows, terms, node.attrs["offset"], rounding, len(node.operands), is_product)
        work.add(Launch(kernels.combine_bytes, params, tasks))

    is_one_row = all(are_same(x.type.dims, node.output.type.dims) for x in node.operands)
    return Accepted(build, node.operands if is_one_row or fills_vectors(node.output) else (), everything(node))


@answers("Lookup", dtypes=BYTES)
def lookup(node: Node) -> Accepted:
    table: bytes = node.attrs["table"]

    def build(work: Work) -> None:
        rows, tasks = walk(work, as_rows([work.operand(x) for x in everything(node)]), 4)
        params = kernels.Lookup(rows, Address(np.frombuffer(table, UINT8).copy()), table == FLIP_SIGN)
        work.add(Launch(kernels.look_up, params, tasks))

    return Accepted(build, in_place=node.operands, pitched=everything(node))
