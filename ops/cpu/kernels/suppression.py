"""Non-maximum suppression of upright boxes; see `defs.suppression` and `defs.non_max_suppression`.

Scratch holds columns of `capacity` numbers: two that tell the candidates' rows and scores, then four of coordinates.
"""

import math
from typing import NamedTuple

import numpy as np

from ..jit.decorators import helper, intrinsic, kernel
from ..jit.machine import LANES
from ..jit.pointers import as_ints, as_longs
from ..jit.records import Fixed, Floats, Ints, Longs
from ..jit.transcendental import exp
from ..jit.values import Vec
from ..jit.vector import Lanes, any_lane, clamp, lanes, load, maximum, minimum, splat, where
from .indexing import Indices, index_at

COLUMNS = 6
_LAST_ROW = 2**31 - 1


class Boxes(NamedTuple):
    data: Floats
    pitch: int
    capacity: int
    max_overlap: Floats
    one: float
    form: Fixed[str]
    """Caffe2's is "ordered", with the low corner first. ONNX's are "corners" and "centered"."""


def _corners(boxes: Boxes, box: Floats) -> list[Vec]:
    numbers = [box[i] for i in range(4)]
    pairs = list(zip(numbers[:2], numbers[2:], strict=True))
    if boxes.form == "centered":
        return [middle + size * side for side in (-0.5, 0.5) for middle, size in pairs]
    return numbers if boxes.form == "ordered" else [end(a, b) for end in (minimum, maximum) for a, b in pairs]


@intrinsic
def hold(boxes: Boxes, box: Floats, held: Floats, position: int) -> None:
    for i, coordinate in enumerate(_corners(boxes, box)):
        held[i * boxes.capacity + position] = coordinate


def _overlaps(boxes: Boxes, position: int, held: Floats, part: Lanes) -> Vec:
    """Of one held box with others. Where `far` and `near` drop a NaN, an area still has it."""
    columns = [held + i * boxes.capacity for i in range(4)]
    ours, theirs = [column[position] for column in columns], list(map(part.load, columns))
    near = [where(a > b, a, b) for a, b in zip(ours[:2], theirs[:2], strict=True)]
    far = [where(a < b, a, b) for a, b in zip(ours[2:], theirs[2:], strict=True)]
    width, height = (clamp(high - low + boxes.one, 0, math.inf) for low, high in zip(near, far, strict=True))
    our_area, their_area = ((x2 - x1 + boxes.one) * (y2 - y1 + boxes.one) for x1, y1, x2, y2 in (ours, theirs))
    return width * height / (our_area + their_area - width * height)


@intrinsic
def is_overlapped(boxes: Boxes, position: int, held: Floats, start: int) -> bool:
    """By one of a vector of the boxes before it. An overlap of NaN is too much for Caffe2, and not for ONNX."""
    part = Lanes(start, position - start)
    overlaps = part.masked(_overlaps(boxes, position, held, part), -math.inf)
    exceeds = overlaps > boxes.max_overlap[0]
    return any_lane(exceeds | overlaps.is_nan() if boxes.form == "ordered" else exceeds)  # type: ignore[return-value]


@intrinsic
def takes_part(boxes: Boxes, box: Floats) -> bool:
    return any_lane(~box[0].is_nan()) if boxes.form == "ordered" else True  # type: ignore[return-value]


@helper
def key_of(score: float, row: int) -> int:
    """A number that is greater for a higher score, and among equals for an earlier row. Adding 0 makes -0 equal."""
    bits = np.int64(np.float32(score + np.float32(0)).view(np.int32))
    return (bits ^ (bits >> 31 & _LAST_ROW)) << 32 | _LAST_ROW - row  # type: ignore[return-value]


@helper
def sink(keys: Longs, key: int, position: int, count: int) -> None:
    """Put a key into the heap, at a position or as far below as it must go."""
    while 2 * position + 1 < count:
        child = 2 * position + 1
        child += keys[min(child + 1, count - 1)] > keys[child]
        if key > keys[child]:
            break
        keys[position], position = keys[child], child
    keys[position] = key


