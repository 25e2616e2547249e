"""Run a depthwise convolution or a pooling row by row together with the layers around it.

On large images, the results between such layers outgrow the cache, and moving them costs more than
computing them. Here they only ever exist as a few rows in a ring buffer.
"""

from collections.abc import Sequence
from typing import Any, cast

from ...defs.epilogue import RESIDUAL
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div, round_up
from ...ir.strided import element_strides
from ...ir.tracing import is_roughly_above, least, most
from ..jit.library import KernelName
from ..jit.machine import LINE
from ..jit.records import Signature
from ..kernels.depthwise import Depthwise
from ..kernels.pipeline import Band, Pipeline, PipelineStage, run_pipeline
from ..kernels.product import Product, listing_size
from ..kernels.slides import Slide
from ..launch import NOWHERE, Address, Launch
from ..operands import WordView, grid
from ..work import Work
from . import winograd
from .convolution import convolution, is_depthwise, is_narrow, is_pointwise
from .layers import layer_output
from .pooling import pooling
from .products import CACHE_FLOATS
from .registry import Accepted
from .windows import Image

MIN_WIDTH = 24
"""Shorter rows do not fill the product's tiles."""
MIN_HEIGHT = 8
"""In a lower image, the rows that bands compute twice outweigh the gain."""


def slides_over_rows(node: Node) -> bool:
    """Whether a node can be the middle of a pipeline."""
    is_window = node.op in ("MaxPool", "AveragePool") or (node.op == "Conv" and is_depthwise(node))
    return is_window and _is_image_layer(node)


def can_lead(node: Node) -> bool:
    return _is_product(node) and _is_worth_a_ring(node.output) and not node.input(RESIDUAL)


def can_follow(middle: Node, node: Node) -> bool:
    is_plain_depthwise = middle.op == "Conv" and not middle.input(RESIDUAL)
    return is_plain_depthwise and _is_product(node) and is_pointwise(node) and _is_worth_a_ring(middle.output)


def _is_image_layer(node: Node) -> bool:
    return node.attrs["channels_last"] and node.output.type.rank == 4


def _is_product(node: Node) -> bool:
    return (
        node.op == "Conv"
        and _is_image_layer(node)
        and not (is_depthwise(node) or is_narrow(node) or winograd.applies(node))
    )


def _is_worth_a_ring(value: Value) -> bool:
    _, height, width, channels = value.type.sizes
    is_large = is_roughly_above(height * width * channels, 2 * CACHE_FLOATS)
    return is_large and is_roughly_above(width, MIN_WIDTH - 1, 2) and is_roughly_above(height, MIN_HEIGHT - 1, 2)


def keep_pipeline_ready(work: Work) -> None:
    work.keep_ready(run_pipeline, Signature(Pipeline))


def pipeline(node: Node) -> Accepted:
    parts = node.parts
    middle = next(index for index, part in enumerate(parts) if slides_over_rows(part))
    source, result = parts[0].operands[0], node.output

    def build(work: Work) -> None:
        operands = [work.operand(source), *(_in_a_ring(part.output) for part in parts[:-1]), work.operand(result)]
        launches = [_launch(work, part, *operands[index : index + 2]) for index, part in enumerate(parts)]
        kernel = parts[middle].attrs.get("kernel") or parts[middle].operands[1].type.sizes[2:]
        down = parts[middle].attrs["window"].axis(0, operands[middle].shape[1], kernel[0])
        # The rows that each operand keeps, or 0 for those that exist whole.
        depths = [0, *([1 << int(down.span - 1).bit_length()] * middle), *([1] * (len(parts) - middle - 1)), 0]
        by_row = [_by_row(launch, operands[i : i + 2], depths[i : i + 2]) for i, launch in enumerate(launches)]

        rows = operands[0].shape[0] * down.count
        # Each band computes the rows above its first again, so there are few.
        most_bands = 1 if work.threads == 1 else 2 * work.threads
        per_band = most(ceil_div(rows, least(most_bands, ceil_div(rows, 4))), 1)
        bands = []
        for _ in range(most_bands):
            rings = [
                work.temporary(depth, x.strides[1]).data if depth else None
                for x, depth in zip(operands, depths, strict=True)
            ]
            stages = [_stage(launch, *rings[index : index + 2]) for index, launch in enumerate(by_row)]
            bands.append(Band(stages))
        params = Pipeline(bands, len(parts), middle, Slide(*down), rows, per_band)
        work.add(Launch(run_pipeline, params, ceil_div(rows, per_band), most(*(launch.scratch for launch in by_row))))

    weights = [x for part in parts for x in part.inputs[1:RESIDUAL]]
    return Accepted(build, pitched=[x for x in (*node.operands, result) if x not in weights])


def _in_a_ring(value: Value) -> WordView:
    shape = value.type.sizes
    return WordView(NOWHERE, shape, element_strides(shape, round_up(shape[-1], LINE)))


def _launch(work: Work, node: Node, x: WordView, y: WordView) -> Launch:
    if node.op != "Conv":
        return pooling(work, node, x, y)
    return convolution(work, node, Image(x), layer_output(work, node, y))


def _by_row(launch: Launch, operands: Sequence[WordView], depths: Sequence[int]) -> Launch:
    """The launch with `tasks` tasks for each output row, and with its input and output in rings of these depths."""
    p, (x, y), (x_depth, y_depth) = launch.params, operands, depths
    if not isinstance(p, Product):
        rings = {"x_ring": x_depth - 1} | ({"y_ring": y_depth - 1} if isinstance(p, Depthwise) else {})
        return launch._replace(params=p._replace(rows_per_task=1, **rings), tasks=1)
    width = y.shape[2]
    p = p._replace(block_rows=width, block_panels=ceil_div(p.columns, p.tile.width), lookahead=0)
    if x_depth:
        p = p._replace(a_rows=grid((p.rows, x_depth * width), (0, x.pitch)))
    if y_depth:
        p = p._replace(out_pixels=grid((p.rows, y_depth * width), (0, 1)))
    return launch._replace(params=p, tasks=p.group_count, scratch=listing_size(width) + width * p.staged_stride)


def _stage(launch: Launch, x_ring: Address | None, y_ring: Address | None) -> PipelineStage:
    p = launch.params
    if x_ring:
        p = p._replace(**{"a" if isinstance(p, Product) else "x": x_ring})
    if y_ring:
        p = p._replace(out=p.out._replace(data=y_ring))
    return PipelineStage(KernelName.of(launch.kernel, p), cast(Any, [p]), launch.tasks)
