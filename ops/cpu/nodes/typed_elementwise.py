"""Elementwise ops on other dtypes than float32, comparisons, casts and checks."""

from collections.abc import Sequence

import numpy as np

from ...backend import everything
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.tracing import surely
from ...ir.types import BOOL, FLOAT16, FLOAT64, FLOATS, INTEGERS, STRING
from ..jit.halves import CONVERTS_FLOAT16
from ..kernels.typed_maps import FAULTS
from ..operands import WordView
from ..work import Work
from .copies import as_bits, launch_map
from .registry import ALL_BUT_STRINGS, Accepted, answers

NO_FLOAT16 = Declined("this CPU has no instruction that rounds to float16")


def _mapping(node: Node, op: str, dtypes: Sequence[np.dtype] = ()) -> Accepted | Declined:
    """`dtypes` are what the operands and the result are read as, by default their own."""
    dtypes = dtypes or [x.type.dtype for x in everything(node)]
    if dtypes[-1] == FLOAT16 and not CONVERTS_FLOAT16:
        return NO_FLOAT16

    def build(work: Work) -> None:
        launch_map(work, op, [work.operand(x) for x in node.operands], work.operand(node.output), dtypes)

    # A divisor must survive, for the reference to find its zero.
    return Accepted(build, in_place=node.operands[: 1 if op in FAULTS else None], pitched=everything(node))


@answers("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Sign", "Max", "Min", "Relu", dtypes=(FLOAT64, *INTEGERS))
@answers("Ceil", "Floor", "Round", "Sqrt", "Reciprocal", dtypes=(FLOAT64,))
@answers("Pow", "ShiftLeft", "ShiftRight", dtypes=INTEGERS)
@answers("BitwiseNot", "BitwiseAnd", "BitwiseOr", "BitwiseXor", dtypes=(*INTEGERS, BOOL))
@answers("Not", "And", "Or", "Xor", dtypes=(BOOL,))
@answers("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", dtypes=ALL_BUT_STRINGS)
@answers("CheckFinite", dtypes=FLOATS)
def typed_elementwise(node: Node) -> Accepted | Declined:
    return _mapping(node, node.op)


@answers("ChannelAffine", dtypes=(FLOAT64,))
def channel_affine(node: Node) -> Accepted:
    def build(work: Work) -> None:
        (x, *vectors), y = map(work.operand, node.operands), work.operand(node.output)
        for op, source, vector in zip(("Mul", "Add"), (x, y), vectors, strict=True):
            launch_map(work, op, [source, vector.along(node.attrs["axis"], len(x.shape))], y, [FLOAT64] * 3)

    return Accepted(build, in_place=node.operands[:1], pitched=everything(node))


@answers("Mod", dtypes=INTEGERS)
def mod(node: Node) -> Accepted | Declined:
    return _mapping(node, "TruncatedMod" if node.attrs["truncated"] else "Mod")


@answers("Cast", "AsFloat16", dtypes=ALL_BUT_STRINGS)
def cast(node: Node) -> Accepted | Declined:
    return Declined("the result is text") if node.output.type.dtype == STRING else _mapping(node, "Cast")


@answers("BitCast", dtypes=ALL_BUT_STRINGS)
def bit_cast(node: Node) -> Accepted | Declined:
    return _mapping(node, "Cast", [as_bits(node.output.type.dtype.itemsize)] * 2)


@answers("Where", dtypes=(BOOL,))
def where(node: Node) -> Accepted | Declined:
    dtype = node.output.type.dtype
    if dtype == STRING:
        return Declined("the result is text")
    return _mapping(node, "Where", [BOOL, *[as_bits(dtype.itemsize)] * 3])


@answers("Verify", dtypes=ALL_BUT_STRINGS)
def verify(node: Node) -> Accepted | Declined:
    source, conditions = node.operands
    if conditions.type.dtype != BOOL:
        return Declined(f"the conditions are {conditions.type.dtype}; the kernel takes bool")

    def build(work: Work) -> None:
        if conditions.type.size:
            unread = WordView.dense(work.temporary(ceil_div(conditions.type.size, 4)).data, conditions.type.sizes)
            launch_map(work, "Verify", [work.operand(conditions)], unread, [BOOL, BOOL])
        x, y = work.operand(source), work.operand(node.output)
        if x.data.base is not y.data.base or not surely(x.data.offset == y.data.offset):
            launch_map(work, "Cast", [x], y, [as_bits(source.type.dtype.itemsize)] * 2, follows=False)

    return Accepted(build, in_place=[source], pitched=everything(node))
