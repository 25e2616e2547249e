"""Decide whether Winograd's method pays for a convolution, and prepare its filters."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...buffers import aligned_bytes
from ...defs.window import Axis
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div, round_up
from ...ir.tracing import least, most, pick
from ...process.locks import BLAS
from ...process.weight_file import on_disk_if_possible, release_pages
from ..jit.machine import LANES, LINE
from ..jit.records import Signature
from ..kernels.epilogue import Output
from ..kernels.tile import Tile
from ..kernels.winograd import PATCH_WORDS, POINTS, Winograd, convolve_by_winograd
from ..launch import Address, Launch
from ..work import Work
from .layers import zeros
from .panels import choose_tile, filter_matrices, packing
from .products import CACHE_FLOATS, lookahead_step, odd_lines
from .windows import Image

OUTPUTS = {3: (4, 2), 5: (2,)}
"""By kernel size, the sides of the output tiles on offer. Larger ones would lose too many digits."""
MIN_CHANNELS = 16
STREAMED_FLOATS_PER_CYCLE, CACHED_FLOATS_PER_CYCLE = 2, 8
"""Large filters are back in main memory by the time they are needed again. Small ones are seldom further than L3."""
SMALL_FILTERS = 2**12
"""Input channels times output channels."""
TRANSFORM_HALF_CYCLES = 7
"""Per vector of a patch, going in or out."""


def applies(node: Node) -> bool:
    weights, window = node.operands[1], node.attrs["window"]
    channels, depth, *kernel = weights.type.sizes
    is_plain = len(kernel) == 2 and kernel[0] == kernel[1] and set(window.strides + window.dilations) == {1}
    is_wide = min(depth, channels // node.attrs["group"]) >= MIN_CHANNELS
    return weights.is_constant and is_plain and is_wide and kernel[0] in OUTPUTS and not node.attrs["exact_products"]


def _cycles(rows: int, products: int, depth: int, columns: int, weights: str = "float32") -> int:
    """For products of [rows, depth] by [depth, columns], with the weights' trip from memory partly hidden."""
    pace = CACHED_FLOATS_PER_CYCLE if depth * columns <= SMALL_FILTERS else STREAMED_FLOATS_PER_CYCLE
    arithmetic = rows * (products * depth * columns // (2 * LANES) // (2 if weights == "pairs" else 1))
    traffic = products * depth * columns // pace // (1 if weights == "float32" else 2)
    return most(arithmetic, traffic) + least(arithmetic, traffic) * 3 // 10


def if_faster(work: Work, node: Node, image: Image, axes: Sequence[Axis], out: Output, direct: Tile) -> Launch | None:
    """A launch, unless the product on the `direct` tile would take less time."""
    channels, depth, size, _ = node.operands[1].type.sizes
    batch, columns = image.x.shape[0], channels // node.attrs["group"]
    tile = choose_tile(columns)  # the transforms would magnify the rounding of 16-bit weights
    costs = {0: _cycles(batch * axes[0].count * axes[1].count, size * size, depth, columns, direct.weights)}
    for outputs in OUTPUTS[size]:
        patch = outputs + size - 1
        variant = Signature.given(Winograd, out=out, outputs=outputs, patch=patch, tile=tile)
        work.keep_ready(convolve_by_winograd, variant)
        patches = batch * ceil_div(axes[0].count, outputs) * ceil_div(axes[1].count, outputs)
        transforms = patches * (patch * patch * (depth + columns) * TRANSFORM_HALF_CYCLES // (2 * LANES))
        costs[outputs] = _cycles(patches, patch * patch, depth, columns) + transforms
    lowest = least(*costs.values())
    best = next(outputs for outputs, cost in costs.items() if cost == lowest)  # guards the outcome, and no more
    return _launch(work, node, image, axes, out, tile, best) if best else None


def filter_transform(patch: int, size: int) -> np.ndarray:
    """The matrix that evaluates a filter at the points, with the factors of Lagrange's interpolation."""
    points = [0.0, *(sign * point for point in POINTS[patch] for sign in (1, -1))]
    rows = [p ** np.arange(size) / np.prod([p - q for q in points if q != p]) for p in points]
    return np.array([*rows, np.eye(size)[-1]])


def _plain_filters(work: Work, weights: Value, groups: int, width: int) -> np.ndarray:
    """Ordinary pictures never touch these, so they stay out of memory if the weights themselves do."""
    channels, depth, size, _ = weights.type.sizes
    columns = channels // groups

    def make() -> np.ndarray:
        floats = groups * round_up(columns, width) * size * size * depth
        panels = work.made_now(floats, partial(packing, work, filter_matrices(work, weights, groups), columns, width))
        return on_disk_if_possible(panels) if weights.constant and weights.constant.is_on_disk else panels

    return work.derived_array(weights, ("plain filters", groups, width), make)


def _transformed_filters(work: Work, weights: Value, plain: np.ndarray, groups: int, patch: int, width: int) -> Address:
    _, depth, size, _ = weights.type.sizes

    def make() -> np.ndarray:
        line, taps = filter_transform(patch, size), plain.view(np.float32).reshape(-1, size * size, depth * width)
        points = aligned_bytes(4 * len(taps) * patch * patch * depth * width).view(np.float32)
        with np.errstate(all="ignore"), BLAS:
            np.matmul(np.kron(line, line).astype(np.float32), taps, out=points.reshape(len(taps), patch * patch, -1))
        release_pages(taps)
        return points

    return work.derived(weights, ("winograd", groups, patch, width), make)


def _launch(
    work: Work, node: Node, image: Image, axes: Sequence[Axis], out: Output, tile: Tile, outputs: int
) -> Launch:
    x, weights, groups = image.x, node.operands[1], node.attrs["group"]
    channels, depth, size, _ = weights.type.sizes
    columns, patch = channels // groups, outputs + size - 1
    area, panels = patch * patch, ceil_div(columns, tile.width)
    counts = [ceil_div(axis.count, outputs) for axis in axes]
    patches = x.shape[0] * counts[0] * counts[1]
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

    lines = [image.with_zeros(index, axis.head, 0) for index, axis in enumerate(axes, 1)]
    plain_filters = _plain_filters(work, weights, groups, tile.width)
    params = Winograd(
        x=x.data,
        x_rows=lines[0],
        x_columns=lines[1],
        x_image=x.strides[0],
        x_pitch=x.pitch,
        zeros=zeros(depth),
        depth=depth,
        filters=_transformed_filters(work, weights, plain_filters, groups, patch, tile.width),
        plain_filters=Address(plain_filters),
        out=out,
        height=axes[0].count,
        width=axes[1].count,
        columns=columns,
        groups=groups,
        patches=patches,
        block_patches=block_patches,
        block_panels=block_panels,
        point_stride=point_stride,
        lookahead=lookahead_step(tile, block_patches),
        outputs=outputs,
        patch=patch,
        tile=tile,
    )
    tasks = ceil_div(patches, block_patches) * groups * ceil_div(panels, block_panels)
    scratch = area * LANES + block_patches * (area * (point_stride + tile.width) + LINE + 1 + 2 * PATCH_WORDS)
    return Launch(convolve_by_winograd, params, tasks, scratch)
