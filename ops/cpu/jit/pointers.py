"""The same address, as a pointer to other elements. That is how scratch holds more than floats."""

from .decorators import intrinsic
from .records import Bytes, Ints, Longs
from .values import I8, I32, I64, EmittedPointer, Pointer


@intrinsic
def as_bytes(pointer: Pointer) -> Bytes:
    return EmittedPointer(pointer.llvm, I8)


@intrinsic
def as_ints(pointer: Pointer) -> Ints:
    return EmittedPointer(pointer.llvm, I32)


@intrinsic
def as_longs(pointer: Pointer) -> Longs:
    return EmittedPointer(pointer.llvm, I64)