@helper
def suppress_hard(boxes: Boxes, first: Floats, scratch: Floats, count: int, candidates: int, limit: int) -> int:
    """How many survive. Their rows replace the `count` keys, from the end backwards.

    A heap sorts no more candidates than it takes to reach the limit.
    """
    keys, held, kept = as_longs(scratch), scratch + 2 * boxes.capacity, 0
    for position in range(count // 2 - 1, -1, -1):
        sink(keys, keys[position], position, count)
    for last in range(count - 1, max(count - candidates, 0) - 1, -1):
        row = _LAST_ROW - (keys[0] & _LAST_ROW)
        sink(keys, keys[last], 0, last)
        box, start = first + row * boxes.pitch, 0
        hold(boxes, box, held, kept)
        while start < kept and not is_overlapped(boxes, kept, held, start):
            start += LANES
        if start >= kept and takes_part(boxes, box):
            kept += 1
            keys[count - kept] = row
            if kept == limit:
                break
    return kept


class Suppress(NamedTuple):
    scores: Floats
    classes: int
    boxes: Boxes
    """Its capacity is the rows of all images."""
    box_classes: int
    lengths: Indices
    images: int
    y: Floats
    threshold: float
    candidates: int
    limit: int
    sigma: float
    floor: float
    groups_per_task: int
    method: Fixed[str]
    is_soft: Fixed[bool]


@intrinsic
def lower_scores(p: Suppress, best: int, held: Floats, scores: Floats, count: int) -> None:
    for part in lanes(count):
        overlaps = _overlaps(p.boxes, best, held, part)
        if p.method == "gaussian":
            weights = exp(-overlaps * overlaps / splat(p.sigma))
        else:
            weights = where(overlaps > p.boxes.max_overlap[0], 1 - overlaps, 1)
        part.store(scores, part.load(scores) * weights)


@helper
def suppress_soft(p: Suppress, class_: int, first: Floats, scratch: Floats, count: int) -> None:
    """`held` has the candidates' boxes."""
    rows, scores, held = as_ints(scratch), scratch + p.boxes.capacity, scratch + 2 * p.boxes.capacity
    floor = -math.inf
    while True:
        left, best = 0, 0
        for position in range(count):
            box = first + rows[position] * p.boxes.pitch
            if scores[position] >= floor and takes_part(p.boxes, box):
                rows[left], scores[left] = rows[position], scores[position]
                hold(p.boxes, box, held, left)
                best = left if scores[left] > scores[best] else best
                left += 1
        if left == 0:
            return
        p.y[rows[best] * p.classes + class_], scores[best] = scores[best], math.nan
        lower_scores(p, best, held, scores, left)
        count, floor = left, p.floor


@helper
def suppress_group(p: Suppress, class_: int, start: int, stop: int, scratch: Floats) -> None:
    keys, first, count = as_longs(scratch), p.boxes.data + class_ % p.box_classes * 4, 0
    for row in range(start, stop):
        p.y[row * p.classes + class_], score = math.nan, p.scores[row * p.classes + class_]
        if p.is_soft:
            as_ints(scratch)[count], scratch[p.boxes.capacity + count] = row, score
        else:
            keys[count] = key_of(score, row)
        count += score > p.threshold
    if p.is_soft:
        suppress_soft(p, class_, first, scratch, count)
        return
    for rank in range(suppress_hard(p.boxes, first, scratch, count, p.candidates, p.limit)):
        at = keys[count - 1 - rank] * p.classes + class_
        p.y[at] = p.scores[at]


@kernel
def suppress(p: Suppress, task: int, scratch: Floats) -> int:
    """A group is one class in one image."""
    groups = range(task * p.groups_per_task, (task + 1) * p.groups_per_task)
    first = 0
    for image in range(p.images):
        length = index_at(p.lengths, image)
        if not 0 <= length <= p.boxes.capacity - first:
            return 1
        for class_ in range(max(groups.start - image * p.classes, 0), min(groups.stop - image * p.classes, p.classes)):
            suppress_group(p, class_, first, first + length, scratch)
        first += length
    return 1 if first != p.boxes.capacity else 0


class Choose(NamedTuple):
    scores: Floats
    classes: int
    boxes: Boxes
    min_score: Floats
    y: Ints
    limit: int
    groups: int
    groups_per_task: int


@intrinsic
def is_any_above(scores: Floats, count: int, threshold: float) -> bool:
    return any_lane(load(scores, count, -math.inf) > threshold)  # type: ignore[return-value]


@kernel
def choose_boxes(p: Choose, task: int, scratch: Floats) -> int:
    keys, rows, threshold = as_longs(scratch), p.boxes.capacity, p.min_score[0]
    for group in range(task * p.groups_per_task, min((task + 1) * p.groups_per_task, p.groups)):
        scores, y, count = p.scores + group * rows, p.y + group * p.limit, 0
        for start in range(0, rows, LANES):
            if is_any_above(scores + start, rows - start, threshold):
                for row in range(start, min(start + LANES, rows)):
                    keys[count] = key_of(scores[row], row)
                    count += scores[row] > threshold
        first = p.boxes.data + group // p.classes * rows * 4
        kept = suppress_hard(p.boxes, first, scratch, count, count, p.limit)
        for rank in range(kept):
            y[rank] = keys[count - 1 - rank] + 1
        for rank in range(kept, p.limit):
            y[rank] = 0
    return 0


class Listing(NamedTuple):
    chosen: Ints
    images: int
    classes: int
    limit: int
    y: Longs
    rows: int


@kernel
def list_boxes(p: Listing, task: int, scratch: Floats) -> int:
    row = 0
    for group in range(p.images * p.classes):
        (image, class_), chosen = divmod(group, p.classes), p.chosen + group * p.limit
        for rank in range(min(p.limit, p.rows - row)):
            if chosen[rank] == 0:
                break
            p.y[3 * row], p.y[3 * row + 1], p.y[3 * row + 2] = image, class_, chosen[rank] - 1
            row += 1
    return 0 if row == p.rows else 1
