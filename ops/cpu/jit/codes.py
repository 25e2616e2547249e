"""The vocabulary of packed weights. A lane holds a *word* of unsigned codes, the first in its low bits.

One mask cuts a code out of each of the word's four bytes. Those four are a *field*, and meet four signed *steps*.
"""

from collections.abc import Sequence

from llvmlite import ir

from .integers import ADDS_PAIRS, QUAD, IntVec, byte_pair_products, dot, pair_products, splat_int
from .machine import LANES, has
from .shorts import ShortVec
from .values import I8, INTS, QUADS, Pointer, Vec, call_llvm, emit, shuffled
from .vector import Register, fma

MAX_SPAN = 32
"""So many products of a 4-bit code and a step, taken in pairs, add up within 16 bits: 8 * 2 * 15 * 127."""


def centred_code(words: IntVec, position: int, bits: int, negated_zero: Vec) -> Vec:
    """code - zero. Masking leaves the code too large by a power of two, which costs nothing to take out."""
    shift = position * bits
    if shift + bits == 32:  # the sign would get in the way
        return IntVec(emit().lshr(words.llvm, splat_int(shift).llvm)).to_floats() + negated_zero
    return fma((words & (2**bits - 1 << shift)).to_floats(), 2.0**-shift, negated_zero)


def code_shift(bits: int) -> int:
    """What `field` takes off each code, since Arm multiplies signed bytes only by signed ones."""
    return 128 if bits == 8 and has("dotprod") else 0


def field(words: IntVec, index: int, bits: int) -> IntVec:
    if bits == 8:
        return words ^ code_shift(bits) * 0x01010101
    return words >> index * bits & (2**bits - 1) * 0x01010101


def store_by_fields(pointer: Pointer, steps: Sequence[IntVec], bits: int) -> None:
    """Write the low byte of each lane, in the order in which the fields of successive words hold their codes."""
    joined, count, fields = [x.llvm for x in steps], len(steps) * LANES, 8 // bits
    while len(joined) > 1:
        joined = [shuffled(a, b, range(2 * a.type.count)) for a, b in zip(joined[::2], joined[1::2], strict=True)]
    narrow = emit().trunc(joined[0], ir.VectorType(I8, count))
    firsts = [word + index for word in range(0, count, QUAD * fields) for index in range(fields)]
    ordered = shuffled(narrow, narrow, [first + byte * fields for first in firsts for byte in range(QUAD)])
    emit().store(ordered, emit().bitcast(pointer.llvm, ordered.type.as_pointer()), align=1)


class SpanSum:
    """The integer at `start` plus the products of up to `MAX_SPAN` codes and steps in each lane, exactly."""

    def __init__(self, bits: int, start: Pointer) -> None:
        self._is_narrow, self._start = ADDS_PAIRS and bits < 8, start
        self._sum = Register(splat_int(0) if self._is_narrow else IntVec.bits_of(start[0]))

    def add(self, codes: IntVec, steps: IntVec) -> None:
        total = self._sum.value
        if self._is_narrow:
            products = ShortVec.of_pairs(byte_pair_products(codes, steps))
            self._sum.value = (ShortVec.of_pairs(total) + products).as_pairs()
        elif has("dotprod"):
            operands = (emit().bitcast(x.llvm, QUADS) for x in (codes, steps))
            self._sum.value = IntVec(call_llvm("llvm.aarch64.neon.sdot.v4i32.v16i8", INTS, total.llvm, *operands))
        else:
            self._sum.value = dot(total, codes, steps)

    def total(self) -> IntVec:
        if self._is_narrow:
            return pair_products(self._sum.value, splat_int(0x10001)) + IntVec.bits_of(self._start[0])
        return self._sum.value
