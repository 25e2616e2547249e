"""The vocabulary of intrinsics: loops, branches, loads, stores and lane operations, for any vector width."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, cast

from llvmlite import ir

from ...ir import rounding
from .decorators import intrinsic
from .machine import IS_X86, LANES
from .values import (
    FLOATS,
    I1,
    I32,
    I64,
    INTS,
    Condition,
    Emitted,
    EmittedPointer,
    Int,
    Pointer,
    Vec,
    as_condition,
    as_floats,
    as_int,
    broadcast,
    call_llvm,
    emit,
    shuffled,
)

Held = TypeVar("Held")
AnyVector = TypeVar("AnyVector", bound=Emitted)
NO_FRACTION = 1.5 * 2**23
"""Adding this rounds a float below 2**22, and leaves the whole number in its low bits."""

# Control flow


def loop(stop: int, start: int = 0, step: int = 1) -> Iterator[int]:
    """A run-time loop over range(start, stop, step). Values carried between its rounds live in Registers."""
    builder = emit()
    before = builder.block
    test, body, after = (builder.append_basic_block(name) for name in ("test", "body", "after"))
    builder.branch(test)
    builder.position_at_end(test)
    index = builder.phi(I64)
    index.add_incoming(as_int(start), before)
    builder.cbranch(builder.icmp_signed("<", index, as_int(stop)), body, after)
    builder.position_at_end(body)
    yield cast(int, Int(index))
    index.add_incoming(builder.add(index, as_int(step), flags=["nsw"]), builder.block)
    back = builder.branch(test)
    # Intrinsics are unrolled as far as they should be. A loop's metadata must begin with itself.
    hints = builder.module.add_metadata([back.parent.name, builder.function.name])
    hints.operands = (hints, builder.module.add_metadata(["llvm.loop.unroll.disable"]))
    back.set_metadata("llvm.loop", hints)
    builder.position_at_end(after)


def repeat_while(body: Callable[[], Condition | bool]) -> None:
    """A run-time loop that runs `body` at least once, and again as long as it gives true."""
    builder = emit()
    start, after = (builder.append_basic_block(name) for name in ("again", "after"))
    builder.branch(start)
    builder.position_at_end(start)
    builder.cbranch(as_condition(body()), start, after)
    builder.position_at_end(after)


@contextlib.contextmanager
def when(condition: Condition | bool) -> Iterator[None]:
    """A run-time `if`."""
    with emit().if_then(as_condition(condition)):
        yield


def either(condition: Condition | bool) -> Iterator[bool]:
    """Emit the loop's body twice, once for each outcome, so that it can choose with a plain `if`."""
    with emit().if_else(as_condition(condition)) as branches:
        for outcome, branch in zip((True, False), branches, strict=True):
            with branch:
                yield outcome


class Register(Generic[Held]):
    """An integer or a vector of any kind that keeps its latest value across the end of a loop or branch."""

    def __init__(self, initial: Held) -> None:
        self._first: Emitted = initial if isinstance(initial, Emitted) else Int(as_int(initial))
        with emit().goto_entry_block():
            self._slot = emit().alloca(self._first.llvm.type)
        self.value = initial

    @property
    def value(self) -> Held:
        return cast(Held, self._first.holding(emit().load(self._slot)))

    @value.setter
    def value(self, new: Held) -> None:
        emit().store(new.llvm if isinstance(new, Emitted) else as_int(new), self._slot)


class Lanes(NamedTuple):
    """One vector's worth of a row."""

    start: int
    count: int | None  # type: ignore[assignment]
    """How many lanes lie inside the row, or None if all do."""

    def load(self, row: Pointer, fill: float = 0.0) -> Vec:
        return load(row + self.start, self.count, fill)

    def store(self, row: Pointer, x: Vec) -> None:
        store(row + self.start, x, self.count)

    def masked(self, x: Vec, fill: float) -> Vec:
        """`x`, with `fill` in the lanes past the row's end."""
        return x if self.count is None else where(Condition(first_lanes(self.count)), x, fill)


def lanes(length: int, start: int = 0) -> Iterator[Lanes]:
    """A run-time loop over a row: whole vectors, then the rest under a mask."""
    whole = length - (length - start) % LANES
    for index in loop(whole, start, LANES):
        yield Lanes(index, None)
    with when(whole < length):
        yield Lanes(whole, length - whole)


def lane_groups(length: int, vectors: int) -> Iterator[list[Lanes]]:
    """Like `lanes`, but several vectors a round while they last, so that their latencies overlap."""
    whole = length - length % (vectors * LANES)
    for index in loop(whole, 0, vectors * LANES):
        yield [Lanes(index + k * LANES, None) for k in range(vectors)]
    for rest in lanes(length, whole):
        yield [rest]


# Memory


def first_lanes(count: int) -> Any:
    limit = broadcast(emit().trunc(as_int(pick(count < 0, 0, least(count, LANES))), I32))
    return emit().icmp_signed("<", INTS([I32(lane) for lane in range(LANES)]), limit)


def _vector_at(pointer: Pointer) -> Any:
    return emit().bitcast(pointer.llvm, FLOATS.as_pointer())


def load(pointer: Pointer, count: int | None = None, fill: float = 0.0) -> Vec:
    """The floats at `pointer`. Lanes from `count` on are `fill`, and their memory is not touched."""
    if count is None:
        return Vec(emit().load(_vector_at(pointer), align=4))

    def masked() -> Vec:
        arguments = _vector_at(pointer), I32(4), first_lanes(count), as_floats(fill)
        return Vec(call_llvm(f"llvm.masked.load.v{LANES}f32.p0", FLOATS, *arguments))

    if LANES >= 8:
        return masked()
    result = Register(splat(fill))
    for is_whole in either(count >= LANES):  # without mask registers, a masked load goes lane by lane
        result.value = load(pointer) if is_whole else masked()
    return result.value


