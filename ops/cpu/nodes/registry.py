"""Which ops have kernels."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.types import BOOL, FLOAT32, NUMBERS
from ..work import Work


class Accepted(NamedTuple):
    """How a node will be launched; see `backend.Kernel`."""

    build: Callable[[Work], None]
    in_place: Collection[Value] = ()
    pitched: Collection[Value] = ()


Answer = Callable[[Node], Accepted | Declined]
ANSWERS: dict[str, Answer] = {}

ALL_BUT_STRINGS = (*NUMBERS, BOOL)

_BY_DTYPE: dict[str, dict[np.dtype, Answer]] = {}


def answers(*ops: str, dtypes: Collection[np.dtype] = (FLOAT32,)) -> Callable[[Answer], Answer]:
    """Register the decorated function for nodes whose first input has one of `dtypes`. Another may take others."""

    def register(answer: Answer) -> Answer:
        for op in ops:
            by_dtype = _BY_DTYPE.setdefault(op, {})
            by_dtype.update(dict.fromkeys(dtypes, answer))
            ANSWERS[op] = _answer
        return answer

    return register


def _answer(node: Node) -> Accepted | Declined:
    dtype, by_dtype = node.operands[0].type.dtype, _BY_DTYPE[node.op]
    if dtype in by_dtype:
        return by_dtype[dtype](node)
    return Declined(f"the input is {dtype}; the kernel takes {' or '.join(map(str, by_dtype))}")
