"""Dispatch elementwise expressions, cutting those that are too large for one shader."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..tensors import Tensor, joined, padded, quads
from ..work import Work

RANK, MAX_INPUTS, MAX_LINKS = 5, 3, 12


@dataclass(eq=False)
class Link:
    """An op on broadcast operands."""

    op: str
    operands: Sequence["Link | Tensor"] = ()
    attrs: tuple[float, float] = (0.0, 0.0)


Expression = Link | Tensor


def scalar(value: float) -> Link:
    return Link("Constant", attrs=(float(value), 0.0))


def evaluate(work: Work, expression: Expression, y: Tensor) -> None:
    """Only the last dispatch writes `y`, so it may be one of the inputs."""
    root = expression if isinstance(expression, Link) else Link("Identity", [expression])
    stored: dict[Link, Tensor] = {}
    for link in _terms(root, stored)[1]:
        while not _fits(*_terms(link, stored)):
            inner = [x for x in link.operands if isinstance(x, Link) and x not in stored]
            largest = max(inner, key=lambda x: _weight(*_terms(x, stored)))
            inputs, links = _terms(largest, stored)
            stored[largest] = work.temporary(_broadcast_shape(inputs))
            _dispatch(work, inputs, links, stored, stored[largest])
    _dispatch(work, *_terms(root, stored), stored, y)


def _broadcast_shape(tensors: Sequence[Tensor]) -> list[int]:
    rank = max((len(x.shape) for x in tensors), default=0)
    axes = zip(*(padded(x.shape, rank, 1) for x in tensors), strict=True)
    return [next((size for size in sizes if size != 1), 1) for sizes in axes]


def _fits(inputs: Sequence[Tensor], links: Sequence[Link]) -> bool:
    return len(inputs) <= MAX_INPUTS and len(links) <= MAX_LINKS


def _weight(inputs: Sequence[Tensor], links: Sequence[Link]) -> float:
    return max(len(inputs) / MAX_INPUTS, len(links) / MAX_LINKS)


def _terms(root: Link, stored: dict[Link, Tensor]) -> tuple[list[Tensor], list[Link]]:
    """What `root` is computed from: tensors, and links in running order."""
    found: dict[Expression, None] = {}
    _visit(root, stored, found)
    return [x for x in found if isinstance(x, Tensor)], [x for x in found if isinstance(x, Link)]


def _visit(term: Expression, stored: dict[Link, Tensor], found: dict[Expression, None]) -> None:
    if isinstance(term, Link) and term not in found:
        for operand in term.operands:
            _visit(_resolved(operand, stored), stored, found)
    found[term] = None


def _resolved(term: Expression, stored: dict[Link, Tensor]) -> Expression:
    return stored.get(term, term) if isinstance(term, Link) else term


def _dispatch(work: Work, inputs: list[Tensor], links: list[Link], stored: dict[Link, Tensor], y: Tensor) -> None:
    slots: dict[Expression, int] = {x: slot for slot, x in enumerate(inputs)}
    slots.update({link: slot for slot, link in enumerate(links, MAX_INPUTS)})
    program: list[float] = []
    for link in links:
        operands = (slots[_resolved(x, stored)] << 8 * position for position, x in enumerate(link.operands))
        program += [sum(operands), *link.attrs]
    _run(work, tuple(link.op for link in links), program, joined(*(x.broadcast(y.shape) for x in inputs), y))


def _run(work: Work, ops: tuple[str, ...], program: list[float], tensors: list[Tensor]) -> None:
    if tensors[-1].strides[-1:] != (1,) or any(x.strides[-1] not in (0, 1) for x in tensors):
        tensors = [x.with_unit_axis() for x in tensors]
    *inputs, y = tensors
    if len(y.shape) > RANK:
        for index in range(y.shape[0]):
            _run(work, ops, program, [x[index] for x in tensors])
        return
    bound = [*inputs, *[None] * (MAX_INPUTS - len(inputs)), y]
    work.dispatch(
        "chain",
        bound,
        math.prod(y.shape[:-1]) * quads(y.shape[-1]),
        turns=len(tensors) + len(ops),
        maps=ops,
        takes_integers=True,
        USED=len(inputs),
        REPEATED=sum(1 << slot for slot, x in enumerate(inputs) if x.strides[-1] == 0),
        LENGTH=len(ops),
        LINK_0=program,
        sizes=padded(y.shape, RANK, 1),
        strides=[stride for x in bound for stride in padded(x.strides[:-1] if x else (), RANK - 1, 0)],
    )
