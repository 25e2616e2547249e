"""A stand-in for one step of a plan: the same specialized shaders, on smaller tensors with made-up contents."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..backend import StepMemory, everything
from ..buffers import Buffer, Place
from ..defs.epilogue import EPILOGUE_OPS, RESIDUAL
from ..defs.quantized_layers import Operands
from ..ir.costs import flops
from ..ir.declined import Declined
from ..ir.graph import Node, NodeError, Value, constant
from ..ir.rounding import round_up
from ..ir.tracing import hint_of
from ..ir.twins import Twins
from ..ir.types import BOOL, BYTES, FLOAT32, TensorType
from .driver import Adapter
from .nodes import Target, answer
from .nodes.byte_layers import is_on_bytes
from .tensors import AS_FLOATS, Position, Tensor, as_stored
from .uploads import Uploads
from .work import Dispatch, Work

_SMALL_ENOUGH = 2**25
"""In flops, of which a byte counts as 32. The reference takes milliseconds for that."""
_BYTE_SPREAD = 74
"""The standard deviation of a random byte."""
_BIAS, _FACTORS, _X_SCALE = map(Operands._fields.index, ("bias", "factors", "x_scale"))
_BLOCK_SCALES = 4

Shapes = Mapping[int, tuple[int, ...]]
"""By position among a node's inputs, for those whose contents are made up."""
Fill = Callable[[int, TensorType], np.ndarray]


class Specimen:
    """A node like `original`, and memory in which its values are aligned and pitched as the plan has them."""

    def __init__(self, original: Node, memory: StepMemory, alignment: int, shapes: Shapes, fill: Fill) -> None:
        self.arrays: dict[Value, np.ndarray] = {}
        self.nbytes, self._alignment = 0, alignment
        made: dict[Hashable, Value] = {}
        inputs = list(original.inputs)
        for position, shape in sorted(shapes.items(), key=lambda item: item[0] == RESIDUAL):
            x = inputs[position]
            assert x is not None
            if position == RESIDUAL and original.op in EPILOGUE_OPS:
                others = [*inputs[:RESIDUAL], None, *inputs[RESIDUAL + 1 :]]
                shape = Node.create(original.op, others, original.attrs).output.type.sizes
            # A chain that reads one tensor twice is specialized for that.
            identity = _identity(x, memory) if x.type.dtype in (*AS_FLOATS, *BYTES) else position
            if identity not in made:
                array = fill(position, x.type.with_shape(shape))
                made[identity] = constant(array) if x.is_constant else Value("", x.type.with_shape(shape))
                self.arrays[made[identity]] = array
            inputs[position] = made[identity]
        self.node = Node.create(original.op, inputs, original.attrs)
        pairs = zip(everything(self.node), everything(original), strict=True)
        self._places = {x: self._like(memory.place(real), x.type) for x, real in pairs if not x.is_constant}

    def place(self, value: Value) -> Place:
        return self._places[value]

    def temporary(self, nbytes: int) -> Place:
        return Place(self._buffer(nbytes, FLOAT32))

    def dispatches(self, work: Work) -> list[Dispatch]:
        accepted = answer(self.node, Target(work.adapter.limits, work.floats))
        if not isinstance(accepted, Declined):
            accepted.build(work)
        return work.dispatches

    def _like(self, real: Place, type_: TensorType) -> Place:
        offset = real.offset % self._alignment
        nbytes = offset + (real.extent(type_) if type_.size else 0)
        return Place(self._buffer(nbytes, real.buffer.dtype), offset, real.pitch)

    def _buffer(self, nbytes: int, dtype: np.dtype) -> Buffer:
        start, self.nbytes = self.nbytes, self.nbytes + round_up(nbytes + 1, self._alignment)
        return Buffer(nbytes, "specimen", 0, 0, dtype, start)


def size_class(node: Node) -> tuple[int, ...]:
    """A test on a handful of elements leaves most of a workgroup idle, and so vouches for no more than that."""
    return tuple(sum(bool(x.type.size >= n) for n in (8, 128, 2048)) for x in (node.operands[0], node.outputs[0]))


class _Places(NamedTuple):
    places: Mapping[Value, Place]

    def place(self, value: Value) -> Place:
        return self.places[value]

    def temporary(self, nbytes: int) -> Place:
        raise AssertionError("a specimen has memory of its own")


def at_present_sizes(node: Node, memory: StepMemory) -> tuple[Node, StepMemory]:
    """With the numbers of the call at hand, and no guard: every size of the plan runs the same pipelines."""
    twins, places = Twins(hint_of), {x: memory.place(x) for x in everything(node) if not x.is_constant}
    sized = {twins.value(x): Place(at.buffer, hint_of(at.offset), hint_of(at.pitch)) for x, at in places.items()}
    return twins.node(node), _Places(sized)


def covers(tested: Sequence[Dispatch], needed: Sequence[Dispatch]) -> bool:
    return {dispatch.specialized for dispatch in tested} >= {dispatch.specialized for dispatch in needed}


def specimen_of(
    node: Node, memory: StepMemory, needed: Sequence[Dispatch], adapter: Adapter, floats: np.dtype, uploads: Uploads
) -> Specimen:
    """Sizes are halved for as long as the node is costly and still needs the same specialized shaders."""

    def blank(shapes: Shapes) -> Specimen:
        return Specimen(node, memory, adapter.limits.alignment, shapes, lambda _, x: np.zeros(x.sizes, x.dtype))

    def serves(shapes: Shapes) -> bool:
        try:
            trial = blank(shapes)
        except NodeError:
            return False
        sketch = _Sketch(trial, adapter, uploads, floats)
        return size_class(trial.node) == size_class(node) and covers(trial.dispatches(sketch), needed)

    shapes: Shapes = {i: x.type.sizes for i, x in enumerate(node.inputs) if x and not _shapes_the_shader(node, i, x)}
    while _cost(blank(shapes).node) > _SMALL_ENOUGH:
        sizes = sorted({size for shape in shapes.values() for size in shape if size >= 8}, reverse=True)
        smaller = next(filter(serves, (_halved(shapes, size) for size in sizes)), None)
        if smaller is None:
            break
        shapes = smaller
    fill = _SampleInputs(node, shapes, floats, adapter.keeps_nans)
    return Specimen(node, memory, adapter.limits.alignment, shapes, fill)


