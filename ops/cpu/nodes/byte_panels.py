"""Pack bytes as the right-hand side of a product.

Without a dot instruction, x86 first adds the products of two neighbouring bytes in 16 bits, and saturates. That cannot
happen if the two weights add up to at most 128 in size, and most do. The second of each other pair *spills* into a
further vector of weights, which is zero elsewhere. So the sums are exact, at nearly that instruction's speed.
"""

import functools
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from ...ir.graph import Value
from ...ir.rounding import ceil_div
from ...ir.tracing import surely
from ...ir.types import INT8, INT32, UINT8
from ...process.pages import aligned_bytes
from ..jit.integers import ADDS_PAIRS, QUAD, WEIGHTS_ARE_SIGNED
from ..jit.machine import LANES
from ..kernels.integer_operands import BytePacking, pack_byte_panels
from ..kernels.integer_product import BytePanels
from ..kernels.tile import Tile
from ..launch import NOWHERE, Address, Launch
from ..operands import count_of, grid
from ..work import Work
from .panels import choose_tile

_STORED = INT8 if WEIGHTS_ARE_SIGNED else UINT8
MAX_SPILLED = 0.5
"""With more spills than this for each vector, it is quicker to widen all bytes to 16 bits."""
_BYTES_AT_A_TIME = 2**18
"""Packing makes several copies of so many weights, and never of all."""


class ByteMatrices(NamedTuple):
    """Constant bytes, which `arrange` turns into [group, column, *taps, channel], or as runs into `shape`."""

    source: Value
    zeros: np.ndarray
    """[group, column]"""
    shape: tuple[int, int, int, int]
    """(groups, columns, runs, bytes in a run)"""
    recipe: Hashable
    arrange: Callable[[np.ndarray], np.ndarray]


def padded_to(array: np.ndarray, axis: int, multiple: int) -> np.ndarray:
    if array.shape[axis] % multiple == 0:
        return array
    widths = [(0, 0)] * array.ndim
    widths[axis] = 0, -array.shape[axis] % multiple
    return np.pad(array, widths)


def aligned(array: np.ndarray) -> np.ndarray:
    copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _shift(dtype: np.dtype) -> int:
    return np.iinfo(_STORED).min - np.iinfo(dtype).min


class _Packed(NamedTuple):
    panels: np.ndarray
    sums: np.ndarray
    skews: np.ndarray
    spilled: np.ndarray
    spills: np.ndarray
    spills_before: np.ndarray
    """A single number for panels that are not "small bytes"."""


def packed_bytes(work: Work, b: ByteMatrices) -> BytePanels:
    _, columns, runs, length = b.shape
    tile = choose_tile(columns, "small bytes" if ADDS_PAIRS else "bytes", runs * ceil_div(length, QUAD))
    pack = functools.cache(lambda: _pack(b, tile))
    recipe = b.recipe, b.shape, b.zeros.tobytes(), tile
    panels, sums, skews, *spills = (
        work.derived_array(b.source, (part, recipe), lambda part=part: getattr(pack(), part))  # type: ignore[misc]
        for part in _Packed._fields
    )
    tile = tile if len(spills[-1]) > 1 else Tile.of(tile.vectors, "bytes")
    shared = int(skews[0, 0]) if np.ptp(skews[:, :columns]) == 0 else 0
    return BytePanels(*map(Address, (panels, sums, skews)), bool(skews.any()), shared, *map(Address, spills), tile)  # type: ignore[call-arg, arg-type]


def _shifts(matrices: np.ndarray, zeros: np.ndarray) -> np.ndarray:
    """What to add to each column. Where all can lose their zero points and still fit, no row has to be summed."""
    plain, limits = np.full(zeros.shape, _shift(matrices.dtype)), np.iinfo(_STORED)
    if not (zeros + plain).any() or not matrices.size:
        return plain
    within = tuple(range(2, matrices.ndim))
    fits = (matrices.min(within) - zeros >= limits.min) & (matrices.max(within) - zeros <= limits.max)
    return -zeros if fits.all() else plain


