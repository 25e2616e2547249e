"""Distances between rows and points, and probabilities from pairwise ones."""

from typing import NamedTuple

import numpy as np

from ...defs.support_vectors import COUPLING_ROUNDS, COUPLING_TOLERANCE
from ..jit.byte_vectors import covering
from ..jit.decorators import helper, intrinsic, kernel
from ..jit.machine import LANES
from ..jit.records import Fixed, Floats
from ..jit.typed import Elements, Typed, TypedRegister
from ..jit.vector import either, loop

ROWS_AT_ONCE = 4
POINTS_PER_TASK = 256


class Distances(NamedTuple):
    x: Floats
    points: Floats
    y: Floats
    rows: int
    features: int
    point_count: int
    rows_per_task: int
    parts: int
    """Tasks that share the same rows. The last takes the points that are left over too."""
    dtype: Fixed[str]


def _measure(p: Distances, row: int, rows: int, point: int, width: int) -> None:
    x, points, y = (Elements(pointer, p.dtype) for pointer in (p.x, p.points, p.y))
    totals = [TypedRegister(Typed.full(0, x.dtype, width)) for _ in range(rows)]
    for feature in loop(p.features):
        coordinates = (points + feature * p.point_count + point).load(width)
        for k, total in enumerate(totals):
            difference = (x + (row + k) * p.features + feature).load(1).repeated(width) - coordinates
            total.value += difference * difference
    for k, total in enumerate(totals):
        (y + (row + k) * p.point_count + point).store(total.value)


@intrinsic
def measure_block(p: Distances, first_row: int, stop_row: int, first_point: int, points: int) -> None:
    for start, width in covering(points, (8 * LANES // np.dtype(p.dtype).itemsize, 4, 1)):
        for row in loop(stop_row, first_row, ROWS_AT_ONCE):
            for is_whole in either(row + ROWS_AT_ONCE <= stop_row):
                for first in [row] if is_whole else loop(stop_row, row):
                    _measure(p, first, ROWS_AT_ONCE if is_whole else 1, first_point + start, width)


@kernel
def measure_distances(p: Distances, task: int, scratch: Floats) -> int:
    row, part = task // p.parts * p.rows_per_task, task % p.parts
    point = part * POINTS_PER_TASK
    points = POINTS_PER_TASK if part + 1 < p.parts else p.point_count - point
    measure_block(p, row, min(row + p.rows_per_task, p.rows), point, points)
    return 0


class Coupling(NamedTuple):
    wins: Floats
    y: Floats
    rows: int
    rows_per_task: int
    classes: int


@helper
def fill_q(wins: Floats, q: Floats, classes: int) -> None:
    for i in range(classes):
        q[i * classes + i] = 0.0
    for i in range(classes):
        for j in range(i + 1, classes):
            win, loss = wins[0], np.float32(1) - wins[0]
            q[i * classes + j] = q[j * classes + i] = -win * loss
            q[i * classes + i] += loss * loss
            q[j * classes + j] += win * win
            wins += 1


@helper
def couple_row(q: Floats, qp: Floats, y: Floats, classes: int) -> None:
    tolerance = np.float32(COUPLING_TOLERANCE / classes)
    for i in range(classes):
        y[i] = 1 / classes
    for _ in range(COUPLING_ROUNDS):
        pqp, is_open = np.float32(0), False
        for i in range(classes):
            qp[i] = 0.0
            for j in range(classes):
                qp[i] += q[i * classes + j] * y[j]
            pqp += y[i] * qp[i]
        for i in range(classes):
            is_open |= abs(qp[i] - pqp) >= tolerance
        if not is_open:
            return
        for i in range(classes):
            step = (pqp - qp[i]) / q[i * classes + i]
            total = np.float32(1) + step
            y[i] += step
            pqp = (pqp + step * (step * q[i * classes + i] + (qp[i] + qp[i]))) / total / total
            for j in range(classes):
                qp[j] = (qp[j] + step * q[i * classes + j]) / total
                y[j] /= total


@kernel
def couple_pairs(p: Coupling, task: int, scratch: Floats) -> int:
    for row in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.rows)):
        fill_q(p.wins + row * (p.classes * (p.classes - 1) // 2), scratch + p.classes, p.classes)
        couple_row(scratch + p.classes, scratch, p.y + row * p.classes, p.classes)
    return 0
