"""Einsum, as a series of matrix products."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.sizes import may_equal
from ..table import operator
from .common import like, positions, reshape, size, transpose, vector


class _Term(NamedTuple):
    """A tensor with a label for each axis. Those of an ellipsis are numbers, which count from its end."""

    value: Value
    labels: list[str]


@operator("Einsum", widens=True)
def einsum(b: Builder, *inputs: Value, equation: str) -> Value:
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    require(len(texts) == len(inputs), f"'{equation}' is not an equation for {len(inputs)} inputs")
    terms = [
        _Term(x, _labels(text, x.type.rank - len(text.replace("...", ""))))
        for text, x in zip(texts, inputs, strict=True)
    ]
    for text, term in zip(texts, terms, strict=True):
        require(len(term.labels) == term.value.type.rank, f"'{text}' does not fit {{0}}", term.value.type)
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    every = {label for term in terms for label in term.labels}
    wanted = _labels(right, sum(label.isdigit() for label in every))
    require(len(every.intersection(wanted)) == len(wanted), f"the result of '{equation}' has a new or repeated label")

    result = _diagonals(b, terms[0])
    for position, term in enumerate(terms[1:], 2):
        needed = [*wanted, *(label for later in terms[position:] for label in later.labels)]
        result = _contracted(b, result, _diagonals(b, term), needed)
    return _arranged(b, _summed(b, result, wanted), wanted)


def _labels(text: str, ellipsis_rank: int) -> list[str]:
    require(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", text), f"'{text}' is not a term of an equation")
    head, ellipsis, tail = text.partition("...")
    return [*head, *map(str, reversed(range(ellipsis_rank if ellipsis else 0))), *tail]


def _diagonals(b: Builder, term: _Term) -> _Term:
    """With each label once."""
    x, labels = term.value, list(term.labels)
    for axis in reversed(range(len(labels))):
        first = labels.index(labels[axis])
        if first != axis:
            require(may_equal(x.type.shape[first], x.type.shape[axis]), "{0} has no such diagonal", x.type)
            diagonal = b.add("Where", b.add("Equal", positions(b, x, first), positions(b, x, axis)), x, like(x, 0))
            x = b.add("ReduceSum", diagonal, axes=(axis,), keepdims=False)
            del labels[axis]
    return _Term(x, labels)


def _summed(b: Builder, term: _Term, needed: Sequence[str]) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in needed)
    total = b.add("ReduceSum", term.value, axes=axes, keepdims=False) if axes else term.value
    return _Term(total, [label for label in term.labels if label in needed])


def _arranged(b: Builder, term: _Term, labels: Sequence[str]) -> Value:
    return transpose(b, term.value, map(term.labels.index, labels))


def _stretched(b: Builder, term: _Term, other: _Term, labels: Sequence[str]) -> _Term:
    """A size of one broadcasts, even along the axes that a product sums over."""
    sizes: list[int | Value] = [1] * len(term.labels)
    for label in labels:
        axis, other_axis = term.labels.index(label), other.labels.index(label)
        if may_equal(term.value.type.shape[axis], 1) and other.value.type.shape[other_axis] != 1:
            sizes[axis] = size(b, other.value, other_axis)
    if all(isinstance(length, int) for length in sizes):
        return term
    return term._replace(value=b.add("Expand", term.value, vector(b, *sizes)))


def _contracted(b: Builder, x: _Term, y: _Term, needed: Sequence[str]) -> _Term:
    x, y = _summed(b, x, [*needed, *y.labels]), _summed(b, y, [*needed, *x.labels])
    batch = [label for label in x.labels if label in y.labels and label in needed]
    inner = [label for label in x.labels if label in y.labels and label not in needed]
    x, y = _stretched(b, x, y, inner), _stretched(b, y, x, inner)
    rows, columns = ([label for label in term.labels if label not in batch + inner] for term in (x, y))

    def matrices(term: _Term, first: list[str], second: list[str]) -> Value:
        value, middle = _arranged(b, term, batch + first + second), len(batch) + len(first)
        merged = b.fold("MergeAxes", value, start=middle, stop=value.type.rank)
        return b.fold("MergeAxes", merged, start=len(batch), stop=middle)

    product = b.add("MatMul", matrices(x, rows, inner), matrices(y, inner, columns))
    if len(rows) != 1 or len(columns) != 1:
        own = [
            size(b, term.value, term.labels.index(label)) for term, side in ((x, rows), (y, columns)) for label in side
        ]
        product = reshape(b, product, *(size(b, product, axis) for axis in range(len(batch))), *own)
    return _Term(product, batch + rows + columns)