def _pack(b: ByteMatrices, tile: Tile) -> _Packed:
    (groups, columns, runs, length), width = b.shape, tile.width
    quads, per_group = ceil_div(length, QUAD), ceil_div(columns, width)
    matrices, step = b.arrange(np.asarray(b.source.array)), ceil_div(_BYTES_AT_A_TIME, width * max(runs * length, 1))
    panels = aligned_bytes(groups * per_group * runs * quads * width * QUAD).view(INT32)
    panels = panels.reshape(groups, per_group, runs * quads, width)
    sums, shifts = np.zeros((groups, per_group * width), INT32), _shifts(matrices, b.zeros.astype(INT32))
    for first in range(0, per_group, step):
        own = slice(first * width, min((first + step) * width, columns))
        some = np.ascontiguousarray(matrices[:, own]).reshape(groups, own.stop - own.start, runs, length)
        some = (some.view(UINT8) + shifts[:, own, None, None].astype(UINT8)).view(_STORED)
        sums[:, own] = some.sum((2, 3), INT32)
        words = padded_to(padded_to(some, 3, QUAD), 1, width).view(INT32)
        panels[:, first : first + step] = words.reshape(groups, words.shape[1] // width, width, runs * quads).mT
    skews = padded_to((b.zeros + shifts).astype(INT32), 1, width)
    sums -= runs * length * skews
    if tile.weights == "bytes" or _spilled_share(panels) > MAX_SPILLED:
        return _Packed(panels, sums, skews, *np.zeros((3, 1), np.int64))
    spills = [_spill(vectors) for group in panels for panel in group for vectors in np.split(panel, tile.vectors, 1)]
    rows, spilled = zip(*spills, (np.zeros(1, np.int64), np.zeros((1, LANES), INT32)), strict=True)  # never empty
    run, quad = np.divmod(np.concatenate(rows), max(quads, 1))
    positions = np.stack([run, quad * QUAD], 1).astype(INT32)
    return _Packed(panels, sums, skews, aligned(np.concatenate(spilled)), positions, np.cumsum([0, *map(len, rows)]))


def _are_large(quads: np.ndarray) -> np.ndarray:
    """For each pair of bytes along the last axis."""
    return np.abs(quads.view(INT8)[..., ::2].astype(np.int16) + quads.view(INT8)[..., 1::2]) > 128


def _spilled_share(panels: np.ndarray) -> float:
    """Of the vectors, judged by an even sample. It decides no bit."""
    vectors = panels.reshape(-1, LANES)
    sample = vectors[:: len(vectors) // 1000 | 1]
    return np.count_nonzero(_are_large(sample).any(1)) / max(len(sample), 1)


def _spill(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take out of [row, LANES] quads what might saturate. Returns the rows that held some, and a vector for each."""
    second, is_large = vectors.view(INT8)[:, 1::2], _are_large(vectors)
    rows = np.flatnonzero(is_large.any(1))
    spilled = np.zeros((len(rows), LANES), INT32)
    spilled.view(INT8)[:, 1::2] = second[rows] * is_large[rows]
    second[is_large] = 0
    return rows, spilled


def packed_on_each_run(work: Work, b: Value, zero: Value) -> BytePanels:
    """Matrices [..., depth, columns], whose width may change from call to call while the kernel must not."""
    tile, source, (depth, columns) = Tile.of(2, "bytes"), work.operand(b), b.type.sizes[-2:]
    groups = grid(source.shape[:-2], source.strides[:-2])
    count = count_of(groups) * ceil_div(columns, tile.width)
    panels, sums, skews = (work.temporary(count, rows, tile.width).data for rows in (ceil_div(depth, QUAD), 1, 1))
    per_task, tasks = work.split(count, depth * tile.width)
    zeros = work.operand(zero).data, not surely(zero.type.size == 1), np.iinfo(b.type.dtype).min, _shift(b.type.dtype)
    params = BytePacking(source.data, groups, *zeros, depth, columns, tile.width, panels, sums, skews, count, per_task)
    work.add(Launch(pack_byte_panels, params, tasks))
    return BytePanels(panels, sums, skews, True, 0, NOWHERE, NOWHERE, NOWHERE, tile)
