"""Upright boxes from a detector's regression outputs; see `defs.boxes`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...defs.boxes import MAX_LOG_GROWTH
from ..jit.decorators import intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Floats
from ..jit.transcendental import exp
from ..jit.values import Pointer, Vec
from ..jit.vector import Lanes, clamp, lanes, load, permute, splat, where, zipped


class Coding(NamedTuple):
    weights: Floats
    one: float


def _decode(coding: Coding, box: Sequence[Vec], deltas: Sequence[Vec], image_size: Sequence[Vec]) -> list[Vec]:
    """A box in each lane. `image_size` is (width, height)."""
    nears: list[Vec] = []
    fars: list[Vec] = []
    for axis in 0, 1:
        size = box[2 + axis] - box[axis] + coding.one
        centre = deltas[axis] / coding.weights[axis] * size + (box[axis] + size * 0.5)
        half = exp(clamp(deltas[2 + axis] / coding.weights[2 + axis], -math.inf, MAX_LOG_GROWTH)) * size * 0.5
        for edges, edge in (nears, centre - half), (fars, centre + half - coding.one):
            edges.append(clamp(clamp(edge, -math.inf, image_size[axis] - coding.one), 0, math.inf))
    return nears + fars


def _load_boxes(boxes: Pointer, part: Lanes) -> list[Vec]:
    """Each of the four coordinates of consecutive boxes."""
    vectors = [load(boxes + (4 * part.start + i * LANES), _floats_left(part, i)) for i in range(4)]
    for _ in range(2):
        pairs = vectors[:2], vectors[2:]
        vectors = [permute(a, b, range(parity, 2 * LANES, 2)) for parity in (0, 1) for a, b in pairs]
    return vectors


def _store_boxes(boxes: Pointer, part: Lanes, vectors: Sequence[Vec]) -> None:
    for i, vector in enumerate(zipped(zipped(vectors))):
        Lanes(4 * part.start + i * LANES, _floats_left(part, i)).store(boxes, vector)


def _floats_left(part: Lanes, vector: int) -> int | None:
    return None if part.count is None else 4 * part.count - vector * LANES


class Refinement(NamedTuple):
    regions: Floats
    columns: int
    deltas: Floats
    images: Floats
    image_count: int
    y: Floats
    coding: Coding
    rescale: int
    classes: int
    rows: int
    rows_per_task: int


@intrinsic
def refine_region(p: Refinement, row: int, image: Floats) -> None:
    scale = image[2]
    box = [p.regions[(row + 1) * p.columns - 4 + i] / scale for i in range(4)]
    size = [(image[i] / scale + 0.5).apply("trunc") for i in (1, 0)]
    for part in lanes(p.classes):
        moved = _decode(p.coding, box, _load_boxes(p.deltas + row * p.classes * 4, part), size)
        _store_boxes(p.y + row * p.classes * 4, part, [edge * where(p.rescale != 0, scale, 1) for edge in moved])


@kernel
def refine_boxes(p: Refinement, task: int, scratch: Floats) -> int:
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        image = p.regions[row * p.columns] if p.columns == 5 else 0
        if not 0 <= image < p.image_count:
            return 1
        refine_region(p, row, p.images + 3 * int(image))
    return 0


class Proposal(NamedTuple):
    anchors: Floats
    anchor_count: int
    stride: float
    width: int
    cells: int
    deltas: Floats
    images: Floats
    y: Floats
    coding: Coding
    min_size: float


@intrinsic
def propose_for_anchor(p: Proposal, plane: int, shifts: Floats) -> None:
    """`shifts` is [(x, y), cell]."""
    anchor, image = p.anchors + plane % p.anchor_count * 4, p.images + plane // p.anchor_count * 3
    image_size = [image[1], image[0]]
    for part in lanes(p.cells):
        box = [part.load(shifts + i % 2 * p.cells) + anchor[i] for i in range(4)]
        deltas = [part.load(p.deltas + (plane * 4 + i) * p.cells) for i in range(4)]
        box = _decode(p.coding, box, deltas, [size.apply("trunc") for size in image_size])
        sizes = [box[2 + axis] - box[axis] + p.coding.one for axis in (0, 1)]
        across, down = (
            ~(size < image[2] * splat(p.min_size)) & (near + size * 0.5 < limit)
            for near, size, limit in zip(box, sizes, image_size, strict=False)
        )
        _store_boxes(p.y + plane * p.cells * 4, part, [where(across & down, edge, math.nan) for edge in box])


@kernel
def propose_boxes(p: Proposal, task: int, scratch: Floats) -> int:
    """A task is one anchor in one image."""
    for row in range(p.cells // p.width):
        for column in range(p.width):
            scratch[row * p.width + column] = np.float32(column) * p.stride
            scratch[p.cells + row * p.width + column] = np.float32(row) * p.stride
    propose_for_anchor(p, task, scratch)
    return 0
