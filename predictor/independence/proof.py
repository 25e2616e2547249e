"""Follow the rows through the unrolled graph of a batch, in step with that of one row.

The batch's graph shows that no row reads another and that all are treated alike. The row's graph shows that they are
treated as they would be alone: every constant that meets them is the same in both, so the batch size reaches no value.
"""

import itertools
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ...ops.ir.graph import Graph, Node, NodeError, Value, constant
from .doubt import UnprovedError
from .lanes import SIZES, Axes, lanes, with_relative_coordinates
from .premises import Premise, own_entries, own_places
from .strides import are_identical, axis_of, common_row, owners, stride_of, without_rows

_MAX_NUMBERED = 2**24
_PICKING = {"Expand", "Gather", "GatherElements", "GatherND", "GatherPaired", "Slice", "Tile", "Transpose"}
"""They copy elements of their first input, and nothing else."""
_UNMOVED_BY_COPIES = {"DynamicQuantize", "ReduceMax", "ReduceMean", "ReduceMin"}
_INDEXED = {"GatherND", "ScatterElements", "ScatterND", "SegmentReduce"}
"""Their indices may well keep to each row, though the proof does not see it."""

_UNKNOWN = "is not known to keep rows apart"
_ACROSS, _BY_BATCH_SIZE = "works across the rows", "depends on the size of the batch"


def prove(batch: Graph, alone: Graph | None, count: int, names: Sequence[str]) -> list[Premise]:
    """Raise UnprovedError unless inputs and outputs have `count` independent rows along their first axes.

    alone: the graph for one row. A model that fixes its batch size has none.
    names: those of the outputs.
    """
    proof = _Proof(batch, alone or batch, count, is_compared=alone is not None)
    for node, twin in itertools.zip_longest(_without_views(batch), _without_views(alone or batch)):
        if node is None or twin is None:
            raise UnprovedError(node or twin, "runs for some sizes of batch only")
        proof.follow(node, twin)
    for name, y, twin_y in zip(names, batch.outputs, (alone or batch).outputs, strict=True):
        proof.check_output(name, y, twin_y)
    return proof.premises


def _is_view(node: Node) -> bool:
    return node.definition.kind == "view"


def _without_views(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if not _is_view(node)]


