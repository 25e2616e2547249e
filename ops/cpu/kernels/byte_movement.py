"""Strided copies and transposes of bytes."""

from ...ir.types import UINT8
from ..jit.byte_vectors import copy_elements, covering, fill_elements, permuted
from ..jit.decorators import intrinsic, kernel
from ..jit.records import Floats
from ..jit.typed import Elements
from ..jit.vector import Register, least, loop, transposed, when
from .blocking import corner_of
from .grids import offset_at
from .movement import MAX_INTERLEAVED, Copy

TILE = 16
"""Bytes that every CPU shuffles freely."""


def _transpose(p: Copy, source: Elements, target: Elements, rows: int, columns: int, side: int) -> None:
    for top, _ in covering(rows, [side]):
        for left, _ in covering(columns, [side]):
            lines = [(source + ((left + j) * p.source.column_stride + top)).load(side) for j in range(side)]
            for i, line in enumerate(transposed(lines)):
                (target + ((top + i) * p.target.row_stride + left)).store(line)


def _interleave(p: Copy, source: Elements, target: Elements, rows: int, columns: int) -> None:
    """A transpose into a few dense columns, such as a picture's colours or the groups of a shuffle."""
    for top, _ in covering(rows, [TILE]):
        lines = [(source + (j * p.source.column_stride + top)).load(TILE) for j in range(columns)]
        (target + top * columns).store(permuted(lines, [j * TILE + i for i in range(TILE) for j in range(columns)]))


def _separate(p: Copy, source: Elements, target: Elements, rows: int, columns: int) -> None:
    """The inverse of `_interleave`."""
    for left, _ in covering(columns, [TILE]):
        mixed = (source + left * rows).load(rows * TILE)
        for i in range(rows):
            (target + (i * p.target.row_stride + left)).store(permuted([mixed], range(i, rows * TILE, rows)))


def _copy_block(p: Copy, source: Elements, target: Elements, rows: int, columns: int) -> None:
    step, rows_left = p.source.column_stride, Register(rows)
    with when((step > 1) & (p.source.row_stride == 1)):
        for side in TILE, TILE // 2:
            with when(least(rows_left.value, columns) >= side):
                _transpose(p, source, target, rows, columns, side)
                rows_left.value = 0
        for few in range(2, MAX_INTERLEAVED + 1):
            with when((columns == few) & (p.target.row_stride == few) & (rows >= TILE)):
                _interleave(p, source, target, rows, few)
                rows_left.value = 0
            with when((rows == few) & (step == few) & (columns >= TILE)):
                _separate(p, source, target, few, columns)
                rows_left.value = 0
    for row in loop(rows_left.value):
        x, y = source + row * p.source.row_stride, target + row * p.target.row_stride
        with when(step == 1):
            copy_elements(x, y, columns)
        with when(step == 0):
            fill_elements(x.load(1), y, columns)
        with when((step < 0) | (step > 1)):
            for column in loop(columns):
                (y + column).store((x + column * step).load(1))


@intrinsic
def copy_byte_block(p: Copy, block: int) -> None:
    plane, top, left = corner_of(p.cut, block)
    source, target = (
        Elements(side.data, UINT8) + (offset_at(side.planes, plane) + top * side.row_stride + left * side.column_stride)
        for side in (p.source, p.target)
    )
    _copy_block(
        p, source, target, least(p.cut.block_rows, p.cut.rows - top), least(p.cut.block_columns, p.cut.columns - left)
    )


@kernel
def copy_bytes(p: Copy, task: int, scratch: Floats) -> int:
    for block in range(task * p.cut.blocks_per_task, min((task + 1) * p.cut.blocks_per_task, p.cut.blocks)):
        copy_byte_block(p, block)
    return 0
