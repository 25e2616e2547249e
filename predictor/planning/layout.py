"""Decide which values share memory: views, parts of a Concat, Split or Slice, and results computed in place."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...ops.backend import Step
from ...ops.buffers import ARENA, HOST, Buffer, Place
from ...ops.defs.movement import slice_extent
from ...ops.ir.graph import Node, Value
from ...ops.ir.sizes import are_same
from ...ops.ir.tracing import surely
from ...ops.ir.types import STRING
from .placement import Placement


class Part(NamedTuple):
    """A value that equals a stretch of `whole`, from `position` on along `axis`."""

    value: Value
    whole: Value
    axis: int
    position: int


class Layout:
    """A place for each value, a lifetime for each buffer, and the steps that are still needed."""

    def __init__(self, inputs: Sequence[Value], placement: Placement, homes: Iterable[tuple[int, Value]]) -> None:
        """`homes` are for the inputs and outputs that need not lie in the arena. An earlier one wins."""
        self.places: dict[Value, Place] = {}
        self.steps: list[Step] = []
        self._owners = placement.owners
        self._roots: dict[Value, Value] = {}
        self._views: dict[Value, list[Value]] = defaultdict(list)
        self._dense: set[Value] = set()
        self._last_read: dict[Value, int] = {}
        self._busy_until: dict[Buffer, int] = {}
        self._survey(placement)
        for home, value in homes:
            self._place_anew(value, home)

        steps = [item for item in placement.schedule if isinstance(item, Step)]
        self._compute_in_results(steps, placement.outputs)
        for step in reversed(steps):  # the outermost first, so that concatenations nest
            if step.op == "Concat":
                self._nest_inputs(step.node)
        for value in inputs:
            self._place_anew(value)
        for time, step in enumerate(steps):
            self._place_outputs(step, time)
            if not self._is_done_by_layout(step.node):
                step.index = len(self.steps)
                self.steps.append(step)
        self._set_lifetimes(inputs, placement.outputs)

    def _survey(self, placement: Placement) -> None:
        time = 0
        for item in placement.schedule:
            if isinstance(item, Node):
                self._roots[item.output] = root = self._root(item.operands[0])
                self._views[root].append(item.output)
                continue
            for value in (*item.node.operands, *item.node.outputs):
                self._last_read[self._root(value)] = time
                if value not in item.kernel.pitched:
                    self._dense.add(self._root(value))
            time += 1
        self._last_read.update((self._root(value), time) for value in placement.outputs)

    def _root(self, value: Value) -> Value:
        """The value that `value` is a view of, or itself."""
        return self._roots.get(value, value)

    def _set(self, value: Value, place: Place) -> None:
        root = self._root(value)
        self.places.update(dict.fromkeys((root, *self._views.get(root, ())), place))
        self._busy_until[place.buffer] = max(self._busy_until.get(place.buffer, -1), self._last_read.get(root, -1))

    def _needs_place(self, value: Value) -> bool:
        return value not in self.places and not value.is_constant and value.type.dtype != STRING

    def _place_anew(self, value: Value, home: int = ARENA) -> None:
        if self._needs_place(value):
            memory, dtype = HOST, value.type.dtype
            if owner := self._owners.get(value):
                memory, dtype = owner.memory, owner.stored_dtype(dtype)
            self._set(value, Place(Buffer(value.type.size * dtype.itemsize, memory, _NEVER, -1, dtype, home=home)))

    def _compute_in_results(self, steps: Sequence[Step], outputs: Sequence[Value]) -> None:
        """What only a result's own step reads, and may overwrite, lies in that result's home from the start."""
        reads = Counter(map(self._root, (*outputs, *(x for step in steps for x in step.node.operands))))
        computed = {y for step in steps if step.op not in ("Concat", "Split", "Slice") for y in step.node.outputs}
        for step in reversed(steps):
            y = step.node.outputs[0]
            for x in step.kernel.in_place if y in self.places else ():
                is_free = self._root(x) in computed and reads[self._root(x)] == 1 and self._needs_place(x)
                if is_free and x.type.dtype == y.type.dtype and are_same(x.type.dims, y.type.dims):
                    self._set(x, self.places[y])
                    break

    def _nest_inputs(self, concat: Node) -> None:
        self._place_anew(concat.output)
        for part in _parts(concat):
            self._place_inside(part)

    def _place_outputs(self, step: Step, time: int) -> None:
        node = step.node
        if node.op != "Concat":
            for part in _parts(node):
                self._place_inside(part)
        first = node.outputs[0]
        for value in step.kernel.in_place:
            if self._needs_place(first) and self._may_overwrite(value, node, time):
                self._set(first, self.places[value])
        for value in node.outputs:
            self._place_anew(value)

    def _may_overwrite(self, value: Value, node: Node, time: int) -> bool:
        place, result = self.places.get(value), node.outputs[0].type
        if place is None or place.pitch is not None or place.buffer.home != ARENA:
            return False
        if value.type.dtype != result.dtype or not are_same(value.type.dims, result.dims):
            return False
        sharing = [x for x in node.operands if x in self.places and self.places[x].buffer is place.buffer]
        # Reading it a second time is harmless only where every input is read element by element.
        alone = len(sharing) == 1 or (node.definition.kind == "elementwise" and set(sharing) == {value})
        return alone and self._busy_until[place.buffer] == time

    def _place_inside(self, part: Part) -> None:
        place = self._inside(part) if self._needs_place(part.value) else None
        if place is None:
            return
        root = self._root(part.value)
        widths = (x.type.dims[-1:] for x in (root, *self._views.get(root, ())))
        if place.pitch is None or (
            root not in self._dense and all(are_same(w, part.value.type.dims[-1:]) for w in widths)
        ):
            self._set(part.value, place)

    def _inside(self, part: Part) -> Place | None:
        """Where the part lies within its whole, if a Place can say that."""
        whole = self.places.get(part.whole)
        shape, own = part.whole.type.sizes, part.value.type.sizes
        if whole is None or (whole.pitch is not None and part.axis != len(shape) - 1):
            return None
        stride = math.prod(shape[part.axis + 1 :])
        offset = whole.offset + part.position * stride * whole.buffer.dtype.itemsize
        if surely(math.prod(shape[: part.axis]) == 1):
            return Place(whole.buffer, offset)
        if not surely(own[part.axis] * stride == own[-1]):  # each stretch must be one row of the part
            return None
        return Place(whole.buffer, offset, shape[part.axis] * stride if whole.pitch is None else whole.pitch)

    def _is_done_by_layout(self, node: Node) -> bool:
        parts = list(_parts(node))
        return bool(parts) and all(
            p.value in self.places and self.places[p.value].is_same(self._inside(p)) for p in parts
        )

    def _set_lifetimes(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        uses = [(-1, inputs), *((step.index, (*step.node.operands, *step.node.outputs)) for step in self.steps)]
        for time, values in (*uses, (len(self.steps), outputs)):
            for value in values:
                if place := self.places.get(value):
                    place.buffer.first, place.buffer.last = min(place.buffer.first, time), time


_NEVER = 2**62


def _parts(node: Node) -> Iterator[Part]:
    """The values that a node only copies into or out of a larger one."""
    if node.op in ("Concat", "Split"):
        whole, pieces = (node.output, node.operands) if node.op == "Concat" else (node.operands[0], node.outputs)
        axis, position = node.attrs["axis"] % whole.type.rank, 0
        for piece in pieces:
            yield Part(piece, whole, axis, position)
            position += piece.type.sizes[axis]
    elif node.op == "Slice" and set(node.attrs["steps"]) == {1}:
        whole, starts, ends = node.operands
        sizes = zip(node.output.type.dims, whole.type.dims, strict=True)
        cut = [axis for axis, (size, full) in enumerate(sizes) if not surely(size == full)]
        if len(cut) == 1:
            index = [axis % whole.type.rank for axis in node.attrs["axes"]].index(cut[0])
            start, end = ((bounds.type.elements or ())[index] for bounds in (starts, ends))
            yield Part(node.output, whole, cut[0], slice_extent(whole.type.sizes[cut[0]], start, end, 1)[0])
