"""Sizes as products of symbols, so that a pass can prove two of them equal before either is known."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ops.ir.graph import Graph, Node, Value
from ...ops.ir.types import BOOL, INT64, MAX_CONTENT
from ..rewriting.context import IsNonzero


@dataclass(frozen=True)
class Product:
    """A positive factor times one or more symbols, which are numbered."""

    factor: int
    symbols: tuple[int, ...]


Size = int | Product | None
"""None is a size about which nothing can be said."""


def _parts(size: int | Product) -> tuple[int, tuple[int, ...]]:
    return (size.factor, size.symbols) if isinstance(size, Product) else (size, ())


def _size(factor: int, symbols: Sequence[int]) -> Size:
    return factor if not symbols or factor == 0 else Product(factor, tuple(sorted(symbols))) if factor > 0 else None


def times(*sizes: Size) -> Size:
    parts = [_parts(size) for size in sizes if size is not None]
    if len(parts) < len(sizes):
        return None
    return _size(math.prod(factor for factor, _ in parts), [symbol for _, symbols in parts for symbol in symbols])


def over(a: Size, b: Size) -> Size:
    """a / b, if that leaves no remainder at any size."""
    if a is None or b is None:
        return None
    (top, above), (bottom, below) = _parts(a), _parts(b)
    if bottom == 0 or top % bottom or Counter(below) - Counter(above):
        return None
    return _size(top // bottom, list((Counter(above) - Counter(below)).elements()))


_SAME_SHAPE = {"Accumulate", "ChannelAffine", "ChannelShuffle", "CheckFinite", "Expect", "ExpectShape", "Identity"}
_SAME_SHAPE |= {"LayerNorm", "LRN", "ScatterElements", "ScatterND", "Softmax", "Verify"}
_KEEP_BATCH = {"AveragePool", "Conv", "ConvTranspose", "InstanceNorm", "MaxPool"}
_NEVER_EMPTY = _KEEP_BATCH | {"Attention", "Concat", "Dense", "Reshape"}
"""Their results are empty only if an operand is."""


class Symbols:
    """The sizes of values and the elements of short integer vectors. It is told of each node in running order."""

    def __init__(self, inputs: Sequence[Value], is_nonzero: IsNonzero) -> None:
        self.sources: list[tuple[Value, int]] = []
        """For each symbol, the first value and axis of that size."""
        self._shapes: dict[Value, tuple[Size, ...]] = {}
        self._elements: dict[Value, tuple[Any, ...]] = {}
        self._mergers: dict[Hashable, Size] = {}
        self._merged: dict[Size, frozenset[Size]] = {}
        self._inputs, self._promises = set(inputs), is_nonzero
        self._grounds: dict[int, Sequence[Size]] = {}
        """Sizes that make a symbol nonzero if all of them are."""
        for value in inputs:
            self._note_shape(value, [None] * value.type.rank)

    @classmethod
    def of(cls, graph: Graph, is_nonzero: IsNonzero) -> "Symbols":
        symbols = cls(graph.inputs, is_nonzero)
        for node in graph.nodes:
            symbols.note(node)
        return symbols

    def shape(self, value: Value) -> tuple[Size, ...]:
        return self._shapes.get(value, value.type.shape)

    def elements(self, value: Value) -> tuple[Any, ...] | None:
        """For a short vector or scalar: numbers, Products, and None for each unknown element."""
        type_ = value.type
        if type_.rank > 1 or not type_.is_sized or type_.size > MAX_CONTENT:
            return None
        return self._elements.get(value) or type_.content or (None,) * type_.size

    def note(self, node: Node) -> None:
        shape, first = self._shape_rule(node), len(self.sources)
        for y in node.outputs:
            self._note_shape(y, shape if len(shape) == y.type.rank else [None] * y.type.rank)
        if node.op in _NEVER_EMPTY:
            grounds = [size for x in node.operands for size in self.shape(x)]
            self._grounds.update(dict.fromkeys(range(first, len(self.sources)), grounds))
        if all(y.type.dtype in (INT64, BOOL) and self.elements(y) for y in node.outputs):
            self._elements.update(zip(node.outputs, self._elements_rule(node), strict=False))

    def reshaped(self, node: Node) -> list[Size]:
        """The sizes that a Reshape gives."""
        x, vector = node.operands
        sizes, target, copies = self.shape(x), list(self.elements(vector) or ()), node.attrs["zero_copies"]
        if copies == "unless_empty" and all(isinstance(size, int) and size for size in target):
            copies = False
        if len(target) != node.output.type.rank or (copies == "unless_empty" and not self._are_nonzero(sizes)):
            return list(node.output.type.shape)
        own = [*sizes, *[None] * len(target)]
        target = [own[axis] if copies and size == 0 else size for axis, size in enumerate(target)]
        # A computed size of 0 would mean "copy this axis", and change what a -1 stands for.
        doubtful = [size for size, kept in zip(target, own, strict=False) if isinstance(size, Product) and size != kept]
        if copies and not self._are_nonzero(doubtful):
            return [None if size == -1 or size in doubtful else size for size in target]
        if -1 in target:
            free = target.index(-1)
            target[free] = over(times(*sizes), times(*target[:free], *target[free + 1 :]))
        return target

    def _are_nonzero(self, sizes: Sequence[Size]) -> bool:
        pending, seen = list(sizes), set(sizes)
        while pending:
            if not (size := pending.pop()):
                return False
            for symbol in _parts(size)[1]:
                value, axis = self.sources[symbol]
                if symbol in self._grounds:
                    pending += [ground for ground in self._grounds[symbol] if ground not in seen]
                    seen.update(self._grounds[symbol])
                elif value not in self._inputs or not self._promises(value, axis):
                    return False
        return True

    def _note_shape(self, value: Value, sizes: Sequence[Hashable]) -> None:
        """A size that is neither a number nor a Product becomes a new symbol; one for all equal descriptions."""
        shape: list[Size] = []
        for axis, (known, size) in enumerate(zip(value.type.shape, sizes, strict=True)):
            if known is not None or isinstance(size, int | Product):
                shape.append(size if known is None else known)  # type: ignore[arg-type]
            elif size in self._mergers:
                shape.append(self._mergers[size])
            else:
                shape.append(Product(1, (len(self.sources),)))
                self.sources.append((value, axis))
                if isinstance(size, frozenset):
                    self._mergers[size], self._merged[shape[-1]] = shape[-1], size
                    self._grounds[len(self.sources) - 1] = tuple(size)
        self._shapes[value] = tuple(shape)

    def _broadcast(self, *shapes: Sequence[Size]) -> list[Hashable]:
        """Where sizes may differ, the result is described by the set of them."""
        result: list[Hashable] = []
        for axis in range(-max(map(len, shapes)), 0):
            sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
            if len(sizes) <= 1 or None in sizes:
                result.append(None if None in sizes else next(iter(sizes), 1))
            else:
                result.append(frozenset().union(*(self._merged.get(size, {size}) for size in sizes)))
        return result

    def _shape_rule(self, node: Node) -> Sequence[Hashable]:
        """The shape that all outputs have, with None where they differ or it cannot be told."""
        attrs, shapes = node.attrs, [self.shape(x) for x in node.operands]
        x, rank = shapes[0] if shapes else (), node.outputs[0].type.rank
        if node.definition.kind == "elementwise":
            return self._broadcast(*shapes)
        if node.op in _SAME_SHAPE:
            return x
        if node.op in _KEEP_BATCH and node.input(3) is None:
            return [x[0], *[None] * (rank - 1)]
        if node.op.startswith("Reduce") or node.op == "Squeeze":
            gone = {axis % len(x) for axis in attrs["axes"]}
            return [1 if a in gone else size for a, size in enumerate(x) if a not in gone or attrs.get("keepdims")]
        match node.op:
            case "Reshape":
                return self.reshaped(node)
            case "MergeAxes":
                return [*x[: attrs["start"]], times(*x[attrs["start"] : attrs["stop"]]), *x[attrs["stop"] :]]
            case "Unsqueeze":
                rest, added = iter(x), {axis % rank for axis in attrs["axes"]}
                return [1 if axis in added else next(rest) for axis in range(rank)]
            case "Transpose":
                return [x[axis] for axis in attrs["perm"]]
            case "Concat" | "Split" | "Slice":
                changed = {axis % rank for axis in attrs.get("axes", [attrs.get("axis")])}
                return [None if axis in changed else size for axis, size in enumerate(x)]
            case "Pad":
                pads = self.elements(node.operands[1]) or [None] * 2 * rank
                return [size if pads[axis] == pads[rank + axis] == 0 else None for axis, size in enumerate(x)]
            case "Gather":
                axis = attrs["axis"] % len(x)
                return [*x[:axis], *shapes[1], *x[axis + 1 :]]
            case "GatherElements":
                return shapes[1]
            case "Expand":
                return self._broadcast(x, self.elements(node.operands[1]) or [None] * rank)
            case "Range":
                start, limit, step = (self.elements(bound) or [None] for bound in node.operands)
                return limit if (start[0], step[0]) == (0, 1) and isinstance(limit[0], Product) else [None]
            case "Dense" if node.input(3) is None:
                return [*x[:-1], None]
            case "MatMul" | "MatMulInteger":
                rows, columns = (
                    x[-1 if attrs.get("transpose_a") else -2],
                    shapes[1][-2 if attrs.get("transpose_b") else -1],
                )
                return [*self._broadcast(x[:-2], shapes[1][:-2]), rows, columns]
            case "Attention":
                mask = (1, 1, 1, 1, *shapes[3])[-4:] if shapes[3:] else (1, 1, 1, 1)
                batch = self._broadcast(*(shape[:1] for shape in (*shapes[:3], mask)))
                return [*batch, *[None] * (rank - 3), *self._broadcast(x[-2:-1], mask[-2:-1]), None]
        return [None] * rank

    def _elements_rule(self, node: Node) -> list[tuple[Any, ...]]:
        if node.op == "Shape":
            return [self.shape(node.operands[0])]
        vectors = [self.elements(x) for x in node.operands]
        if None in vectors or not any(x in self._elements for x in node.operands):
            return []
        arrays = [np.array(v, object).reshape(x.type.sizes) for x, v in zip(node.operands, vectors, strict=True)]
        if node.op in _ARITHMETIC:
            return [tuple(np.ravel(np.frompyfunc(_ARITHMETIC[node.op], len(arrays), 1)(*arrays)).tolist())]
        if node.op == "ReduceProd" and node.attrs["axes"]:
            return [(times(*arrays[0].ravel()),)]
        moved = node.inputs[node.definition.data_inputs]
        if not node.definition.moves_data or not all(x in moved or x.is_constant for x in node.operands):
            return []
        results = node.evaluate(
            [array if x in moved else x.data for x, array in zip(node.operands, arrays, strict=True)]
        )
        return [tuple(y.ravel().tolist()) for y in results]


def _equal(a: Any, b: Any) -> bool | None:
    if a is None or b is None:
        return None
    if a == b or not (isinstance(a, Product) or isinstance(b, Product)):
        return a == b
    return False if any(isinstance(size, int) and size < 0 for size in (a, b)) else None


def _quotient(a: Size, b: Size) -> Size:
    return over(a, b) if isinstance(b, int) else None  # a symbol may be 0


_ARITHMETIC: dict[str, Any] = {
    "Mul": times,
    "Div": _quotient,
    "Equal": _equal,
    "Where": lambda condition, a, b: None if condition is None else a if condition else b,
}
