"""Launch products of bytes, and give them their left-hand side and their epilogue."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div
from ...ir.tracing import least, surely
from ...ir.types import BYTES
from ..jit.integers import QUAD
from ..jit.machine import LANES
from ..kernels.byte_results import ByteRounding
from ..kernels.grids import Grid
from ..kernels.integer_epilogue import Addend, IntegerOutput
from ..kernels.integer_operands import Margins, add_margins
from ..kernels.integer_product import BytePanels, IntegerProduct, integer_scratch, multiply_bytes
from ..kernels.product import Groups
from ..launch import NOWHERE, Address, Launch, floats, longs
from ..operands import WordView, count_of, grid, line
from ..work import Work
from .byte_panels import packed_on_each_run
from .copies import padded_axis
from .layers import output, zeros
from .panels import Panels
from .products import lookahead_step, task_blocks
from .registry import Accepted, answers

NO_ROUNDING = ByteRounding(0, 0, 0)
NO_ADDEND = Addend(NOWHERE, 0, 0, 0, 0, 0, NO_ROUNDING)
ONE_FLOAT = floats([1])


class ByteInput(NamedTuple):
    """Dense bytes, channels last."""

    x: WordView
    zero: Address
    shift: int
    """What makes them unsigned."""
    scale: Address = ONE_FLOAT

    @classmethod
    def of(cls, work: Work, x: WordView, zero: Value) -> "ByteInput":
        return cls(x, work.operand(zero).data, -np.iinfo(zero.type.dtype).min)

    def readable(self, work: Work, run_length: int, margins: Sequence[Sequence[int]] = ()) -> WordView:
        """Unsigned, with these zero points before and after each spatial axis, and room to read whole quads."""
        x = self.x
        if surely(self.shift + run_length % QUAD + sum(map(sum, margins)) == 0):
            return x
        *outer, (head, tail) = (0, 0), *margins
        if not margins:
            outer, x = [(0, 0)], WordView.dense(x.data, (math.prod(x.shape[:-1]), x.shape[-1], 1))
        maps = [padded_axis(x, axis, *widths) for axis, widths in enumerate(outer)]
        shape = *(axis.count for axis in maps), head + x.shape[-2] + tail, x.shape[-1]
        y = work.temporary(math.prod(shape) // QUAD + LANES).data  # depthwise layers read on for a vector
        rows, (left, length, width) = math.prod(shape[:-2]), (n * shape[-1] for n in (head, x.shape[-2], shape[-2]))
        per_task, tasks = work.split(rows, 30 + width // 16)
        params = Margins(x.data, y, self.zero, self.shift, maps[::-1], len(maps), left, length, width, rows, per_task)
        work.add(Launch(add_margins, params, tasks))
        return WordView.dense(y, shape if margins else self.x.shape)


def sums_output(source: ByteInput, y: WordView) -> IntegerOutput:
    """The epilogue that stores the sums as they are."""
    return IntegerOutput(
        x_zero=source.zero,
        x_shift=source.shift,
        bias=zeros(y.shape[-1]),
        factors=NOWHERE,
        x_scale=source.scale,
        out=output(y),
        has_float_bias=False,
        rounding=NO_ROUNDING,
        addend=NO_ADDEND,
        gives="sums",
    )


class ByteRows(NamedTuple):
    """A's row i is the `length` bytes at each `data + starts[i] + runs[r]`, and gives output pixel `pixels[i]`."""

    data: Address
    starts: Grid
    runs: Sequence[int]
    length: int
    pixels: Grid


def integer_product(work: Work, a: ByteRows, b: BytePanels, columns: int, y: IntegerOutput, groups: Groups) -> Launch:
    rows, group_count, panels = count_of(a.starts), count_of(groups.a), Panels(b.data, b.tile, columns)  # type: ignore[arg-type]
    block_rows, block_panels = task_blocks(work, rows, len(a.runs) * ceil_div(a.length, QUAD), panels, group_count)
    params = IntegerProduct(
        a=a.data,
        a_rows=a.starts,
        runs=longs(a.runs or [0]),
        run_count=len(a.runs),
        run_length=a.length,
        b=b,
        y=y,
        y_pixels=a.pixels,
        groups=groups,
        rows=rows,
        columns=columns,
        block_rows=block_rows,
        block_panels=block_panels,
        group_count=group_count,
        lookahead=lookahead_step(b.tile, least(rows, block_rows)),
    )
    tasks = ceil_div(rows, block_rows) * group_count * ceil_div(panels.per_group, block_panels)
    return Launch(multiply_bytes, params, tasks, scratch=integer_scratch(block_rows))


@answers("MatMulInteger", dtypes=BYTES)
def matmul_integer(node: Node) -> Accepted | Declined:
    left, right, left_zero, right_zero = node.operands
    if left_zero.type.size != 1 or math.prod(right_zero.type.sizes[:-1]) != 1 or not right.type.size:
        return Declined("the kernel takes one zero point on the left, and one for each column on the right")
    *batch, rows, columns = node.output.type.sizes

    def build(work: Work) -> None:
        source, depth = ByteInput.of(work, work.operand(left), left_zero), left.type.sizes[-1]
        a, b = source.readable(work, depth), packed_on_each_run(work, right, right_zero)
        starts = grid(batch, WordView(a.data, a.shape[:-2], a.strides[:-2]).broadcast(batch).strides)
        partners = WordView.dense(NOWHERE, right.type.sizes[:-2]).broadcast(batch).strides
        groups = Groups(starts, grid(batch, [n * ceil_div(columns, b.tile.width) for n in partners]), 0, rows, 0)
        a_rows, y = ByteRows(a.data, line(rows, depth), [0], depth, line(rows)), work.operand(node.output)
        work.add(integer_product(work, a_rows, b, columns, sums_output(source, y), groups))

    return Accepted(build, pitched=node.outputs)
