"""Chains of elementwise ops. The chain is data: each link calls a small kernel on a block that stays in cache."""

from collections.abc import Sequence
from typing import NamedTuple

from ..jit.decorators import intrinsic, kernel
from ..jit.pointers import as_longs
from ..jit.records import Fixed, Floats, KernelAddress
from ..jit.values import I64, EmittedPointer, Pointer, Vec, emit
from ..jit.vector import Lanes, Register, ceil_div, either, lanes, loop, splat
from .blocking import Blocking
from .grids import Grid, offset_at
from .maps import MAPS
from .scheduler import call_kernel

BLOCK = 1024
"""Floats in a block."""
ROWS, COLUMNS, ADDRESSES = range(3)
"""Scratch begins with words: the block's size, then where each slot's part of it begins."""


class Slot(NamedTuple):
    """An input, an inner result or the output, as the links see it."""

    index: int  # type: ignore[assignment]
    row_stride: int
    column_stride: int
    """1, or 0 where it is broadcast."""


class Link(NamedTuple):
    slots: Sequence[Slot]
    """The result, then the operands."""
    first_attr: float
    second_attr: float
    op: Fixed[str]
    operand_count: Fixed[int]
    attr_count: Fixed[int]


class LinkCall(NamedTuple):
    kernel: KernelAddress
    link: Sequence[Link]


class Planes(NamedTuple):
    data: Floats
    planes: Grid
    """The offset of each matrix of rows and columns."""
    slot: Slot


class Chain(NamedTuple):
    tensors: Sequence[Planes]
    tensor_count: int
    calls: Sequence[LinkCall]
    call_count: int
    first_block: int
    """Where in scratch the inner results begin. They take the slots after the tensors'."""
    cut: Blocking


@intrinsic
def set_address(scratch: Floats, slot: int, start: Floats) -> None:
    emit().store(emit().ptrtoint(start.llvm, I64), (as_longs(scratch) + ADDRESSES + slot).llvm)


def get_address(scratch: Floats, slot: int) -> Pointer:
    assert isinstance(scratch, EmittedPointer)
    word = as_longs(scratch)[ADDRESSES + slot].llvm
    return EmittedPointer(emit().inttoptr(word, scratch.llvm.type), scratch.element)


def read(row: Pointer, slot: Slot, part: Lanes) -> Vec:
    value = Register(splat(0))
    for is_broadcast in either(slot.column_stride == 0):
        value.value = row[0] if is_broadcast else part.load(row)
    return value.value


@intrinsic
def map_block(p: Link, scratch: Floats) -> None:
    slots = [p.slots[index] for index in range(1 + p.operand_count)]
    starts = [get_address(scratch, slot.index) for slot in slots]
    attrs = (p.first_attr, p.second_attr)[: p.attr_count]
    columns = as_longs(scratch)[COLUMNS]
    for row in loop(as_longs(scratch)[ROWS]):
        result, *operands = (start + row * slot.row_stride for start, slot in zip(starts, slots, strict=True))
        for part in lanes(columns):
            xs = [read(operand, slot, part) for operand, slot in zip(operands, slots[1:], strict=True)]
            part.store(result, MAPS[p.op](*xs, *attrs))


@kernel
def map_link(p: Link, task: int, scratch: Floats) -> int:
    map_block(p, scratch)
    return 0


@kernel
def run_chain(p: Chain, task: int, scratch: Floats) -> int:
    words = as_longs(scratch)
    for link in range(p.call_count):
        set_address(scratch, p.tensor_count + link, scratch + p.first_block + link * BLOCK)
    for block in range(task * p.cut.blocks_per_task, min((task + 1) * p.cut.blocks_per_task, p.cut.blocks)):
        rest, column_block = divmod(block, ceil_div(p.cut.columns, p.cut.block_columns))
        plane, row_block = divmod(rest, ceil_div(p.cut.rows, p.cut.block_rows))
        top, left = row_block * p.cut.block_rows, column_block * p.cut.block_columns
        size = min(p.cut.block_rows, p.cut.rows - top), min(p.cut.block_columns, p.cut.columns - left)
        words[ROWS], words[COLUMNS] = size
        for index in range(p.tensor_count):
            tensor = p.tensors[index]
            offset = offset_at(tensor.planes, plane) + top * tensor.slot.row_stride + left * tensor.slot.column_stride
            set_address(scratch, index, tensor.data + offset)
        for link in range(p.call_count):
            call_kernel(p.calls[link].kernel, p.calls[link].link, 0, scratch)
    return 0
