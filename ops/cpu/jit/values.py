"""The values that intrinsics compute with. Each operation on one emits an LLVM instruction."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

from llvmlite import ir

from .machine import LANES

I1, I8, I32, I64, F32 = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.FloatType()
FLOATS, INTS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)
SHORTS, QUADS = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(I8, 4 * LANES)
"""The same register in narrower parts."""
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)

_builders: list[Any] = []


def emit() -> Any:
    """The IRBuilder of the intrinsic that is being compiled."""
    return _builders[-1]


@contextlib.contextmanager
def emitting(builder: Any) -> Iterator[None]:
    _builders.append(builder)
    try:
        yield
    finally:
        _builders.pop()


def call_llvm(name: str, result: Any, *arguments: Any) -> Any:
    module = emit().module
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return emit().call(module.globals.get(name) or ir.Function(module, kind, name), arguments)


def broadcast(scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return emit().shuffle_vector(emit().insert_element(empty, scalar, I32(0)), empty, INTS(None))


def shuffled(a: Any, b: Any, lanes: Sequence[int]) -> Any:
    return emit().shuffle_vector(a, b, ir.VectorType(I32, len(lanes))([I32(lane) for lane in lanes]))


class Emitted:
    def __init__(self, llvm: Any) -> None:
        self.llvm = llvm

    def __bool__(self) -> bool:
        raise TypeError("this is only known at run time: use `when` or `where`")

    def holding(self, llvm: Any) -> Self:
        """A value like this one, for another of the same LLVM type."""
        twin = copy.copy(self)
        twin.llvm = llvm
        return twin


class Condition(Emitted):
    """One truth value, or one for each lane."""

    def __and__(self, other: "Condition | bool") -> "Condition":
        return Condition(emit().and_(self.llvm, as_condition(other)))

    def __or__(self, other: "Condition | bool") -> "Condition":
        return Condition(emit().or_(self.llvm, as_condition(other)))

    def __invert__(self) -> "Condition":
        return Condition(emit().not_(self.llvm))

    __rand__, __ror__ = __and__, __or__


def as_condition(x: Any) -> Any:
    return x.llvm if isinstance(x, Condition) else I1(bool(x))


def as_int(x: Any) -> Any:
    return x.llvm if isinstance(x, Int) else I64(x)


def as_floats(x: Any) -> Any:
    if isinstance(x, Int):
        return broadcast(emit().sitofp(x.llvm, F32))
    return x.llvm if isinstance(x, Vec) else FLOATS([F32(float(x))] * LANES)


def _integer(instruction: str, reflected: bool = False) -> Any:
    def method(self: "Int", other: Any) -> Any:
        if not isinstance(other, Int | int):
            return NotImplemented
        return Int(getattr(emit(), instruction)(*(self.llvm, as_int(other))[:: -1 if reflected else 1]))

    return method


def _integer_test(relation: str) -> Any:
    return lambda self, other: Condition(emit().icmp_signed(relation, self.llvm, as_int(other)))


class Int(Emitted):
    """A 64-bit integer, which intrinsics annotate as `int`. Division is for numbers that are not negative."""

    __add__ = __radd__ = _integer("add")
    __mul__ = __rmul__ = _integer("mul")
    __sub__, __rsub__ = _integer("sub"), _integer("sub", reflected=True)
    __and__ = _integer("and_")
    __floordiv__, __mod__ = _integer("udiv"), _integer("urem")
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_integer_test, ("<", "<=", ">", ">=", "==", "!="))


class Vec(Emitted):
    """`LANES` floats. Inside an intrinsic, a single float is a Vec with that value in every lane."""

    def __add__(self, other: "Vec | float") -> "Vec":
        return Vec(emit().fadd(self.llvm, as_floats(other)))

    def __sub__(self, other: "Vec | float") -> "Vec":
        return Vec(emit().fsub(self.llvm, as_floats(other)))

    def __rsub__(self, other: float) -> "Vec":
        return Vec(emit().fsub(as_floats(other), self.llvm))

    def __mul__(self, other: "Vec | float") -> "Vec":
        return Vec(emit().fmul(self.llvm, as_floats(other)))

    def __truediv__(self, other: "Vec | float") -> "Vec":
        return Vec(emit().fdiv(self.llvm, as_floats(other)))

    def __rtruediv__(self, other: float) -> "Vec":
        return Vec(emit().fdiv(as_floats(other), self.llvm))

    def __neg__(self) -> "Vec":
        return Vec(emit().fneg(self.llvm))

    def __abs__(self) -> "Vec":
        return self.apply("fabs")

    def __lt__(self, other: "Vec | float") -> Condition:
        return Condition(emit().fcmp_ordered("<", self.llvm, as_floats(other)))

    def __gt__(self, other: "Vec | float") -> Condition:
        return Condition(emit().fcmp_ordered(">", self.llvm, as_floats(other)))

    __radd__, __rmul__ = __add__, __mul__

    def equals(self, other: "Vec | float") -> Condition:
        return Condition(emit().fcmp_ordered("==", self.llvm, as_floats(other)))

    def is_nan(self) -> Condition:
        return ~self.equals(self)

    def apply(self, function: str, *others: "Vec | float") -> "Vec":
        """One of LLVM's float functions, such as "sqrt", "floor" or "copysign"."""
        return Vec(call_llvm(f"llvm.{function}.v{LANES}f32", FLOATS, self.llvm, *map(as_floats, others)))


class Pointer:
    """The address of some elements. Adding to it counts in elements."""

    llvm: Any

    def __add__(self, elements: int) -> "Pointer":
        raise NotImplementedError

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError

    def __setitem__(self, index: int, value: Any) -> None:
        raise NotImplementedError


class EmittedPointer(Emitted, Pointer):
    def __init__(self, llvm: Any, element: Any) -> None:
        self.llvm, self.element = emit().bitcast(llvm, element.as_pointer()), element

    def __add__(self, elements: int) -> "EmittedPointer":
        return EmittedPointer(emit().gep(self.llvm, [as_int(elements)]), self.element)

    def __getitem__(self, index: int) -> Any:
        return wrap(emit().load((self + index).llvm))

    def __setitem__(self, index: int, value: Any) -> None:
        emit().store(scalar_of(value, self.element), (self + index).llvm)


def wrap(scalar: Any) -> Emitted:
    """The value that stands for an LLVM number."""
    if isinstance(scalar.type, ir.IntType):
        return Condition(scalar) if scalar.type == I1 else Int(emit().sext(scalar, I64))
    return Vec(broadcast(emit().fptrunc(scalar, F32)))


def scalar_of(value: Any, kind: Any) -> Any:
    """The inverse of `wrap`. A Vec gives its first lane."""
    if kind == F32:
        return emit().extract_element(as_floats(value), I32(0))
    return as_condition(value) if kind == I1 else emit().trunc(as_int(value), kind)
