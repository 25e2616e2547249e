"""The vocabulary of vectors of bytes: rows of any length, shuffles, and tables of 256 entries."""

import functools
import operator
from collections.abc import Iterator, Sequence

from llvmlite import ir

from ...ir.types import INT8, UINT8
from .machine import IS_X86, has
from .typed import Elements, Typed, select
from .values import call_llvm, emit, shuffled
from .vector import Lanes, either, least, loop, when

BYTE_LANES = 64 if has("avx512bw") else 32 if has("avx2") else 16
"""Bytes in a vector register."""
RUN_WIDTHS = tuple(width for width in (64, 32, 16, 8, 4, 1) if width <= BYTE_LANES)
_HAS_PSHUFB = has("ssse3") or has("avx2")


def byte_lanes(length: int) -> Iterator[Lanes]:
    """Like `lanes`, in vectors of bytes."""
    whole = length - length % BYTE_LANES
    for start in loop(whole, 0, BYTE_LANES):
        yield Lanes(start, None)
    with when(whole < length):
        yield Lanes(whole, length - whole)


def covering(length: int, widths: Sequence[int] = RUN_WIDTHS) -> Iterator[tuple[int, int]]:
    """A run-time loop over (start, width), in the first of the falling `widths` that fits the row.

    The last vector overlaps the one before, so no mask is needed, but a result must not overwrite its source.
    """
    for wider, width in zip((None, *widths), widths, strict=False):
        with when(length >= width if wider is None else (length >= width) & (length < wider)):
            for start in loop(length, 0, width):
                yield least(start, length - width), width


def copy_elements(source: Elements, target: Elements, length: int, widths: Sequence[int] = RUN_WIDTHS) -> None:
    for start, width in covering(length, widths):
        (target + start).store((source + start).load(width))


def fill_elements(single: Typed, target: Elements, length: int) -> None:
    for start, width in covering(length):
        (target + start).store(single.repeated(width))


def _masked(action: str, at: Elements, width: int, count: int) -> tuple[str, ir.Value, ir.Value]:
    """The name of LLVM's function, its address and its mask."""
    kind = ir.VectorType(at.pointer.element, width)
    name = f"llvm.masked.{action}.v{width}{at.pointer.element.intrinsic_name}.p0"
    mask = Typed(ir.VectorType(ir.IntType(8), width)(list(range(width))), UINT8) < count
    return name, emit().bitcast(at.pointer.llvm, kind.as_pointer()), mask.llvm


def _piecewise(width: int) -> list[int]:
    """Without AVX-512, LLVM would spell a masked move out as a branch for each element."""
    return [piece for piece in (8, 1) if piece < width]


def load_some(source: Elements, width: int, count: int | None) -> Typed:
    """With a `count`, which is at most `width`, later lanes are zero and their memory is not touched."""
    if count is None:
        return source.load(width)
    zeros = Typed.full(0, source.dtype, width)
    if has("avx512bw"):
        name, address, mask = _masked("load", source, width, count)
        return Typed(call_llvm(name, zeros.llvm.type, address, ir.IntType(32)(1), mask, zeros.llvm), source.dtype)
    held = Elements.on_stack(source.dtype, width)
    for is_whole in either(count == width):
        held.store(source.load(width) if is_whole else zeros)
        if not is_whole:
            copy_elements(source, held, count, _piecewise(width))
    return held.load(width)


def store_some(target: Elements, x: Typed, count: int | None) -> None:
    if count is None:
        target.store(x)
    elif has("avx512bw"):
        name, address, mask = _masked("store", target, x.width, count)
        call_llvm(name, ir.VoidType(), x.llvm, address, ir.IntType(32)(1), mask)
    else:
        held = Elements.on_stack(x.dtype, x.width)
        for is_whole in either(count == x.width):
            (target if is_whole else held).store(x)
            if not is_whole:
                copy_elements(held, target, count, _piecewise(x.width))


def permuted(xs: Sequence[Typed], sources: Sequence[int]) -> Typed:
    """The lanes at `sources`, which count through all of `xs`."""
    joined = [x.llvm for x in xs]
    while len(joined) > 2:
        pairs = zip(joined[::2], [*joined[1::2], joined[-1]], strict=False)
        joined = [shuffled(a, b, range(2 * a.type.count)) for a, b in pairs]
    return Typed(shuffled(joined[0], joined[-1], sources), xs[0].dtype)


def _shuffle(name: str, *operands: Typed) -> Typed:
    return Typed(call_llvm(name, operands[0].llvm.type, *(x.llvm for x in operands)), UINT8)


class ByteTable:
    """256 bytes, held as the CPU's widest shuffle wants them. Make it outside the loops that index it."""

    def __init__(self, entries: Elements) -> None:
        self._entries = entries
        if has("avx512vbmi") or not IS_X86:
            self._pieces = [(entries + at).load(BYTE_LANES) for at in range(0, 256, BYTE_LANES)]
        elif _HAS_PSHUFB:
            lanes = [lane % 16 for lane in range(BYTE_LANES)]
            pieces = [permuted([(entries + at).load(16)], lanes) for at in range(0, 256, 16)]
            self._pieces = [piece ^ pieces[at - 1] if at % 8 else piece for at, piece in enumerate(pieces)]

    def __getitem__(self, x: Typed) -> Typed:
        """For `BYTE_LANES` unsigned bytes."""
        if not IS_X86:  # an index beyond the four registers gives 0
            name = "llvm.aarch64.neon.tbl4.v16i8"
            quarters = [_shuffle(name, *self._pieces[4 * at : 4 * at + 4], x - 64 * at) for at in range(4)]
            return functools.reduce(operator.or_, quarters)
        if not _HAS_PSHUFB:
            held = Elements.on_stack(UINT8, BYTE_LANES)
            held.store(x)
            for lane in range(BYTE_LANES):
                (held + lane).store((self._entries + (held + lane).load(1).as_int()).load(1))
            return held.load(BYTE_LANES)
        low, high = (self._in_half(x, half) for half in (0, 1))
        return select(x.viewed(INT8) < 0, high, low)

    def _in_half(self, x: Typed, half: int) -> Typed:
        """By the low seven bits."""
        if has("avx512vbmi"):
            return _shuffle("llvm.x86.avx512.vpermi2var.qi.512", self._pieces[2 * half], x, self._pieces[2 * half + 1])
        # A negative index gives 0. Each piece is its difference from the one before, so those up to x's own add up.
        name = "llvm.x86." + {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"}[BYTE_LANES]
        differences = [_shuffle(name, self._pieces[8 * half + at], (x & 127) - 16 * at) for at in range(8)]
        return functools.reduce(operator.xor, differences)
