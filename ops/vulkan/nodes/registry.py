"""Which ops have shaders, and the reasons to decline that hold for all of them."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...backend import everything, works_on_empty
from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.tracing import most
from ...ir.types import FLOAT32
from ..driver import Limits
from ..tensors import AS_FLOATS, AS_WORDS, stored_dtype
from ..work import Work

MOVABLE = (*AS_FLOATS, *AS_WORDS)
"""For shaders that do not look at elements."""


class Target(NamedTuple):
    """What an answer may depend on."""

    limits: Limits
    floats: np.dtype

    def too_large(self, what: str, nbytes: int) -> Declined | None:
        if nbytes <= self.limits.binding_bytes - self.limits.alignment:
            return None
        return Declined(f"{what} would exceed the {self.limits.binding_bytes:,} bytes that the device binds at once")


class Accepted(NamedTuple):
    """How a node will be dispatched; see `backend.Kernel`."""

    build: Callable[[Work], None]
    in_place: Collection[Value] = ()
    pitched: Collection[Value] = ()
    cut_up: Collection[Value] = ()
    """The constants that are packed or bound in pieces, and whose size the answer has checked itself."""


Answer = Callable[[Node, Target], Accepted | Declined]


class Entry(NamedTuple):
    answer: Answer
    dtypes: Sequence[np.dtype]
    attrs: Collection[str]


ANSWERS: dict[str, Entry] = {}


def answers(*ops: str, attrs: str = "", dtypes: Sequence[np.dtype] = (FLOAT32,)) -> Callable[[Answer], Answer]:
    """Register the decorated function for nodes whose data is one of `dtypes`.

    attrs: the attributes that it heeds, with spaces between them. A node that sets any other is declined.
    """

    def register(function: Answer) -> Answer:
        ANSWERS.update(dict.fromkeys(ops, Entry(function, dtypes, attrs.split())))
        return function

    return register


def answer(node: Node, target: Target) -> Accepted | Declined:
    if node.op not in ANSWERS:
        return Declined(f"there is no shader for {node.op}")
    entry, definition = ANSWERS[node.op], node.definition
    data = [x.type for x in node.inputs[definition.data_inputs] if x]
    if wrong := [x.dtype for x in data if x.dtype not in entry.dtypes]:
        return Declined(f"the input is {wrong[0]}; the shader takes {', '.join(map(str, entry.dtypes))}")
    if works_on_empty(node):
        return Declined("it works on an empty tensor")
    for name, value in node.attrs.items():
        if name not in entry.attrs and (name not in definition.defaults or value != definition.defaults[name]):
            return Declined(f"the shader has no option '{name}'")
    accepted = entry.answer(node, target)
    if isinstance(accepted, Declined):
        return accepted
    bound = [x.type for x in everything(node) if x not in accepted.cut_up]
    largest = most(*(x.size * stored_dtype(x.dtype, target.floats).itemsize for x in bound))
    return target.too_large("one of its tensors", largest) or accepted