class _Sketch(Work):
    """Finds a node's shaders without packing or uploading anything."""

    def constant(
        self,
        sources: Sequence[Value],
        recipe: Hashable,
        shape: Sequence[int],
        dtype: np.dtype,
        fill: Callable[[np.ndarray], None],
    ) -> Tensor:
        return Tensor.dense(Position((recipe, *map(id, sources)), dtype), shape)


def _identity(x: Value, memory: StepMemory) -> Hashable:
    return x.constant.key if x.constant else memory.place(x), x.type.shape, x.type.dtype


def _shapes_the_shader(node: Node, position: int, x: Value) -> bool:
    """Other constants are made up too, since a model's weights may be zeros that hide any fault."""
    is_literal = node.definition.kind == "elementwise" and x.type.size == 1
    return x.is_constant and (is_literal or position in node.definition.shape_inputs)


def _cost(node: Node) -> int:
    return flops(node) + 32 * sum(x.type.nbytes for x in everything(node))


def _halved(shapes: Shapes, size: int) -> Shapes:
    """Axes of one size usually belong together. Their remainder by four decides on vector loads, and is kept."""
    return {i: tuple(n - n // 8 * 4 if n == size else n for n in shape) for i, shape in shapes.items()}


class _SampleInputs:
    """Valid inputs for a node, the same on every run, which the device stores without rounding."""

    def __init__(self, node: Node, shapes: Shapes, floats: np.dtype, has_nans: bool) -> None:
        self._node, self._shapes, self._floats, self._has_nans = node, shapes, floats, has_nans
        self._random = np.random.default_rng(0)

    def __call__(self, position: int, x: TensorType) -> np.ndarray:
        if x.dtype == BOOL:
            return self._random.integers(2, size=x.size).astype(BOOL).reshape(x.sizes)
        make = self._numbers if x.dtype == FLOAT32 else self._integers
        return make(position, x).astype(x.dtype).reshape(x.sizes)

    def _numbers(self, position: int, x: TensorType) -> np.ndarray:
        op, is_map = self._node.op, self._node.definition.kind == "elementwise"
        numbers = self._random.standard_normal(x.size, np.float32)
        numbers[5::11] = 0
        if is_map:
            numbers *= 3
        elif (typical := self._typical_scale(position)) is not None:
            numbers = typical * self._random.uniform(0.5, 1.5, x.size).astype(FLOAT32)
        elif position == 1 and op in ("Conv", "ConvTranspose", "Dense", "Recurrence"):
            numbers /= math.sqrt(math.prod(x.sizes[1:]))  # larger sums would saturate the activation
        if self._has_nans and position == 0 and x.size >= 16 and (is_map or op == "Softmax"):
            numbers[1:4] = (np.nan, np.inf, -np.inf) if is_map else (0, 0, -np.inf)
        return as_stored(numbers, self._floats)

    def _typical_scale(self, position: int) -> float | None:
        """If the input is a scale: one that leaves most results within their bounds."""
        node = self._node
        if node.op in ("Quantize", "Dequantize") and position == 1:
            return 1 / 32
        if node.op == "BlockDense" and position == _BLOCK_SCALES:
            return 2 ** (1 - node.attrs["bits"]) / math.sqrt(node.attrs["depth"])
        if is_on_bytes(node) and position == _FACTORS:
            spread = _BYTE_SPREAD**2 * math.sqrt(math.prod(self._shapes[1][1:]))
            return (32 if node.attrs["rounding"] else 1) / spread
        return 1 if is_on_bytes(node) and position == _X_SCALE else None

    def _integers(self, position: int, x: TensorType) -> np.ndarray:
        node, random, first = self._node, self._random, self._shapes.get(0, ())
        match node.op, position:
            case "Gather" | "GatherPaired", 1:
                size = first[node.attrs["axis"]]
                return random.integers(-size if node.attrs["wrap"] else 0, size, x.size)
            case "BlockGather", 1:
                return random.integers(-first[0] if node.attrs["wrap"] else 0, first[0], x.size)
            case "SegmentReduce", 1:
                return random.multinomial(self._shapes.get(2, first)[0], np.full(x.size, 1 / x.size))
            case "SegmentReduce", 2:
                return random.integers(first[0], size=x.size)
            case "Attention", _:
                return np.sort(random.integers(-1, self._shapes[1][-2] + 2, x.sizes))
            case "ExtendCache", _:
                spare = max(first[2], int(node.operands[3].array)) - self._shapes[1][-2]
                return random.integers(max(min(first[2], spare), 0) + 1, size=x.size)
            case "Recurrence", _:
                return np.append(first[0], random.integers(first[0] + 1, size=x.size - 1))
        limits = np.iinfo(x.dtype)
        if is_on_bytes(node) and position >= _BIAS:  # so that sums and zero points are about centred
            middle, reach = (0, _BYTE_SPREAD**2) if position == _BIAS else (limits.min + 128, 4)
            return random.integers(middle - reach, middle + reach, x.size)
        if x.dtype in BYTES:
            return random.integers(limits.min, limits.max + 1, x.size)
        return random.integers(limits.min, limits.max, x.size) >> random.integers(limits.bits, size=x.size)
