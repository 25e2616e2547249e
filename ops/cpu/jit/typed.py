"""Vectors of any numeric dtype or bool, and of any width, that compute as numpy does."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from ...ir.types import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64
from .halves import CONVERTS_FLOAT16
from .machine import IS_X86
from .values import I1, I32, Condition, Emitted, EmittedPointer, Int, Pointer, call_llvm, emit, shuffled

WIDTH = 16
"""Elements in a whole vector. Bytes then fill the smallest register, and LLVM spreads wider ones over several."""


def _stored(dtype: np.dtype) -> Any:
    """A float16 stays bits until it is converted, since few CPUs compute with it."""
    return {FLOAT32: ir.FloatType(), FLOAT64: ir.DoubleType()}.get(dtype) or ir.IntType(8 * dtype.itemsize)


def _vector(dtype: np.dtype, width: int) -> Any:
    return ir.VectorType(I1 if dtype == BOOL else _stored(dtype), width)


def signed_like(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"i{dtype.itemsize}")


def _arithmetic(for_integers: str, for_floats: str = "") -> Any:
    return lambda self, other: self.instruction(for_floats if self.is_float else for_integers, other)


def _comparison(relation: str) -> Any:
    def method(self: "Typed", other: Any) -> "Typed":
        compare = {"f": emit().fcmp_ordered, "i": emit().icmp_signed}.get(self.dtype.kind, emit().icmp_unsigned)
        return Typed(compare(relation, self.llvm, self.like(other).llvm), BOOL)

    return method


class Typed(Emitted):
    """Integers wrap round. A plain number beside one takes its dtype."""

    def __init__(self, llvm: Any, dtype: np.dtype) -> None:
        self.llvm, self.dtype, self.width, self.is_float = llvm, dtype, llvm.type.count, dtype.kind == "f"

    __add__, __sub__, __mul__ = _arithmetic("add", "fadd"), _arithmetic("sub", "fsub"), _arithmetic("mul", "fmul")
    __and__, __or__, __xor__, __lshift__ = map(_arithmetic, ("and_", "or_", "xor", "shl"))
    __lt__, __le__, __gt__, __ge__, equals = map(_comparison, ("<", "<=", ">", ">=", "=="))

    def __rshift__(self, other: Any) -> "Typed":
        return self.instruction("ashr" if self.dtype.kind == "i" else "lshr", other)

    def __invert__(self) -> "Typed":
        return Typed(emit().not_(self.llvm), self.dtype)

    def __neg__(self) -> "Typed":
        return Typed(emit().fneg(self.llvm), self.dtype) if self.is_float else self.like(0) - self

    def __abs__(self) -> "Typed":
        return self.apply("fabs") if self.is_float else select(self < 0, -self, self)

    @classmethod
    def full(cls, number: Any, dtype: np.dtype, width: int) -> "Typed":
        """Of a plain number, or of an Int, which is converted."""
        if isinstance(number, Int):
            single = emit().insert_element(_vector(INT64, 1)(None), number.llvm, I32(0))
            return cls(single, INT64).to(dtype).repeated(width)
        kind = _vector(dtype, width)
        return cls(kind([kind.element(float(number) if dtype.kind == "f" else int(number))] * width), dtype)

    @classmethod
    def counting(cls, first: int, width: int) -> "Typed":
        return cls(_vector(INT64, width)(list(range(width))), INT64) + first

    def like(self, other: Any) -> "Typed":
        return other if isinstance(other, Typed) else Typed.full(other, self.dtype, self.width)

    def instruction(self, name: str, other: Any) -> "Typed":
        return Typed(getattr(emit(), name)(self.llvm, self.like(other).llvm), self.dtype)

    def apply(self, function: str) -> "Typed":
        """One of LLVM's float functions, such as "sqrt" or "floor"."""
        name = f"llvm.{function}.v{self.width}f{8 * self.dtype.itemsize}"
        return Typed(call_llvm(name, self.llvm.type, self.llvm), self.dtype)

    def is_nan(self) -> "Typed":
        return ~self.equals(self)

    def repeated(self, width: int) -> "Typed":
        """The first lane."""
        return Typed(shuffled(self.llvm, self.llvm, [0] * width), self.dtype)

    def folded(self, combine: Callable[["Typed", "Typed"], "Typed"]) -> "Typed":
        """All lanes combined into one."""
        if self.width == 1:
            return self
        half = self.width // 2
        low, high = (Typed(shuffled(self.llvm, self.llvm, range(at, at + half)), self.dtype) for at in (0, half))
        return combine(low, high).folded(combine)

    def any(self) -> Condition:
        return Condition(call_llvm(f"llvm.vector.reduce.or.v{self.width}i1", I1, self.llvm))

    def as_int(self) -> Any:
        """The first lane."""
        return Int(emit().extract_element(self.to(INT64).llvm, I32(0)))

    def viewed(self, dtype: np.dtype) -> "Typed":
        return self._converted("bitcast", dtype)

    def to(self, dtype: np.dtype) -> "Typed":
        """Like numpy's `astype`."""
        if dtype == self.dtype:
            return self
        if self.dtype == FLOAT16:
            return _from_half(self).to(dtype)
        if dtype == FLOAT16:
            return _to_half(self)
        if dtype == BOOL:
            return ~self.equals(0)
        is_signed, is_wider = self.dtype.kind == "i", dtype.itemsize > self.dtype.itemsize or self.dtype == BOOL
        if self.is_float and dtype.kind == "f":
            return self._converted("fpext" if is_wider else "fptrunc", dtype)
        if self.is_float:
            return _truncated(self, dtype)
        if dtype.kind == "f":
            return self._converted("sitofp" if is_signed else "uitofp", dtype)
        return self._converted(("sext" if is_signed else "zext") if is_wider else "trunc", dtype)

    def _converted(self, instruction: str, dtype: np.dtype) -> "Typed":
        return Typed(getattr(emit(), instruction)(self.llvm, _vector(dtype, self.width)), dtype)


