"""GridSample."""

import math

from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.types import FLOAT32
from ..kernels import sampling
from ..kernels.grids import GridAxis
from ..launch import Launch
from ..work import Work
from .registry import Accepted, answers


@answers("GridSample")
def grid_sample(node: Node) -> Accepted | Declined:
    (images, channels, *sizes), mode = node.operands[0].type.sizes, node.attrs["mode"]
    if node.operands[1].type.dtype != FLOAT32 or len(sizes) > 3:
        return Declined("the kernel takes up to three coordinates of float32")
    if math.prod(sizes) >= 2**31 or any(size > 2**24 for size in sizes):
        return Declined("the image is too large for positions in float32 and offsets in int32")

    def build(work: Work) -> None:
        x, grid, y = map(work.operand, (*node.operands, node.output))
        places, taps = math.prod(y.shape[2:]), len(sampling.TAPS[mode]) ** len(sizes)
        per_task, tasks = work.split(images * ceil_div(places, sampling.BLOCK), sampling.BLOCK * taps * (1 + channels))
        params = sampling.Sample(
            x=x.data,
            images=images,
            channels=channels,
            pixels=x.strides[1],
            axes=list(map(GridAxis, sizes, x.strides[2:])),
            grid=grid.data,
            places=places,
            y=y.data,
            blocks_per_task=per_task,
            rank=len(sizes),
            mode=mode,
            padding=node.attrs["padding"],
            margin=0.0 if node.attrs["align_corners"] else 0.5,
        )
        work.add(Launch(sampling.sample, params, tasks, scratch=(len(sizes) + 2 * taps) * sampling.BLOCK))

    return Accepted(build)
