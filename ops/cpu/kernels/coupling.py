"""Each class's probability, from those of the pairs."""

from typing import NamedTuple

import numpy as np

from ...defs.support_vectors import COUPLING_ROUNDS, COUPLING_TOLERANCE
from ..jit.decorators import helper, kernel
from ..jit.records import Floats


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
