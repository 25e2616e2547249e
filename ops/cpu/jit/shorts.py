"""Vectors of 16-bit integers, two to a lane."""

from llvmlite import ir

from .integers import IntVec
from .machine import LANES
from .records import I8
from .values import INTS, Emitted, Pointer, emit

SHORT_LANES = 2 * LANES
_SHORTS = ir.VectorType(ir.IntType(16), SHORT_LANES)


class ShortVec(Emitted):
    @classmethod
    def of_bytes(cls, pointer: Pointer) -> "ShortVec":
        """The unsigned bytes at any address."""
        narrow = emit().load(emit().bitcast(pointer.llvm, ir.VectorType(I8, SHORT_LANES).as_pointer()), align=1)
        return cls(emit().zext(narrow, _SHORTS))

    def __add__(self, other: "ShortVec") -> "ShortVec":
        return ShortVec(emit().add(self.llvm, other.llvm))

    def __sub__(self, other: "ShortVec") -> "ShortVec":
        return ShortVec(emit().sub(self.llvm, other.llvm))

    def as_pairs(self) -> IntVec:
        return IntVec(emit().bitcast(self.llvm, INTS))
