"""Follow a course from one position for as long as sizes and branches can be known without running anything."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ops.defs.resize import SCALE_BITS
from ...ops.ir.graph import Graph, Node, Origin, Value, ancestry, known_elements
from ...ops.ir.sizes import Size
from ...ops.ir.tracing import Trace, simplest
from ...ops.ir.types import MAX_CONTENT, STRING, TensorType
from ..runtime import APPENDS, REPLACES, SWAPS, Reading, Wiring, Writing, element_bits
from .course import Append, Course, Jump, Move, RoundBegins
from .shapes import Sizer

LARGEST_AXIS = 2**48


class Stage(NamedTuple):
    """A straight stretch of a course, with traced sizes."""

    graph: Graph
    """Its inputs and outputs are those of the `wiring`."""
    trace: Trace
    wiring: Wiring
    loop: Origin | None = None
    """The one to whose stacked outputs it appends."""


Held = Callable[[int], np.ndarray]
"""What a register holds now."""


def trace_stage(course: Course, start: int, held: Held) -> Stage | None:
    """None if the node at `start` only tells the sizes of its results by running."""
    inputs = _Inputs(course, held)
    sizer, position, appended = Sizer(inputs.twin), start, Append((), (), None)
    written: dict[Value, None] = {}
    is_first = True
    while position < len(course.items):
        item, following = course.items[position], position + 1
        if isinstance(item, Node):
            if not sizer.add(item):
                break
            written.update(dict.fromkeys(item.outputs))
        elif isinstance(item, Jump):
            known = sizer.twin(item.condition).type.elements if item.condition else (False,)
            if known is None:
                break
            following = following if known[0] else item.target
        elif isinstance(item, Move):
            sizer.values.update(zip(item.targets, list(map(sizer.twin, item.sources)), strict=True))
            written.update(dict.fromkeys(item.targets))
        elif isinstance(item, Append):
            appended = item._replace(sources=list(map(sizer.twin, item.sources)))
        elif isinstance(item, RoundBegins) and not is_first:
            break
        position, is_first = following, False
    if is_first:
        return None

    results = [y for y in written if course.is_live(y, position)]
    outputs = [sizer.storable(x) for x in (*map(sizer.twin, results), *appended.sources)]
    # An empty result has become a constant, but what leads to it must still refuse a bad index.
    needed = [sizer.values[y] for y in written if y in course.needed]
    nodes, _ = ancestry(sizer.nodes, [*outputs, *needed])
    writings = [Writing(course.registers[y], SWAPS if y in inputs.twins else REPLACES) for y in results]
    writings += [Writing(course.registers[stack], APPENDS) for stack in appended.targets]
    graph = Graph(tuple(inputs.twins.values()), tuple(outputs), tuple(nodes))
    return Stage(graph, inputs.trace, Wiring(inputs.readings, writings, position), appended.origin)


class _Inputs:
    """The values that a stage finds in registers. Their sizes are its symbols, and so are the elements of some."""

    def __init__(self, course: Course, held: Held) -> None:
        self.trace = Trace()
        self.twins: dict[Value, Value] = {}
        self.readings: list[Reading] = []
        self._course, self._held = course, held
        self._by_size: dict[Size, int] = {}

    def twin(self, x: Value) -> Value:
        register = self._course.registers[x]
        array, symbol = self._held(register), self.trace.symbol
        is_read = x in self._course.sizing and array.size <= MAX_CONTENT and x.type.dtype != STRING and array.ndim <= 2
        symbol(array.ndim, array.ndim, array.ndim)
        is_fixed = is_read or array.size == 0
        stated = x.type.dims if x.type.rank == array.ndim else (None,) * array.ndim
        shape = [self._axis(size, size if is_fixed else dim) for size, dim in zip(array.shape, stated, strict=True)]
        self.readings.append(Reading(register, array.ndim, array.size if is_read else 0))
        twin = Value(x.name, x.type.with_shape(shape))
        if is_fixed:
            are_scales = x in self._course.scales and not np.signbit(array).any()
            type_ = twin.type.with_dtype(SCALE_BITS) if are_scales else twin.type
            twin = known_elements(x.name, type_.with_elements(self._elements(array, are_scales)))
        self.twins[x] = twin
        return twin

    def _axis(self, size: int, stated: Any) -> int:
        if isinstance(stated, int):
            return self.trace.symbol(size, size, size)
        symbol = self.trace.symbol(size, 1, LARGEST_AXIS)
        if stated is not None:
            bool(self._by_size.setdefault(stated, symbol) == symbol)  # the graph says so, and the guard joins them
        return simplest(symbol)

    def _elements(self, array: np.ndarray, are_scales: bool) -> tuple[Any, ...]:
        bits: Sequence[int] = element_bits(array) if array.size else ()
        if array.dtype.kind == "b":
            return tuple(self.trace.symbol(n, 0, 1) for n in bits)
        if are_scales or (array.dtype.kind == "i" and array.itemsize >= 4):
            return tuple(map(self.trace.symbol, bits))
        for n in bits:
            self.trace.symbol(n, n, n)
        return TensorType.of(array.reshape(-1)).elements or ()
