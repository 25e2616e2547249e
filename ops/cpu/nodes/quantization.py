"""Quantize, Dequantize and DynamicQuantize."""

from collections.abc import Iterator

from ...defs.quantization import bounds_of
from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div
from ...ir.tracing import surely
from ...ir.types import INTEGERS
from ..jit.byte_vectors import BYTE_LANES
from ..kernels import quantization as kernels
from ..launch import Address, Launch
from ..operands import WordView
from ..work import Work
from .registry import Accepted, answers
from .rows import as_rows, walk


def _elements(work: Work, value: Value) -> WordView:
    x = work.operand(value)
    return WordView(Address(x.data.base, x.data.offset, value.type.dtype.itemsize), x.shape, x.strides)


def _in_blocks(
    x: WordView, scale: WordView, zero: WordView, y: WordView, axis: int, block_size: int
) -> Iterator[list[WordView]]:
    """The four in one shape, with an axis for the positions in a block: first the whole blocks, and then the rest."""
    whole, rest = x.shape[axis] // block_size, x.shape[axis] % block_size
    for first, count, length in (0, whole, block_size), (whole, 1, rest):
        if surely(count * length == 0):
            continue
        shape, views = (*x.shape[:axis], count, length, *x.shape[axis + 1 :]), []
        for view, is_parameter in (x, False), (scale, True), (zero, True), (y, False):
            strides = view.strides or (0,) * len(x.shape)
            between, within = (strides[axis], 0) if is_parameter else (strides[axis] * block_size, strides[axis])
            strides = (*strides[:axis], between, within, *strides[axis + 1 :])
            views.append(WordView(view.data + first * between, shape, strides))
        yield views


@answers("Quantize")
@answers("Dequantize", dtypes=INTEGERS)
def convert(node: Node) -> Accepted | Declined:
    source, _, zero_point = node.operands
    is_quantize, axis, block_size = node.op == "Quantize", node.attrs["axis"], node.attrs["block_size"]
    stored = (node.output if is_quantize else source).type.dtype
    if is_quantize and stored.itemsize > 2:
        return Declined(f"the result is {stored}; the kernel gives 8 or 16 bits")
    low, high = node.attrs.get("bounds") or bounds_of(stored)

    def build(work: Work) -> None:
        x, scale, zero, y = (_elements(work, value) for value in (*node.operands, node.output))
        if block_size and (scale.shape or zero.shape):
            parts = list(_in_blocks(x, scale, zero, y, axis % len(x.shape), block_size))
        else:
            parts = [[x, *(each.along(axis, len(x.shape)).broadcast(x.shape) for each in (scale, zero)), y]]
        for views in parts:
            rows, tasks = walk(work, as_rows(views), 2)
            is_uniform = surely(rows.cut.columns == 1) or all(surely(x.column_stride == 0) for x in rows.sides[1:3])
            params = kernels.Conversion(rows, low, high, stored.name, zero_point.type.dtype.name, is_uniform)
            work.add(Launch(kernels.quantize if is_quantize else kernels.dequantize, params, tasks, follows=False))

    return Accepted(build, pitched=[x for x in (source, node.output) if x not in node.operands[1:]])


def launch_dynamic_quantize(work: Work, x: Address, count: int, y: Address, scale: Address, zero: Address) -> None:
    """From `count` floats in a row, at least one, to as many bytes, a float32 scale and a byte for the zero point."""
    vectors, tasks = work.split(ceil_div(count, BYTE_LANES), BYTE_LANES // 2)
    extremes = work.temporary(tasks, 2).data
    params = kernels.DynamicQuantization(x, y, scale, zero, extremes, count, vectors * BYTE_LANES, tasks, False)
    if work.threads > 1:  # a task that is alone finds the range itself
        work.add(Launch(kernels.quantize_dynamically, params._replace(only_measures=True), tasks * (tasks > 1)))
    work.add(Launch(kernels.quantize_dynamically, params, tasks))


@answers("DynamicQuantize")
def dynamic_quantize(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x = work.operand(node.operands[0])
        launch_dynamic_quantize(work, x.data, x.size, *(work.operand(y).data for y in node.outputs))

    return Accepted(build)
