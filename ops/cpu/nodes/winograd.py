"""Decide whether Winograd's method pays for a convolution, and prepare its filters."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...defs.window import Axis
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div, round_up
from ...ir.tracing import least, most, pick
from ...process.locks import BLAS
from ...process.pages import aligned_bytes
from ...process.weight_file import on_disk_if_possible, release_pages
from ..jit.machine import LANES, LINE
from ..jit.records import Signature
from ..kernels.epilogue import Output
from ..kernels.grids import ZEROS, AxisMap
from ..kernels.tile import Tile
from ..kernels.winograd import PATCH_WORDS, POINTS, Line, Winograd, convolve_by_winograd, taps_of
from ..launch import NOWHERE, Address, Launch
from ..operands import WordView
from ..work import Work
from .layers import zeros
from .panels import choose_tile, filter_matrices, packing
from .products import CACHE_FLOATS, lookahead_step, odd_lines
from .windows import Image

OUTPUTS = {3: (4, 2), 5: (2,)}
"""By kernel size, the sides of the output tiles on offer. Larger ones would lose too many digits."""
OUTPUTS_IN_LINE = {3: 4, 5: 4, 7: 2}
"""The same for a kernel that extends along one axis only, where the errors are not squared."""
MIN_LINE = 16
"""Outputs for each phase of a dilation. It is the one guard that such layers leave, so it is low."""
MIN_CHANNELS = 16
STREAMED_FLOATS_PER_CYCLE, CACHED_FLOATS_PER_CYCLE = 2, 8
"""Large filters are back in main memory by the time they are needed again. Small ones are seldom further than L3."""
SMALL_FILTERS = 2**12
"""Input channels times output channels."""
TRANSFORM_HALF_CYCLES = 7
"""Per vector of a patch, going in or out."""


def applies(node: Node) -> bool:
    weights, window = node.operands[1], node.attrs["window"]
    if not weights.is_constant:
        return False
    channels, depth, *kernel = weights.type.sizes
    is_square = len(kernel) == 2 and kernel[0] == kernel[1] in OUTPUTS and set(window.dilations) == {1}
    is_line = len(kernel) <= 2 and math.prod(kernel) == max(kernel) in OUTPUTS_IN_LINE
    is_plain = (is_square or is_line) and set(window.strides) == {1}
    is_wide = min(depth, channels // node.attrs["group"]) >= MIN_CHANNELS
    return is_plain and is_wide


def _cycles(rows: int, products: int, depth: int, columns: int, weights: str = "float32") -> int:
    """For products of [rows, depth] by [depth, columns], with the weights' trip from memory partly hidden."""
    pace = CACHED_FLOATS_PER_CYCLE if depth * columns <= SMALL_FILTERS else STREAMED_FLOATS_PER_CYCLE
    arithmetic = rows * (products * depth * columns // (2 * LANES) // (2 if weights == "pairs" else 1))
    traffic = products * depth * columns // pace // (1 if weights == "float32" else 2)
    return most(arithmetic, traffic) + least(arithmetic, traffic) * 3 // 10


def if_faster(work: Work, node: Node, image: Image, axes: Sequence[Axis], out: Output, direct: Tile) -> Launch | None:
    """A launch, unless the product on the `direct` tile would take less time."""
    channels, depth, size, *_ = node.operands[1].type.sizes
    batch, columns = image.x.shape[0], channels // node.attrs["group"]
    tile = choose_tile(columns)  # the transforms would magnify the rounding of 16-bit weights

    def ready(outputs: Sequence[int]) -> list[Line]:
        lines = _lines(image, axes, outputs)
        work.keep_ready(
            convolve_by_winograd, Signature.given(Winograd, down=lines[0], across=lines[1], out=out, tile=tile)
        )
        return lines

    if len(axes) == 1 or axes[0].kernel != axes[1].kernel:
        lines = ready([OUTPUTS_IN_LINE.get(axis.kernel, 1) for axis in axes])
        is_long = all(axis.count >= MIN_LINE * axis.dilation for axis in axes if axis.kernel > 1)
        return _launch(work, node, image.x, lines, out, tile) if is_long and direct.weights != "pairs" else None
    choices = {outputs: ready([outputs] * 2) for outputs in OUTPUTS[size]}
    costs = {0: _cycles(batch * axes[0].count * axes[1].count, size * size, depth, columns, direct.weights)}
    for outputs in OUTPUTS[size]:
        patch = outputs + size - 1
        patches = batch * ceil_div(axes[0].count, outputs) * ceil_div(axes[1].count, outputs)
        transforms = patches * (patch * patch * (depth + columns) * TRANSFORM_HALF_CYCLES // (2 * LANES))
        costs[outputs] = _cycles(patches, patch * patch, depth, columns) + transforms
    lowest = least(*costs.values())
    best = next(outputs for outputs, cost in costs.items() if cost == lowest)  # guards the outcome, and no more
    return _launch(work, node, image.x, choices[best], out, tile) if best else None


def _lines(image: Image, axes: Sequence[Axis], outputs: Sequence[int]) -> list[Line]:
    """Down and across, where a single axis is an image of one row."""
    lines = [Line(AxisMap(1, 0, 0, 1, 0, 1, ZEROS, NOWHERE), 1, 1, 1, 1, 1)] * (2 - len(axes))
    for index, (axis, each) in enumerate(zip(axes, outputs, strict=True), 1):
        dilation = axis.dilation if axis.kernel > 1 else 1
        whole, rest = axis.count // (each * dilation), axis.count % (each * dilation)
        patches = ceil_div(axis.count, each) if dilation == 1 else whole * dilation + least(rest, dilation)
        x = image.with_zeros(index, axis.head, 0)
        lines.append(Line(x, axis.count, dilation, patches, each, each + axis.kernel - 1))
    return lines


def filter_transform(patch: int, size: int) -> np.ndarray:
    """The matrix that evaluates a filter at the points, with the factors of Lagrange's interpolation."""
    if patch == 1:
        return np.ones((1, 1))
    points = [0.0, *(sign * point for point in POINTS[patch] for sign in (1, -1))]
    rows = [p ** np.arange(size) / np.prod([p - q for q in points if q != p]) for p in points]
    return np.array([*rows, np.eye(size)[-1]])


def _plain_filters(work: Work, weights: Value, groups: int, tile: Tile) -> np.ndarray:
    """Ordinary pictures never touch these, so they stay out of memory if the weights themselves do."""
    channels, *filter_shape = weights.type.sizes
    columns = channels // groups

    def make() -> np.ndarray:
        floats = groups * round_up(columns, tile.width) * math.prod(filter_shape)
        panels = work.made_now(floats, partial(packing, work, filter_matrices(work, weights, groups), columns, tile))
        return on_disk_if_possible(panels) if weights.constant and weights.constant.is_on_disk else panels

    return work.derived_array(weights, ("plain filters", groups, tile.width), make)


def _transformed_filters(
    work: Work, weights: Value, plain: np.ndarray, groups: int, lines: Sequence[Line], width: int
) -> Address:
    _, depth, *kernel = weights.type.sizes
    patches = tuple(line.patch for line in lines)

    def make() -> np.ndarray:
        transform = np.kron(*(filter_transform(line.patch, taps_of(line)) for line in lines)).astype(np.float32)
        taps = plain.view(np.float32).reshape(-1, math.prod(kernel), depth * width)
        points = aligned_bytes(4 * len(taps) * len(transform) * depth * width).view(np.float32)
        with np.errstate(all="ignore"), BLAS:
            np.matmul(transform, taps, out=points.reshape(len(taps), len(transform), -1))
        release_pages(taps)
        return points

    return work.derived(weights, ("winograd", groups, patches, width), make)


def _launch(work: Work, node: Node, x: WordView, lines: Sequence[Line], out: Output, tile: Tile) -> Launch:
    (down, across), weights, groups = lines, node.operands[1], node.attrs["group"]
    channels, depth, *_ = weights.type.sizes
    columns, area = channels // groups, down.patch * across.patch
    panels, patches = ceil_div(columns, tile.width), x.shape[0] * down.patches * across.patches
    point_stride = odd_lines(depth)

    tiles = ceil_div(patches, tile.rows)
    block_tiles = max(2 * CACHE_FLOATS // (area * (point_stride + tile.width)) // tile.rows, 18 // tile.rows, 1)
    blocks = ceil_div(tiles, block_tiles)
    _, wanted = work.split(tiles * panels * groups, area * tile.rows * tile.vectors * depth // 2)
    wanted = most(ceil_div(least(wanted, work.threads), groups), 1)
    # Tasks that share patches each transform them, so panels are only divided where patches are scarce.
    panel_blocks = most(pick(tiles < 4 * wanted, least(panels, wanted // blocks), 1), 1)
    blocks = pick(panel_blocks == 1, round_up(blocks, wanted), blocks)
    block_patches = ceil_div(patches, blocks)
    block_patches = most(pick(blocks > wanted, least(round_up(block_patches, tile.rows), patches), block_patches), 1)
    block_panels = ceil_div(panels, panel_blocks)

    plain_filters = _plain_filters(work, weights, groups, tile)
    params = Winograd(
        x=x.data,
        down=down,
        across=across,
        x_image=x.strides[0],
        x_pitch=x.pitch,
        zeros=zeros(depth),
        depth=depth,
        filters=_transformed_filters(work, weights, plain_filters, groups, lines, tile.width),
        plain_filters=Address(plain_filters),
        out=out,
        columns=columns,
        groups=groups,
        patches=patches,
        block_patches=block_patches,
        block_panels=block_panels,
        point_stride=point_stride,
        lookahead=lookahead_step(tile, block_patches),
        tile=tile,
    )
    tasks = ceil_div(patches, block_patches) * groups * ceil_div(panels, block_panels)
    scratch = area * LANES + block_patches * (area * (point_stride + tile.width) + LINE + 1 + 2 * PATCH_WORDS)
    return Launch(convolve_by_winograd, params, tasks, scratch)
