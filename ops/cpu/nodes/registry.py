"""Which ops have kernels."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.types import FLOAT32, NUMBERS
from ..work import Work


class Accepted(NamedTuple):
    """How a node will be launched; see `backend.Kernel`."""

    build: Callable[[Work], None]
    in_place: Collection[Value] = ()
    pitched: Collection[Value] = ()


Answer = Callable[[Node], Accepted | Declined]
ANSWERS: dict[str, Answer] = {}

_BY_DTYPE: dict[str, dict[np.dtype, Answer]] = {}
_WORDS = tuple(dtype for dtype in NUMBERS if dtype.itemsize in (4, 8))


def answers(
    *ops: str, dtypes: Collection[np.dtype] = (FLOAT32,), moves_words: bool = False
) -> Callable[[Answer], Answer]:
    """Register the decorated function for nodes whose first input has one of `dtypes`. Another may take others.

    A kernel that `moves_words` does not look at them, and takes any dtype of 4 or 8 bytes.
    """

    def register(answer: Answer) -> Answer:
        for op in ops:
            by_dtype = _BY_DTYPE.setdefault(op, {})
            by_dtype.update(dict.fromkeys(_WORDS if moves_words else dtypes, answer))
            ANSWERS[op] = _answer
        return answer

    return register


def _answer(node: Node) -> Accepted | Declined:
    dtype, by_dtype = node.operands[0].type.dtype, _BY_DTYPE[node.op]
    if dtype in by_dtype:
        return by_dtype[dtype](node)
    return Declined(f"the input is {dtype}; the kernel takes {' or '.join(map(str, by_dtype))}")


def everything(node: Node) -> list[Value]:
    return [*node.operands, *node.outputs]
