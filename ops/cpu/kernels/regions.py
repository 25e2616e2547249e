"""Pooling inside upright boxes, on channels-last images, and keypoints; see `defs.regions`."""

import math
from typing import NamedTuple

import numpy as np

from ...defs.regions import MAX_COORDINATE, MAX_PEAK_SHIFT, MIN_CURVATURE
from ..jit.decorators import helper, intrinsic, kernel
from ..jit.pointers import as_ints
from ..jit.records import Fixed, Floats, Ints
from ..jit.transcendental import exp_of_negative
from ..jit.values import Vec
from ..jit.vector import Register, fma, lane_groups, loop, maximum, splat, where
from .reduction import CHAINS, reduce_row


class Regions(NamedTuple):
    x: Floats
    x_pitch: int
    images: int
    height: int
    width: int
    channels: int
    regions: Floats
    region_columns: int
    scale: float
    y: Floats
    y_pitch: int
    rows: int
    columns: int
    samples: int
    is_aligned: int
    count: int  # type: ignore[assignment]
    count_per_task: int
    takes_max: Fixed[bool]


@helper
def taps_size(room: int) -> int:
    """The scratch for one bin's taps along one axis: their number, then `room` for their cells and their weights."""
    return 1 + 2 * room


@helper
def rounded_up(x: np.float32) -> int:
    """`math.ceil` would call the C library."""
    return int(x) + int(x > int(x))


@helper
def add_tap(taps: Floats, room: int, cell: int, weight: float) -> None:
    """Cells come in order, so only the last two can be the same one again."""
    words: Ints = as_ints(taps)
    count = words[0]
    for tap in range(max(count - 1, 1), count + 1):
        if words[tap] == cell:
            taps[room + tap] += weight
            return
    words[0], words[count + 1], taps[room + count + 1] = count + 1, cell, weight


@helper
def find_taps(p: Regions, near: float, far: float, bins: int, index: int, size: int, taps: Floats) -> None:
    """Bilinear sampling is separable, so a bin reads each cell once, however many samples lie around it."""
    room = max(p.height, p.width)
    as_ints(taps)[0] = 0
    if p.takes_max:
        first, last = int(near + math.copysign(0.5, near)), int(far + math.copysign(0.5, far))
        step = np.float32(max(last - first + 1, 1)) / np.float32(bins)
        start, stop = int(np.float32(index) * step), rounded_up(np.float32(index + 1) * step)
        for cell in range(max(first + start, 0), min(first + stop, size)):
            add_tap(taps, room, cell, 1.0)
        return
    shift = np.float32(0.5 * p.is_aligned)
    side = (far - shift) - (near - shift)
    step = (side if p.is_aligned else max(side, np.float32(1))) / np.float32(bins)
    samples = p.samples if p.samples > 0 else rounded_up(step)
    for sample in range(samples):
        position = float(near - shift) + (index + (sample + 0.5) / samples) * float(step)
        if -1 <= position <= size:
            position = min(max(position, 0.0), size - 1.0)
            below = int(position)
            add_tap(taps, room, below, (below + 1 - position) / samples)
            add_tap(taps, room, min(below + 1, size - 1), (position - below) / samples)


@intrinsic
def pool_bin(p: Regions, image: Floats, down: Floats, across: Floats, room: int, y: Floats) -> None:
    rows, columns = as_ints(down), as_ints(across)
    for group in lane_groups(p.channels, CHAINS):
        results = [Register(splat(-math.inf if p.takes_max else 0)) for _ in group]
        for i in loop(rows[0] + 1, 1):
            for j in loop(columns[0] + 1, 1):
                cell, weight = image + (rows[i] * p.width + columns[j]) * p.x_pitch, down[room + i] * across[room + j]
                for part, result in zip(group, results, strict=True):
                    x = part.load(cell)
                    result.value = maximum(x, result.value) if p.takes_max else fma(x, weight, result.value)
        for part, result in zip(group, results, strict=True):
            part.store(y, where(rows[0] * columns[0] > 0, result.value, 0))