def select(condition: Typed, a: Any, b: Typed) -> Typed:
    return Typed(emit().select(condition.llvm, b.like(a).llvm, b.llvm), b.dtype)


def _truncated(x: Typed, dtype: np.dtype) -> Typed:
    """What does not fit becomes what the CPU's own instruction makes of it, as in numpy. To LLVM it is undefined."""
    if not IS_X86:
        wide = dtype if dtype.itemsize >= 4 else INT32
        types = f"v{x.width}i{8 * wide.itemsize}.v{x.width}f{8 * x.dtype.itemsize}"
        name = f"llvm.fpto{'u' if wide.kind == 'u' else 's'}i.sat.{types}"
        return Typed(call_llvm(name, _vector(wide, x.width), x.llvm), wide).to(dtype)
    if dtype == np.uint64:
        is_high = x >= 2.0**63
        return _truncated(select(is_high, x - 2.0**63, x), INT64).to(dtype) ^ (is_high.to(dtype) << 63)
    wide = INT32 if np.can_cast(dtype, INT32) else INT64
    lowest = np.iinfo(wide).min
    return select(abs(x) < -lowest, x, x.like(lowest))._converted("fptosi", wide).to(dtype)


def _from_half(x: Typed) -> Typed:
    if CONVERTS_FLOAT16:
        halves = emit().bitcast(x.llvm, ir.VectorType(ir.HalfType(), x.width))
        return Typed(emit().fpext(halves, _vector(FLOAT32, x.width)), FLOAT32)
    # LLVM would call a library for this. Moved into a float's fields, a half is too small by a fixed factor.
    codes = x.viewed(np.dtype(np.uint16)).to(INT32)
    fields = (codes & 0x7FFF) << 13
    finite = (fields.viewed(FLOAT32) * 2.0**112).viewed(INT32)
    return (select(fields >= 0x7C00 << 13, fields ^ 0x70000000, finite) ^ ((codes & 0x8000) << 16)).viewed(FLOAT32)


def _to_half(x: Typed) -> Typed:
    """Needs CONVERTS_FLOAT16."""
    single = x.to(FLOAT32)
    if x.dtype == FLOAT64:  # rounding twice does no harm if the first goes to the odd neighbour
        back = single.to(FLOAT64)
        toward_zero = single.viewed(INT32) - (abs(back) > abs(x)).to(INT32)
        single = (toward_zero | (~back.equals(x)).to(INT32)).viewed(FLOAT32)
    halves = emit().fptrunc(single.llvm, ir.VectorType(ir.HalfType(), x.width))
    return Typed(emit().bitcast(halves, _vector(FLOAT16, x.width)), FLOAT16)


def order_key(x: Typed, is_reversed: bool = False) -> Typed:
    """Signed integers in the order of `x`, or in the opposite one. NaN is above all else in both."""
    signed = signed_like(x.dtype)
    limits = np.iinfo(signed)
    if not x.is_float:
        key = x if x.dtype == signed else x.viewed(signed) ^ limits.min
        return ~key if is_reversed else key
    bits = x.viewed(signed)
    size = bits & limits.max
    infinity = np.array(math.inf, x.dtype).view(signed)
    return select(size > infinity, limits.max, select(bits >= 0 if is_reversed else bits < 0, -size, size))


class Elements:
    """The address of elements of one dtype. Adding to it counts in elements."""

    def __init__(self, pointer: Pointer, dtype: str | np.dtype) -> None:
        self.dtype = np.dtype(dtype)
        self.pointer = EmittedPointer(pointer.llvm, _stored(self.dtype))

    @classmethod
    def on_stack(cls, dtype: np.dtype, width: int) -> "Elements":
        with emit().goto_entry_block():
            slot = emit().alloca(ir.VectorType(_stored(dtype), width))
        return cls(EmittedPointer(slot, _stored(dtype)), dtype)

    def __add__(self, elements: int) -> "Elements":
        return Elements(self.pointer + elements, self.dtype)

    def _at(self, width: int) -> Any:
        return emit().bitcast(self.pointer.llvm, ir.VectorType(self.pointer.element, width).as_pointer())

    def load(self, width: int) -> Typed:
        stored = emit().load(self._at(width), align=1)
        return Typed(stored, np.dtype(np.uint8)).to(BOOL) if self.dtype == BOOL else Typed(stored, self.dtype)

    def gathered(self, positions: Sequence[int]) -> Typed:
        """A load for each, which is as fast as a gather instruction."""
        lanes = _vector(self.dtype, len(positions))(ir.Undefined)
        for lane, position in enumerate(positions):
            lanes = emit().insert_element(lanes, emit().load((self.pointer + position).llvm), I32(lane))
        return Typed(lanes, self.dtype)

    def store(self, x: Typed) -> None:
        emit().store((x.to(np.dtype(np.uint8)) if self.dtype == BOOL else x).llvm, self._at(x.width), align=1)
