"""Non-maximum suppression of upright boxes; see `defs.suppression`.

Scratch holds columns of `capacity` numbers: a row index and a score for each candidate, then four of box coordinates.
"""

import math
from typing import NamedTuple

from ..jit.decorators import helper, intrinsic, kernel
from ..jit.records import Fixed, Floats, Ints
from ..jit.transcendental import exp
from ..jit.values import I32, EmittedPointer, Vec
from ..jit.vector import Lanes, Register, any_lane, clamp, lanes, maximum, minimum, pick, splat, where
from .indexing import Indices, index_at

COLUMNS = 6


class Suppress(NamedTuple):
    scores: Floats
    classes: int
    boxes: Floats
    box_classes: int
    lengths: Indices
    images: int
    capacity: int
    """The rows of all images."""
    y: Floats
    overlap: float
    one: float
    threshold: float
    candidates: int
    limit: int
    sigma: float
    floor: float
    groups_per_task: int
    method: Fixed[str]
    is_soft: Fixed[bool]


@intrinsic
def as_ints(scratch: Floats) -> Ints:
    return EmittedPointer(scratch.llvm, I32)


def _overlaps(p: Suppress, box: Floats, held: Floats, part: Lanes) -> Vec:
    ours, theirs = [box[i] for i in range(4)], [part.load(held + i * p.capacity) for i in range(4)]
    width, height = (
        clamp(minimum(ours[2 + axis], theirs[2 + axis]) - maximum(ours[axis], theirs[axis]) + p.one, 0, math.inf)
        for axis in (0, 1)
    )
    our_area, their_area = ((x2 - x1 + p.one) * (y2 - y1 + p.one) for x1, y1, x2, y2 in (ours, theirs))
    return width * height / (our_area + their_area - width * height)


@intrinsic
def is_overlapped(p: Suppress, box: Floats, held: Floats, count: int) -> bool:
    found = Register(0)
    for part in lanes(count):
        overlaps = part.masked(_overlaps(p, box, held, part), -math.inf)
        found.value = pick(any_lane((overlaps > p.overlap) | overlaps.is_nan()), 1, found.value)
    return found.value != 0


@intrinsic
def lower_scores(p: Suppress, box: Floats, held: Floats, scores: Floats, count: int) -> None:
    for part in lanes(count):
        overlaps = _overlaps(p, box, held, part)
        if p.method == "gaussian":
            weights = exp(-overlaps * overlaps / splat(p.sigma))
        else:
            weights = where(overlaps > p.overlap, 1 - overlaps, 1)
        part.store(scores, part.load(scores) * weights)


@helper
def box_of(p: Suppress, row: int, class_: int) -> Floats:
    return p.boxes + (row * p.box_classes + class_ % p.box_classes) * 4


@helper
def hold(p: Suppress, box: Floats, held: Floats, position: int) -> None:
    for i in range(4):
        held[i * p.capacity + position] = box[i]


@helper
def is_better(score: float, row: int, other_score: float, other_row: int) -> bool:
    return score > other_score or (score == other_score and row < other_row)


@helper
def sink(rows: Ints, scores: Floats, position: int, count: int) -> None:
    """Move a candidate down the heap, until none below it is better."""
    row, score = rows[position], scores[position]
    while 2 * position + 1 < count:
        child = 2 * position + 1
        if child + 1 < count and is_better(scores[child + 1], rows[child + 1], scores[child], rows[child]):
            child += 1
        if is_better(score, row, scores[child], rows[child]):
            break
        rows[position], scores[position] = rows[child], scores[child]
        position = child
    rows[position], scores[position] = row, score


@helper
def suppress_hard(p: Suppress, class_: int, rows: Ints, scores: Floats, held: Floats, count: int) -> None:
    """A heap sorts no more candidates than it takes to reach the limit. `held` has the survivors' boxes."""
    for position in range(count // 2 - 1, -1, -1):
        sink(rows, scores, position, count)
    kept = 0
    for last in range(count - 1, max(count - p.candidates, 0) - 1, -1):
        box = box_of(p, rows[0], class_)
        if box[0] == box[0] and not is_overlapped(p, box, held, kept):
            p.y[rows[0] * p.classes + class_] = scores[0]
            hold(p, box, held, kept)
            kept += 1
            if kept == p.limit:
                return
        rows[0], scores[0] = rows[last], scores[last]
        sink(rows, scores, 0, last)


@helper
def suppress_soft(p: Suppress, class_: int, rows: Ints, scores: Floats, held: Floats, count: int) -> None:
    """`held` has the candidates' boxes."""
    floor = -math.inf
    while True:
        left, best = 0, 0
        for position in range(count):
            box = box_of(p, rows[position], class_)
            if scores[position] >= floor and box[0] == box[0]:
                rows[left], scores[left] = rows[position], scores[position]
                hold(p, box, held, left)
                best = left if scores[left] > scores[best] else best
                left += 1
        if left == 0:
            return
        p.y[rows[best] * p.classes + class_], scores[best] = scores[best], math.nan
        lower_scores(p, box_of(p, rows[best], class_), held, scores, left)
        count, floor = left, p.floor


@kernel
def suppress(p: Suppress, task: int, scratch: Floats) -> int:
    """A group is one class in one image."""
    rows, scores, held = as_ints(scratch), scratch + p.capacity, scratch + 2 * p.capacity
    groups = range(task * p.groups_per_task, (task + 1) * p.groups_per_task)
    first = 0
    for image in range(p.images):
        length = index_at(p.lengths, image)
        if not 0 <= length <= p.capacity - first:
            return 1
        for class_ in range(max(groups.start - image * p.classes, 0), min(groups.stop - image * p.classes, p.classes)):
            count = 0
            for row in range(first, first + length):
                p.y[row * p.classes + class_] = math.nan
                rows[count], scores[count] = row, p.scores[row * p.classes + class_]
                count += scores[count] > p.threshold
            if p.is_soft:
                suppress_soft(p, class_, rows, scores, held, count)
            else:
                suppress_hard(p, class_, rows, scores, held, count)
        first += length
    return 1 if first != p.capacity else 0
