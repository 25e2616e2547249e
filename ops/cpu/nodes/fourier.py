"""DFT."""

import math

from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.schema import elements
from ..jit.machine import LANES
from ..kernels import fourier
from ..launch import Address, Launch
from ..work import Work
from .registry import Accepted, answers


@answers("DFT")
def dft(node: Node) -> Accepted | Declined:
    signals, length_value = node.operands
    [length], axis = elements(length_value.type), node.attrs["axis"] % signals.type.rank
    if length > fourier.MAX_LENGTH:
        return Declined(f"the kernel takes up to {fourier.MAX_LENGTH} samples")
    scratch = 2 * fourier.STRETCH * length * fourier.SAMPLE

    def make_tables(target: Address) -> Launch:
        return Launch(fourier.make_tables, fourier.Tables(target, length), 1, scratch)

    def build(work: Work) -> None:
        x, y = work.operand(signals), work.operand(node.output)
        if length_value.has_traced_elements:
            tables = work.temporary(fourier.TABLES * length).data
            work.add(make_tables(tables))
        else:
            tables = work.prepared(length_value, "roots of unity", fourier.TABLES * length, make_tables)
        inner = math.prod(x.shape[axis + 1 : -1])
        count = math.prod(x.shape[:axis]) * inner
        vectors, tasks = work.split(ceil_div(count, LANES), 100 * length)
        params = fourier.Fourier(
            x=fourier.Signals(x.data, x.shape[axis], x.shape[-1]),
            y=fourier.Signals(y.data, y.shape[axis], y.shape[-1]),
            inner=inner,
            signals=count,
            signals_per_task=vectors * LANES,
            tables=fourier.Tables(tables, length),
            is_inverse=int(node.attrs["inverse"]),
            is_mirrored=int(node.attrs["inverse"] and node.attrs["onesided"]),
        )
        work.add(Launch(fourier.fourier, params, tasks, scratch))

    return Accepted(build)