@kernel
def pool_regions(p: Regions, task: int, scratch: Floats) -> int:
    """Scratch holds the taps of one row of bins, then those of each column."""
    room = max(p.height, p.width)
    stride = taps_size(room)
    for region in range(task * p.count_per_task, min((task + 1) * p.count_per_task, p.count)):
        box = p.regions + (region + 1) * p.region_columns + -4
        left, top, right, bottom = box[0] * p.scale, box[1] * p.scale, box[2] * p.scale, box[3] * p.scale
        image = box[-1] if p.region_columns == 5 else 0
        for edge in left, top, right, bottom:
            if not abs(edge) < MAX_COORDINATE:
                return 1
        half = np.float32(0.5)
        if not 0 <= image < p.images or (p.is_aligned and (right - half < left - half or bottom - half < top - half)):
            return 1
        x = p.x + int(image) * p.height * p.width * p.x_pitch
        for column in range(p.columns):
            find_taps(p, left, right, p.columns, column, p.width, scratch + (1 + column) * stride)
        for row in range(p.rows):
            find_taps(p, top, bottom, p.rows, row, p.height, scratch)
            for column in range(p.columns):
                y = p.y + ((region * p.rows + row) * p.columns + column) * p.y_pitch
                pool_bin(p, x, scratch, scratch + (1 + column) * stride, room, y)
    return 0


class Heatmaps(NamedTuple):
    maps: Floats
    keypoints: int
    size: int
    boxes: Floats
    box_columns: int
    y: Floats
    with_probability: int
    count: int  # type: ignore[assignment]
    count_per_task: int


@intrinsic
def highest(cells: Floats, count: int) -> float:
    return reduce_row("max", cells, count)  # type: ignore[return-value]


@intrinsic
def exponential_sum(cells: Floats, count: int, peak: float) -> float:
    def term(x: Vec) -> Vec:
        return exp_of_negative(x - peak)

    return reduce_row("sum", cells, count, term)  # type: ignore[return-value]


@helper
def mirrored(cells: Floats, size: int, row: int, column: int) -> float:
    last = size - 1
    return np.float64(cells[(last - abs(last - abs(row))) * size + last - abs(last - abs(column))])


@kernel
def find_keypoints(p: Heatmaps, task: int, scratch: Floats) -> int:
    size, area = p.size, p.size * p.size
    for index in range(task * p.count_per_task, min((task + 1) * p.count_per_task, p.count)):
        cells = p.maps + index * area
        peak, position = highest(cells, area), 0
        while cells[position] != peak and cells[position] == cells[position]:
            position += 1
        i, j = divmod(position, size)
        left, right = mirrored(cells, size, i, j - 1), mirrored(cells, size, i, j + 1)
        above, below = mirrored(cells, size, i - 1, j), mirrored(cells, size, i + 1, j)
        gx, gy, xx, yy = (right - left) / 2, (below - above) / 2, left - 2 * peak + right, above - 2 * peak + below
        xy = 0.0
        for down, across in (1, 1), (1, -1), (-1, 1), (-1, -1):
            xy += down * across * mirrored(cells, size, i + down, j + across) / 4
        determinant, dx, dy = xx * yy - xy * xy, 0.0, 0.0
        if not abs(determinant) < MIN_CURVATURE:
            dx, dy = (xy * gy - yy * gx) / determinant, (xy * gx - xx * gy) / determinant
            excess = max(abs(dx) / MAX_PEAK_SHIFT, abs(dy) / MAX_PEAK_SHIFT, 1.0)
            dx, dy = dx / excess, dy / excess
        region, keypoint = divmod(index, p.keypoints)
        box, y = p.boxes + region * p.box_columns, p.y + (region * 4 * p.keypoints + keypoint)
        y[0] = box[0] + (j + 0.5 + dx) * max(box[2] - box[0], 1.0) / size
        y[p.keypoints] = box[1] + (i + 0.5 + dy) * max(box[3] - box[1], 1.0) / size
        y[2 * p.keypoints] = peak + gx * dx + gy * dy + (xx * dx * dx + yy * dy * dy) / 2 + xy * dx * dy
        y[3 * p.keypoints] = 1 / exponential_sum(cells, area, peak) if p.with_probability else 0.0
    return 0
