"""What a node's dispatches are built with: its operands, temporaries and constants."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..backend import StepMemory, UnavailableError
from ..buffers import Buffer
from ..ir.graph import Value
from ..ir.rounding import ceil_div, round_up
from ..ir.tracing import is_traced, most, simplest
from ..ir.types import FLOAT16, FLOAT32, INT32
from .driver import BINDINGS, Adapter
from .shaders import Push, load_shader
from .tensors import Position, Tensor, store, stored_dtype, with_plain_ones
from .uploads import Upload, Uploads

THREADS = 128
"""The size of a workgroup, unless a kernel chooses its own. Every device allows it."""
MAX_ITERATIONS = 16_000
"""For one loop of one thread. Mesa 22 silently stops a thread's loops after 65,535 turns in all."""
TURNS_PER_SUBMISSION = 32_000
"""A turn is the time in which each thread of a busy device loads four numbers from memory.

These take about a fifth of a second on a slow GPU, which is far from the two seconds after which a driver may reset it.
"""
_VECTOR_BYTES = 16

REPORT = Tensor.dense(Position(None, INT32), (4,))
"""Host memory in which a shader reports bad data: a code that is not zero, and a 64-bit number in the last two."""


@dataclass(eq=False)
class OfSizes:
    """A function whose first arguments are sizes. It is called only once those are known, so it pins none."""

    function: Callable[..., Any]
    sizes: Sequence[Any]

    def at(self, number: Callable[[Any], Any]) -> "OfSizes":
        return OfSizes(self.function, list(map(number, self.sizes)))

    def __call__(self, *others: Any) -> Any:
        return self.function(*self.sizes, *others)


class Binding(NamedTuple):
    """Bytes of an arena's buffer, of a constant, of a table, or (without a home) of the dispatch's report."""

    home: Buffer | Upload | OfSizes | None
    start: int
    nbytes: int


class ShaderVariant(NamedTuple):
    """All that a driver compiles a pipeline from: the arguments of `Device.pipeline`."""

    code: bytes
    constants: tuple[tuple[int, bytes], ...]
    full_subgroups: bool


class Dispatch(NamedTuple):
    shader: str
    """The name of its SPIR-V file, such as chain.float16."""
    specialized: ShaderVariant
    bindings: Sequence[Binding]
    push: Push
    group_size: int
    groups: int
    turns: int
    explain: OfSizes | None
    """Raises the OpError that a reported code and number stand for."""


class Work:
    """The dispatches of one step. Each waits for the one before."""

    def __init__(self, memory: StepMemory, adapter: Adapter, uploads: Uploads, floats: np.dtype) -> None:
        self.dispatches: list[Dispatch] = []
        self.adapter, self.floats = adapter, floats
        self._memory, self._uploads = memory, uploads

    def operand(self, value: Value, constant_floats: np.dtype | None = None) -> Tensor:
        """A constant is stored like other floats, unless `constant_floats` says how."""
        floats = constant_floats if value.is_constant and constant_floats is not None else self.floats
        shape, dtype = with_plain_ones(value.type.sizes), stored_dtype(value.type.dtype, floats)
        if value.is_constant:
            return self.constant([value], "plain", shape, dtype, lambda target: store(target, value.array))
        place = self._memory.place(value)
        return Tensor(Position(place.buffer, dtype, place.offset // dtype.itemsize), shape, place.strides(shape))

    def temporary(self, shape: Sequence[int], dtype: np.dtype = FLOAT32) -> Tensor:
        size = math.prod(shape)
        return Tensor.dense(Position(self._memory.temporary(size * dtype.itemsize).buffer, dtype), shape)

    def constant(
        self,
        sources: Sequence[Value],
        recipe: Hashable,
        shape: Sequence[int],
        dtype: np.dtype,
        fill: Callable[[np.ndarray], None],
    ) -> Tensor:
        """Zeros that `fill` writes into, unless another plan has already made this recipe of these constants."""

        def make() -> np.ndarray:
            fill(array := np.zeros(shape, dtype))
            return array

        upload = self._uploads.get(sources, (recipe, tuple(map(int, shape)), dtype), make)
        return Tensor.dense(Position(upload, dtype), shape)

    def table(self, array: np.ndarray, dtype: np.dtype) -> Tensor:
        """A small array that was worked out while planning."""
        return self.constant(
            [], (array.tobytes(), array.dtype), array.shape, dtype, lambda target: store(target, array)
        )

    def table_of_sizes(self, make: OfSizes, shape: Sequence[int], dtype: np.dtype) -> Tensor:
        """Like `table`. If its sizes differ from call to call, it is worked out for each recording."""
        make = make.at(simplest)
        if not any(map(is_traced, make.sizes)):
            return self.table(make(), dtype)
        stored = OfSizes(lambda *sizes: np.ascontiguousarray(make.function(*sizes), dtype), make.sizes)
        return Tensor.dense(Position(stored, dtype), shape)

    def dispatch(
        self,
        shader: str,
        tensors: Sequence[Tensor | None],
        threads: int,
        *,
        group_size: int = THREADS,
        turns: int = 4,
        maps: tuple[str, ...] = (),
        explain: OfSizes | None = None,
        takes_integers: bool = False,
        **parameters: Any,
    ) -> None:
        """Run at least `threads` threads. `tensors` are the four bindings, of which the last is the result.

        `turns` is roughly how long each thread works. Long work is cut into pieces as it is recorded.
        `maps` are the elementwise ops that the shader applies, in order.
        `takes_integers` says that it computes in floats, and converts tensors of int32 as it loads and stores.
        `parameters` are the shader's specialization and push constants, by their names in its source.
        """
        assert len(tensors) == BINDINGS
        bindings, offsets = zip(*(self._binding(x or self.table(np.zeros(4), FLOAT32)) for x in tensors), strict=True)
        present = {1 << index: x for index, x in enumerate(tensors) if x}
        has_halves = any(x.dtype == FLOAT16 for x in present.values())
        has_floats = takes_integers or any(x.dtype == FLOAT32 for x in present.values())
        variant = "float16" if has_halves else "float32" if has_floats else "words"
        loaded = load_shader(shader, variant, self.adapter.keeps_nans)
        parameters = {
            "THREADS": group_size,
            "VECTORIZED": sum(bit for bit, x in present.items() if x.is_vectorized),
            "NARROW": sum(bit for bit, x in present.items() if x.dtype == FLOAT16),
            "offsets": offsets,
        } | parameters
        if takes_integers:
            parameters["WHOLE"] = sum(bit for bit, x in present.items() if x.dtype == INT32)
        constants, push = loaded.encode(parameters)
        specialized = ShaderVariant(loaded.module(maps, constants), constants, loaded.needs_full_subgroups)
        groups = ceil_div(threads, group_size)
        self.dispatches.append(
            Dispatch(f"{shader}.{variant}", specialized, bindings, push, group_size, groups, most(turns, 1), explain)
        )

    def _binding(self, x: Tensor) -> tuple[Binding, int]:
        """The least range that holds `x` and may be bound, and the offset of `x` in it."""
        limits, itemsize = self.adapter.limits, x.dtype.itemsize
        first, stop = x.bounds()
        start = first * itemsize // limits.alignment * limits.alignment
        nbytes = round_up(stop * itemsize, _VECTOR_BYTES) - start  # some devices check bounds by whole words
        if nbytes > limits.binding_bytes:
            fact = f"a step needs {nbytes:,} bytes at once, and it binds {limits.binding_bytes:,}"
            raise UnavailableError(f"{self.adapter.name} has too little memory", fact)
        return Binding(x.data.home, start, nbytes), x.data.offset - start // itemsize
