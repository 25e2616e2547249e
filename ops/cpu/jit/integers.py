"""The vocabulary of integer vectors: bytes in and out, and exact dot products with the best instruction at hand."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from llvmlite import ir

from ...ir.types import FLOAT16, FLOAT32, INT32, UINT8
from .byte_vectors import load_some, permuted, store_some
from .machine import IS_X86, LANES, has
from .typed import Elements, Typed
from .values import (
    FLOATS,
    I32,
    I64,
    INTS,
    QUADS,
    SHORTS,
    Emitted,
    Int,
    Pointer,
    Vec,
    as_int,
    broadcast,
    call_llvm,
    emit,
)
from .vector import first_lanes, least, load, pick, store

QUAD = 4
"""Bytes in a lane."""
HAS_VNNI = has("avx512vnni") if LANES == 16 else LANES == 8 and has("avxvnni")
HAS_DOT = HAS_VNNI or has("dotprod")
ADDS_PAIRS = IS_X86 and not HAS_VNNI and has({4: "ssse3", 8: "avx2", 16: "avx512bw"}[LANES])
"""Whether the fastest instruction first adds the products of neighbouring bytes, in 16 bits."""
WEIGHTS_ARE_SIGNED = not has("dotprod")
"""How `dot` reads its second operand's bytes. The first's are unsigned."""

_BITS = 32 * LANES
_PMADDWD = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[LANES]
_PMADDUBSW = {4: "ssse3.pmadd.ub.sw.128", 8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}[LANES]
_HAS_PMADDWD = IS_X86 and (LANES < 16 or has("avx512bw"))


def _lanewise(instruction: str) -> Any:
    return lambda self, other: IntVec(getattr(emit(), instruction)(self.llvm, splat_int(other).llvm))


class IntVec(Emitted):
    """`LANES` 32-bit integers, which wrap around. `>>` keeps the sign."""

    __add__, __sub__, __mul__ = map(_lanewise, ("add", "sub", "mul"))
    __and__, __xor__, __lshift__, __rshift__ = map(_lanewise, ("and_", "xor", "shl", "ashr"))

    @classmethod
    def bits_of(cls, x: Vec) -> "IntVec":
        return cls(emit().bitcast(x.llvm, INTS))

    def as_bits(self) -> Vec:
        return Vec(emit().bitcast(self.llvm, FLOATS))

    def to_floats(self) -> Vec:
        return Vec(emit().sitofp(self.llvm, FLOATS))

    def maximum(self, other: "IntVec") -> "IntVec":
        return IntVec(call_llvm(f"llvm.smax.v{LANES}i32", INTS, self.llvm, other.llvm))

    def total(self) -> int:
        return cast(int, Int(emit().sext(call_llvm(f"llvm.vector.reduce.add.v{LANES}i32", I32, self.llvm), I64)))


def splat_int(x: IntVec | int) -> IntVec:
    return x if isinstance(x, IntVec) else IntVec(broadcast(emit().trunc(as_int(x), I32)))


def _at(pointer: Pointer, kind: Any) -> Any:
    return emit().bitcast(pointer.llvm, kind.as_pointer())


def _within(count: int, width: int) -> int:
    return pick(count < 0, 0, least(count, width))


def load_ints(pointer: Pointer, count: int | None = None) -> IntVec:
    """Lanes from `count` on are zero, and their memory is not touched."""
    return IntVec.bits_of(load(pointer, count))


def store_ints(pointer: Pointer, x: IntVec, count: int | None = None) -> None:
    store(pointer, x.as_bits(), count)


def load_quads(pointer: Pointer, count: int | None = None) -> IntVec:
    """Like `load_ints`, at any address."""
    if count is None:
        return IntVec(emit().load(_at(pointer, INTS), align=1))
    arguments = _at(pointer, INTS), I32(1), first_lanes(count), INTS(None)
    return IntVec(call_llvm(f"llvm.masked.load.v{LANES}i32.p0", INTS, *arguments))


def first_ones(count: int) -> IntVec:
    """Bytes that are 1 before `count`, and 0 from there on."""
    positions = Typed(QUADS(list(range(QUAD * LANES))), UINT8)
    return IntVec(emit().bitcast((positions < count).to(UINT8).llvm, INTS))


def splat_quad(pointer: Pointer) -> IntVec:
    """The four bytes at any address, in every lane."""
    return IntVec(broadcast(emit().load(_at(pointer, I32), align=1)))


def splat_half(pointer: Pointer) -> Vec:
    """The float16 at any address, in every lane."""
    return _halves_to_floats(IntVec(broadcast(emit().zext(emit().load(_at(pointer, ir.IntType(16)), align=1), I32))))


def _widened(pointer: Pointer, bits: int, lanes: int, count: int | None) -> Any:
    source = Elements(pointer, np.dtype(f"u{bits // 8}"))
    return load_some(source, lanes, None if count is None else _within(count, lanes)).to(INT32).llvm


def load_codes(pointer: Pointer, count: int | None = None, bits: int = 8) -> IntVec:
    """Unsigned numbers of 2, 4, 8 or 16 bits, one to a lane. Those that share a byte begin in its low bits."""
    if bits >= 8:
        return IntVec(_widened(pointer, bits, LANES, count))
    per_byte = 8 // bits
    packed = _widened(pointer, 8, LANES // per_byte, None if count is None else (count + per_byte - 1) // per_byte)
    spread = emit().shuffle_vector(packed, packed, INTS([I32(lane // per_byte) for lane in range(LANES)]))
    return (IntVec(spread) >> IntVec(INTS([I32(lane % per_byte * bits) for lane in range(LANES)]))) & (1 << bits) - 1


def load_halves(pointer: Pointer, count: int | None = None) -> Vec:
    return _halves_to_floats(load_codes(pointer, count, 16))


def _halves_to_floats(codes: IntVec) -> Vec:
    return Vec(Typed(codes.llvm, INT32).to(np.dtype(np.uint16)).viewed(FLOAT16).to(FLOAT32).llvm)


def store_bytes(pointer: Pointer, xs: Sequence[IntVec], count: int | None = None, shift: int = 0) -> None:
    """Write the low byte of each lane of some vectors, plus `shift`: of the first `count` lanes, by default of all."""
    length = len(xs) * LANES
    narrow = permuted([Typed(x, UINT8) for x in _as(QUADS, *xs)], range(0, QUAD * length, QUAD)) + shift
    store_some(Elements(pointer, UINT8), narrow, None if count is None else _within(count, length))


def _as(kind: Any, *xs: IntVec) -> list[Any]:
    return [emit().bitcast(x.llvm, kind) for x in xs]


def pair_products(a: IntVec, b: IntVec) -> IntVec:
    """Each lane holds two signed 16-bit numbers: the sum of their products."""
    if _HAS_PMADDWD:
        return IntVec(call_llvm(f"llvm.x86.{_PMADDWD}", INTS, *_as(SHORTS, a, b)))
    return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16)


def byte_pair_products(x: IntVec, w: IntVec) -> IntVec:
    """Where `ADDS_PAIRS`: the products of neighbouring bytes, added up in 16 bits, which saturate."""
    return IntVec(emit().bitcast(call_llvm(f"llvm.x86.{_PMADDUBSW}", SHORTS, *_as(QUADS, x, w)), INTS))


def multiply_add(total: IntVec, byte: IntVec, factor: IntVec) -> IntVec:
    """total + byte * factor, where `byte` is from 0 to 255 and `factor` fits 16 bits."""
    if HAS_VNNI:
        return IntVec(call_llvm(f"llvm.x86.avx512.vpdpwssd.{_BITS}", INTS, total.llvm, byte.llvm, factor.llvm))
    return total + (pair_products(byte, factor) if _HAS_PMADDWD else byte * factor)


def dot(total: IntVec, x: IntVec, w: IntVec, pairs_fit: bool = False) -> IntVec:
    """Each lane holds four bytes: `total` plus the sum of their products. Nothing saturates.

    `pairs_fit` promises that the first two products of a lane add up within 16 bits, and so do the last two.
    """
    if ADDS_PAIRS and pairs_fit:
        return total + pair_products(byte_pair_products(x, w), splat_int(0x10001))
    if HAS_VNNI:
        return IntVec(call_llvm(f"llvm.x86.avx512.vpdpbusd.{_BITS}", INTS, total.llvm, x.llvm, w.llvm))
    if HAS_DOT:
        return IntVec(call_llvm("llvm.aarch64.neon.udot.v4i32.v16i8", INTS, total.llvm, *_as(QUADS, x, w)))
    # The even and the odd bytes become 16-bit numbers. LLVM does that once for an operand that is used again.
    builder, eight = emit(), SHORTS([8] * 2 * LANES)
    xs, ws = _as(SHORTS, x, w)
    evens = builder.lshr(builder.shl(xs, eight), eight), builder.ashr(builder.shl(ws, eight), eight)
    odds = builder.lshr(xs, eight), builder.ashr(ws, eight)
    for pair in evens, odds:
        total += pair_products(*(IntVec(builder.bitcast(half, INTS)) for half in pair))
    return total
