"""Vectors of 16-bit floats. Pointers to them count 32-bit words, as all others do."""

from typing import Any

from llvmlite import ir

from .machine import IS_X86, LANES, has
from .values import FLOATS, I32, INTS, Pointer, Vec, as_int, broadcast, call_llvm, emit

CONVERTS_FLOAT16 = not IS_X86 or has("f16c")
MULTIPLIES_BFLOAT16 = LANES == 16 and has("avx512bf16")

_HALF_BITS = ir.VectorType(ir.IntType(16), LANES)


class _BFloat16(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"


_BFLOAT16 = _BFloat16()


def _load(pointer: Pointer, kind: Any) -> Any:
    return emit().load(emit().bitcast(pointer.llvm, kind.as_pointer()), align=2)


def load_float16(pointer: Pointer) -> Vec:
    return Vec(emit().fpext(_load(pointer, ir.VectorType(ir.HalfType(), LANES)), FLOATS))


def load_bfloat16(pointer: Pointer) -> Vec:
    """A bfloat16 is the high half of a float32."""
    return Vec(emit().bitcast(emit().shl(emit().zext(_load(pointer, _HALF_BITS), INTS), broadcast(I32(16))), FLOATS))


def store_bfloat16(row: Pointer, position: int, x: Vec) -> None:
    """Round all lanes, and write them from the 16-bit `position` on."""
    rounded = emit().bitcast(emit().fptrunc(x.llvm, ir.VectorType(_BFLOAT16, LANES)), _HALF_BITS)
    target = emit().gep(emit().bitcast(row.llvm, _HALF_BITS.element.as_pointer()), [as_int(position)])
    emit().store(rounded, emit().bitcast(target, _HALF_BITS.as_pointer()), align=2)


def dot_pairs(a: Vec, b: Vec, total: Vec) -> Vec:
    """total + a.low * b.low + a.high * b.high, where each lane of `a` and `b` holds two bfloat16."""
    pairs = [emit().bitcast(x.llvm, ir.VectorType(_BFLOAT16, 2 * LANES)) for x in (a, b)]
    return Vec(call_llvm("llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, total.llvm, *pairs))
