"""Vectors of 16-bit integers, two to a lane."""

from llvmlite import ir

from .integers import IntVec
from .machine import LANES
from .values import I8, INTS, SHORTS, Emitted, Pointer, emit

SHORT_LANES = 2 * LANES


class ShortVec(Emitted):
    @classmethod
    def of_bytes(cls, pointer: Pointer) -> "ShortVec":
        """The unsigned bytes at any address."""
        narrow = emit().load(emit().bitcast(pointer.llvm, ir.VectorType(I8, SHORT_LANES).as_pointer()), align=1)
        return cls(emit().zext(narrow, SHORTS))

    @classmethod
    def of_pairs(cls, x: IntVec) -> "ShortVec":
        return cls(emit().bitcast(x.llvm, SHORTS))

    def __add__(self, other: "ShortVec") -> "ShortVec":
        return ShortVec(emit().add(self.llvm, other.llvm))

    def __sub__(self, other: "ShortVec") -> "ShortVec":
        return ShortVec(emit().sub(self.llvm, other.llvm))

    def as_pairs(self) -> IntVec:
        return IntVec(emit().bitcast(self.llvm, INTS))