class _Proof:
    def __init__(self, batch: Graph, alone: Graph, count: int, *, is_compared: bool) -> None:
        self.premises: list[Premise] = []
        self._count, self._is_compared = count, is_compared
        self._viewed: dict[Value, Value] = {}
        for node in filter(_is_view, (*batch.nodes, *alone.nodes)):
            self._viewed[node.output] = self._source(node.operands[0])
        self._strides = {x: x.type.size // count for x in batch.inputs}
        self._offsets: dict[Value, int] = {}
        """Indices that are what they are alone plus the row's number times this. Only a Gather may read them."""
        self._twins = dict(zip(batch.inputs, alone.inputs, strict=True))

    def follow(self, node: Node, twin: Node) -> None:
        if (axes := lanes(node)) is None and node.op != "Verify":
            raise UnprovedError(node, _UNKNOWN)
        is_twin = (node.op, len(node.inputs), node.attrs) == (twin.op, len(twin.inputs), twin.attrs)
        if not is_twin or not all(map(self._correspond, node.inputs, twin.inputs)):
            raise UnprovedError(node, _BY_BATCH_SIZE)
        if any(self._source(x) in self._offsets for x in node.operands):
            strides = [self._at_offsets(node, twin)]
        elif axes is None:
            strides = [self._through_check(node, twin)]
        else:
            try:
                strides = self._along_lanes(node, twin, axes)
            except UnprovedError:
                if (stride := self._by_numbering(node, twin) or self._with_offsets(node, twin, axes)) is None:
                    raise
                strides = [stride]
        self._strides.update(zip(node.outputs, strides, strict=True))
        self._twins.update(zip(node.outputs, twin.outputs, strict=True))

    def check_output(self, name: str, y: Value, twin: Value) -> None:
        stride = y.type.size // self._count
        if y.type.sizes[:1] == (self._count,) and self._correspond(y, twin) and self._shrinks(y, twin, 0):
            if not y.is_constant and self._stride(y) == stride and self._source(y) not in self._offsets:
                return
            if y.is_constant and self._is_repeated(y, twin, stride):
                return
        raise UnprovedError(None, f"the output '{name}' does not have one result for each row along its first axis")

    def _along_lanes(self, node: Node, twin: Node, axes: Sequence[Axes]) -> list[int]:
        """The outputs' strides, if the rows of all inputs lie alike along one lane."""
        places = {
            self._place(node, x, own) for x, own in zip(node.inputs, axes, strict=True) if x and not x.is_constant
        }
        if len(places) > 1:
            raise UnprovedError(node, "combines each row with the others", spoils_copies=_spoils_copies(node))
        ((lane, run),) = places
        node, twin = with_relative_coordinates(node), with_relative_coordinates(twin)
        for x, twin_x, own in zip(node.inputs, twin.inputs, axes, strict=True):
            if x and twin_x and own is not SIZES:
                self._check_operand(node, x, twin_x, own.index(lane) if lane in own else None, run)
        if node.op == "SegmentReduce":
            self.premises.append(own_entries(node, self._count))
        return [self._stride_along(node, *pair, lane, run) for pair in zip(node.outputs, twin.outputs, strict=True)]

    def _place(self, node: Node, x: Value, axes: Axes) -> tuple[int, int | None]:
        """The lane that holds the rows of `x`, and the length of their runs, where None is one run for each row."""
        if (found := axis_of(x.type.sizes, self._stride(x), self._count)) is None:
            raise UnprovedError(node, "gets rows that a reshaping has spread over several axes")
        axis, run = found
        if axis >= len(axes) or (lane := axes[axis]) is None:
            raise UnprovedError(node, _ACROSS, spoils_copies=_spoils_copies(node))
        if node.op != "SegmentReduce":
            return lane, run
        if run * self._count != x.type.sizes[axis]:
            raise UnprovedError(node, _ACROSS)
        return lane, None  # a row may have more entries than lists

    def _check_operand(self, node: Node, x: Value, twin: Value, axis: int | None, run: int | None) -> None:
        is_stretched = axis is not None and x.type.sizes[axis] == 1 and node.op not in ("Concat", "SegmentReduce")
        if axis is None or is_stretched:
            if not are_identical(x.array, twin.array):
                raise UnprovedError(node, _BY_BATCH_SIZE)
            return
        stride = self._stride_along(node, x, twin, axis, run)
        if x.is_constant and not self._is_repeated(x, twin, stride):
            fact = "depends on a row's position in the batch, or on the batch's size"
            raise UnprovedError(node, fact, spoils_copies=x.type.dtype.kind == "f")  # integers may be offsets of rows

    def _stride_along(self, node: Node, x: Value, twin: Value, axis: int, run: int | None) -> int:
        """That of a tensor whose `axis` must hold whole batches."""
        size = x.type.sizes[axis]
        if size % ((run or 1) * self._count):
            raise UnprovedError(node, _ACROSS)
        if not self._shrinks(x, twin, axis):
            raise UnprovedError(node, _BY_BATCH_SIZE)
        return stride_of(x.type.sizes, axis, run or size // self._count)

    def _through_check(self, node: Node, twin: Node) -> int:
        """A row that fails the check has the whole batch refused, which changes no result."""
        x, conditions = node.operands
        if x.is_constant or (conditions.is_constant and not twin.operands[1].array.all()):
            raise UnprovedError(node, _UNKNOWN)
        return self._stride(x)

    def _with_offsets(self, node: Node, twin: Node, axes: Sequence[Axes]) -> int | None:
        """The stride of a sum of indices and of where each row begins, which is how `x[arange(n), i]` is exported."""
        known = [x.is_constant for x in node.operands]
        if node.op != "Add" or node.output.type.dtype.kind != "i" or not any(known):
            return None
        at = known.index(True)
        starts, (lane, run) = node.operands[at], self._place(node, node.operands[1 - at], axes[1 - at])
        if lane not in axes[at] or starts.type.size < self._count:
            return None
        stride = self._stride_along(node, starts, twin.operands[at], axes[at].index(lane), run)
        flat = starts.array.ravel()
        offset = int(flat[stride]) - int(flat[0])
        own = (flat - offset * owners(flat.size, stride, self._count)).astype(flat.dtype).reshape(starts.type.sizes)
        (stride,) = self._along_lanes(node.substitute({starts: constant(own)}), twin, axes)
        self._offsets[node.output] = offset
        return stride

    def _at_offsets(self, node: Node, twin: Node) -> int:
        """The stride after a Gather whose indices lead to the rows that they come from."""
        x, count = node.operands[0], self._count
        if node.op == "Gather" and not x.is_constant and self._source(x) not in self._offsets:
            indices, axis = node.operands[1], node.attrs["axis"] % x.type.rank
            run = self._offsets[self._source(indices)]
            is_in_runs = x.type.sizes[axis] == run * count and self._stride(x) == stride_of(x.type.sizes, axis, run)
            if is_in_runs and self._shrinks(x, twin.operands[0], axis):
                self.premises.append(own_places(node, self._stride(indices), run, count))
                return stride_of(x.type.sizes, axis, self._stride(indices))
        raise UnprovedError(node, "depends on a row's position in the batch")

    def _by_numbering(self, node: Node, twin: Node) -> int | None:
        """The stride after an op that picks along the rows at known places, found by running it on positions."""
        x, count = node.operands[0], self._count
        if node.op not in _PICKING or not all(other.is_constant for other in node.operands[1:]):
            return None
        if not node.output.type.size or max(x.type.size, node.output.type.size) > _MAX_NUMBERED:
            return None
        with suppress(NodeError):
            picked, stride = _picked(node), self._stride(x)
            rows, places = picked // stride % count, picked // (stride * count) * stride + picked % stride
            new = int(rows.argmax()) // (count - 1)
            if new and picked.size % (new * count) == 0 and np.array_equal(rows, owners(picked.size, new, count)):
                row = common_row(places, new, count)
                if row is not None and (not self._is_compared or np.array_equal(row, _picked(twin))):
                    return new
        return None

    def _source(self, x: Value) -> Value:
        return self._viewed.get(x, x)

    def _stride(self, x: Value) -> int:
        return self._strides[self._source(x)]

    def _correspond(self, x: Value | None, twin: Value | None) -> bool:
        if x is None or twin is None:
            return x is twin
        return twin.is_constant if x.is_constant else self._twins[self._source(x)] is self._source(twin)

    def _shrinks(self, x: Value, twin: Value, axis: int) -> bool:
        return not self._is_compared or twin.type.sizes == without_rows(x.type.sizes, axis, self._count)

    def _is_repeated(self, x: Value, twin: Value, stride: int) -> bool:
        """Whether a constant holds for each row just what a row gets alone."""
        row = common_row(x.array, stride, self._count)
        return row is not None and (not self._is_compared or are_identical(row, twin.array.ravel()))


def _picked(node: Node) -> np.ndarray:
    x, *others = node.operands
    return node.evaluate([np.arange(x.type.size).reshape(x.type.sizes), *(y.array for y in others)])[0].ravel()


def _spoils_copies(node: Node) -> bool:
    """Whether the number of rows shows in what the node makes of copies of one row, as in a sum but not a maximum."""
    is_arithmetic = node.operands[0].type.dtype.kind == "f" and not node.definition.moves_data
    return is_arithmetic and node.op not in _UNMOVED_BY_COPIES | _INDEXED