def store(pointer: Pointer, x: Vec, count: int | None = None) -> None:
    """Write the first `count` lanes, by default all."""
    if count is None:
        emit().store(x.llvm, _vector_at(pointer), align=4)
        return
    for is_whole in [False] if LANES == 16 else either(count >= LANES):  # only AVX-512 masks stores for free
        if is_whole:
            store(pointer, x)
        else:
            arguments = x.llvm, _vector_at(pointer), I32(4), first_lanes(count)
            call_llvm(f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *arguments)


@intrinsic
def prefetch(pointer: Pointer) -> None:
    """Ask for a cache line in the second-level cache. Any address will do."""
    address = emit().bitcast(pointer.llvm, ir.IntType(8).as_pointer())
    call_llvm("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))


# Arithmetic


def splat(x: Vec | float) -> Vec:
    return Vec(as_floats(x))


def fma(a: Vec | float, b: Vec | float, c: Vec | float) -> Vec:
    """a * b + c, in one instruction where the CPU has it."""
    return splat(a).apply("fmuladd", b, c)


def where(condition: Condition | bool, a: Vec | float, b: Vec | float) -> Vec:
    return Vec(emit().select(as_condition(condition), as_floats(a), as_floats(b)))


def pick(condition: Condition | bool, a: Held, b: Held) -> Held:
    """`where` for integers and pointers."""
    if isinstance(a, EmittedPointer) and isinstance(b, EmittedPointer):
        return cast(Held, EmittedPointer(emit().select(as_condition(condition), a.llvm, b.llvm), a.element))
    return cast(Held, Int(emit().select(as_condition(condition), as_int(a), as_int(b))))


ceil_div = intrinsic(rounding.ceil_div)
round_up = rounding.round_up


def least(a: int, b: int) -> int:
    return pick(a < b, a, b)


def clamp(x: Vec, low: Vec | float, high: Vec | float) -> Vec:
    """NaN passes through."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


def maximum(a: Vec, b: Vec) -> Vec:
    """NaN if either is."""
    return where(a.is_nan(), a, where(a > b, a, b)) if IS_X86 else a.apply("maximum", b)


def minimum(a: Vec, b: Vec) -> Vec:
    """NaN if either is."""
    return where(a.is_nan(), a, where(a < b, a, b)) if IS_X86 else a.apply("minimum", b)


def power_of_two(exponent: Vec) -> Vec:
    """2 ** exponent, for whole numbers from -126 to 127."""
    return nearest_power_of_two(exponent)[1]


def nearest_power_of_two(x: Vec) -> tuple[Vec, Vec]:
    """(n, 2 ** n) for the whole number nearest to x, from -126 to 127. For -127 the power is 0."""
    # Adding 2**23 leaves a whole number in the low bits, from where a shift makes it the exponent field.
    biased = x + (2.0**23 + 127)
    power = emit().shl(emit().bitcast(biased.llvm, INTS), broadcast(I32(23)))
    return biased - (2.0**23 + 127), Vec(emit().bitcast(power, FLOATS))


def split_exponent(x: Vec) -> tuple[Vec, Vec]:
    """(m, e) with x == m * 2**e and 1 <= m < 2, for positive normal numbers."""
    builder = emit()
    bits = builder.bitcast(x.llvm, INTS)
    mantissa = builder.or_(builder.and_(bits, broadcast(I32(2**23 - 1))), broadcast(I32(127 << 23)))
    biased = Vec(builder.sitofp(builder.lshr(bits, broadcast(I32(23))), FLOATS))
    return Vec(builder.bitcast(mantissa, FLOATS)), biased - 127


# Across lanes


def across_lanes(combine: Callable[[Vec, Vec], Vec], x: Vec) -> Vec:
    """All lanes combined, in every lane."""
    distance = LANES // 2
    while distance:
        x = combine(x, Vec(shuffled(x.llvm, x.llvm, [lane ^ distance for lane in range(LANES)])))
        distance //= 2
    return x


def lane_sums(vectors: Sequence[Vec], add: Callable[[Vec, Vec], Vec] = operator.add) -> Vec:
    """For `LANES` vectors, the sum of each in a lane of its own."""
    evens, odds = (range(start, 2 * LANES, 2) for start in (0, 1))
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [add(permute(a, b, evens), permute(a, b, odds)) for a, b in pairs]
    return vectors[0]


def any_lane(condition: Condition) -> Condition:
    return Condition(call_llvm(f"llvm.vector.reduce.or.v{LANES}i1", I1, condition.llvm))


def permute(a: Vec, b: Vec, sources: Sequence[int]) -> Vec:
    """The lanes at `sources`, which count through `a` and then `b`."""
    return Vec(shuffled(a.llvm, b.llvm, sources))


def zipped(rows: Sequence[AnyVector]) -> list[AnyVector]:
    """The lanes of the first half of the vectors, taking turns with those of the second."""
    width, half = rows[0].llvm.type.count, len(rows) // 2
    orders = [[lane // 2 + start + width * (lane % 2) for lane in range(width)] for start in (0, width // 2)]
    pairs = zip(rows[:half], rows[half:], strict=True)
    return [a.holding(shuffled(a.llvm, b.llvm, order)) for a, b in pairs for order in orders]


def transposed(rows: Sequence[AnyVector]) -> list[AnyVector]:
    """The columns of a square, whose side is a power of two."""
    for _ in range(len(rows).bit_length() - 1):
        rows = zipped(rows)
    return list(rows)
