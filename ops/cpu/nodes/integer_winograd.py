"""Winograd's method for 3 x 3 layers of bytes, on CPUs that multiply 16-bit numbers nearly as fast as bytes."""

import numpy as np

from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.tracing import least, most
from ...ir.types import INT32
from ...process.blas import matmul
from ..jit.integers import HAS_DOT
from ..jit.machine import IS_X86
from ..jit.shorts import SHORT_LANES
from ..kernels.integer_epilogue import IntegerOutput
from ..kernels.integer_winograd import POINTS, IntegerWinograd, convolve_bytes_by_winograd, winograd_scratch
from ..kernels.tile import Tile
from ..launch import Launch
from ..operands import count_of, grid
from ..work import Work
from .byte_panels import aligned, padded_to
from .integer_products import ByteInput
from .products import CACHE_FLOATS, lookahead_step

PAYS = IS_X86 and not HAS_DOT
MIN_CHANNELS = 32
"""Below that, the transforms cost what the products save."""
MAX_FILTERS = 2**17
"""Transformed filters are 3.6 times as large, and the largest layers meet the smallest images."""
MAX_DEPTH = 2**31 // (4 * 9 * 255**2)
"""Four times any sum fits 32 bits."""

_DOUBLED = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], np.float32)


def applies(node: Node) -> bool:
    (columns, depth, *kernel), window = node.operands[1].type.sizes, node.attrs["window"]
    is_plain = kernel == [3, 3] and node.attrs["group"] == 1 and {*window.strides, *window.dilations} == {1}
    fits = min(columns, depth) >= MIN_CHANNELS and columns * depth <= MAX_FILTERS and depth <= MAX_DEPTH
    return PAYS and is_plain and fits and depth % SHORT_LANES == 0


def launch(work: Work, node: Node, zeros: np.ndarray, source: ByteInput, y: IntegerOutput) -> Launch:
    w, window, tile = node.operands[1], node.attrs["window"], Tile.of(2, "shorts")
    columns, depth = map(int, w.type.sizes[:2])
    down, across = axes = window.axes(source.x.shape[1:-1], (3, 3))
    margins = [(head, tail + axis.count % 2) for axis, (head, tail) in zip(axes, window.margins(axes), strict=True)]
    x = source.readable(work, depth, margins)
    counts = x.shape[0], ceil_div(down.count, 2), ceil_div(across.count, 2)
    patches = grid(counts, (x.strides[0], 2 * x.strides[1], 2 * depth))

    def centred() -> np.ndarray:
        return padded_to(np.asarray(w.array, np.float32) - zeros.reshape(-1, 1, 1, 1), 0, tile.width)

    def make_panels() -> np.ndarray:
        points = matmul(centred().reshape(-1, 9), np.kron(_DOUBLED, _DOUBLED).T).astype(np.int16)
        return aligned(points.reshape(-1, tile.width, depth // 2, 2, POINTS).transpose(0, 4, 2, 1, 3))

    count, panels = count_of(patches), ceil_div(columns, tile.width)
    tiles = ceil_div(count, tile.rows)
    _, wanted = work.split(tiles * panels, POINTS * tile.rows * tile.vectors * depth // 4)
    fitting = min(max(2 * CACHE_FLOATS // (POINTS * depth // 2 * tile.rows), 2), 6)
    blocks = most(ceil_div(tiles, fitting), least(wanted, tiles // 3))
    block_patches, block_panels = ceil_div(tiles, blocks) * tile.rows, most(panels // ceil_div(wanted, blocks), 1)
    recipe = zeros.tobytes(), tile
    params = IntegerWinograd(
        x=x.data,
        patches=patches,
        line_step=x.strides[1],
        depth=depth,
        panels=work.derived(w, ("points", recipe), make_panels),
        filter_sums=work.derived(w, ("sums", recipe), lambda: centred().astype(INT32).sum((1, 2, 3), INT32)),
        y=y,
        height=down.count,
        width=across.count,
        columns=columns,
        patch_count=count,
        block_patches=block_patches,
        block_panels=block_panels,
        lookahead=lookahead_step(tile, least(count, block_patches)),
        tile=tile,
    )
    tasks = ceil_div(count, block_patches) * ceil_div(panels, block_panels)
    return Launch(convolve_bytes_by_winograd, params, tasks, winograd_scratch(block_patches, depth, tile.width))
