"""Which features of a tensor another one is made of, however an exporter spelled the cutting and joining."""

from typing import NamedTuple

import numpy as np

from ...ops.ir.graph import Node, Value
from ...ops.ir.types import INT64
from ..rewriting.draft import Draft
from ..rewriting.view import View
from .noops import VIEWS

ROW_AXES = 3
"""Batch, head and position, in some order. The axes after them hold the features."""

_MAX_DEPTH, _MAX_FEATURES = 10, 1 << 14


class Picks(NamedTuple):
    """Features of `source`, numbered from 1. A negative number stands for the feature's negation."""

    source: Value
    numbers: np.ndarray

    @property
    def is_run(self) -> bool:
        """Whether they are neighbours in their own order."""
        numbers = self.numbers
        return numbers.ndim == 1 and numbers.size > 0 and numbers[0] > 0 and bool(np.all(np.diff(numbers) == 1))

    def cut(self, draft: Draft) -> Value:
        """The value of a run."""
        if self.numbers.size == self.source.type.shape[-1]:
            return self.source
        bounds = (draft.constant([n], INT64) for n in (self.numbers[0] - 1, self.numbers[-1]))
        return draft.add("Slice", self.source, *bounds, axes=(ROW_AXES,), steps=(1,))


def picks_of(view: View, value: Value, depth: int = _MAX_DEPTH) -> Picks | None:
    """Found by running the ops that only move features on the features' numbers."""
    shape = value.type.shape[ROW_AXES:]
    if not shape or None in shape or value.is_constant:
        return None
    node = view.producer(value)
    if node and depth and _moves_features(node, value):
        parts = [picks_of(view, x, depth - 1) for x in (node.operands if node.op == "Concat" else node.operands[:1])]
        found = [part for part in parts if part]
        if len(found) == len(parts) and len({part.source for part in found}) == 1:
            if node.op in VIEWS:
                return found[0]._replace(numbers=found[0].numbers.reshape(value.type.dims[ROW_AXES:]))  # type: ignore
            rows = [part.numbers[(None,) * ROW_AXES] for part in found]
            results = node.evaluate([*rows, *(x and x.array for x in node.inputs[len(rows) :])])
            return found[0]._replace(numbers=results[node.outputs.index(value)][(0,) * ROW_AXES])
    width = shape[0] or 0
    return Picks(value, np.arange(1, width + 1)) if len(shape) == 1 and 0 < width <= _MAX_FEATURES else None


def _moves_features(node: Node, y: Value) -> bool:
    if node.op not in (*VIEWS, "Neg", "Concat", "Slice", "Split", "Gather"):
        return False
    x = node.operands[0].type
    if x.rank <= ROW_AXES or x.dims[:ROW_AXES] != y.type.dims[:ROW_AXES]:
        return False
    if node.op in VIEWS:
        return np.prod([size or 0 for size in x.shape[ROW_AXES:]]) == np.prod(y.type.dims[ROW_AXES:])  # type: ignore
    axes = node.attrs["axes"] if node.op == "Slice" else [node.attrs.get("axis", -1)]
    is_fixed = node.op == "Concat" or all(other.is_constant for other in node.operands[1:])
    if node.op == "Gather" and is_fixed and np.abs(node.operands[1].array).max(initial=0) >= (x.shape[axes[0]] or 0):
        return False
    return is_fixed and all(axis % x.rank >= ROW_AXES for axis in axes)
