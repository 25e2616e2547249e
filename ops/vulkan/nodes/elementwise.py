"""Elementwise ops, chains of them, and casts."""

from collections.abc import Sequence

from ...backend import everything
from ...defs.elementwise import Instruction
from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.types import BOOL
from ..shaders.maps import MAPS, attr_pair
from ..tensors import AS_FLOATS, AS_WORDS
from ..work import Work
from .chains import Expression, Link, evaluate, scalar
from .registry import MOVABLE, Accepted, Target, answers


def _term(work: Work, x: Value) -> Expression:
    """A zero stays in memory, since Mesa takes a product with a literal one to be zero, even of NaN or infinity."""
    return scalar(x.array.item()) if x.is_constant and x.type.size == 1 and x.array.any() else work.operand(x)


@answers("Elementwise", *MAPS, attrs="program broadcast alpha beta gamma low high", dtypes=AS_FLOATS)
def elementwise(node: Node, target: Target) -> Accepted | Declined:
    single = Instruction(node.op, tuple(range(len(node.inputs))), tuple(node.attrs.items()))
    program: Sequence[Instruction] = node.attrs.get("program", [single])
    if missing := [link.op for link in program if link.op not in MAPS]:
        return Declined(f"there is no shader for {missing[0]}")

    def build(work: Work) -> None:
        terms = [_term(work, x) for x in node.operands]
        for link in program:
            terms.append(Link(link.op, [terms[index] for index in link.operands], attr_pair(link.attrs)))
        evaluate(work, terms[-1], work.operand(node.output))

    return Accepted(build, in_place=node.operands, pitched=everything(node))


@answers("ChannelAffine", attrs="axis")
def channel_affine(node: Node, target: Target) -> Accepted:
    def build(work: Work) -> None:
        x, *vectors = map(work.operand, node.operands)
        scale, shift = (vector.along(node.attrs["axis"], len(x.shape)) for vector in vectors)
        evaluate(work, Link("Add", [Link("Mul", [x, scale]), shift]), work.operand(node.output))

    return Accepted(build, in_place=node.operands[:1], pitched=everything(node))


@answers("Cast", attrs="to", dtypes=MOVABLE)
def cast(node: Node, target: Target) -> Accepted | Declined:
    [source], to = node.operands, node.attrs["to"]
    if to not in AS_FLOATS:
        return Declined(f"the result is {to}; the shader casts to float32 and bool")

    def build(work: Work) -> None:
        x, y = work.operand(source), work.operand(node.output)
        if source.type.dtype in AS_WORDS:
            tensors, words = [x.words(), None, None, y], x.dtype.itemsize // 4
            work.dispatch("from_integers", tensors, y.size, X_WORDS=words, TO_BOOLEAN=to == BOOL, count=y.size)
        else:
            evaluate(work, Link("Not", [Link("Not", [x])]) if to == BOOL else x, y)

    return Accepted(build)
