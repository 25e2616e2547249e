"""Walk rows through decision trees, a group of trees at a time and without a branch for any node.

A row first becomes *keys*: unsigned integers in the order of its features, with NaN at whichever end a node wants it.
A node is two such words: the key of its threshold, and then, as halves, its column of the keys and the distance to its
first child. A step adds that distance and the comparison's carry. A leaf has the distance 0 and reads column 0, which
is above nothing, so a walk stays there. Its first word is its number.
"""

from typing import NamedTuple

import numpy as np

from ...defs.trees import NOTHING
from ..jit.byte_vectors import copy_elements
from ..jit.decorators import intrinsic, kernel
from ..jit.pointers import as_ints
from ..jit.records import Fixed, Floats, Ints
from ..jit.typed import WIDTH, Elements, Typed, order_key, select, signed_like
from ..jit.vector import Register, ceil_div, loop, repeat_while
from .typed_maps import TYPED_MAPS

GROUP = 8
"""Walks in flight. Each waits for two loads a step, and more would not fit the registers."""
SUM_LANES = 8


class Trees(NamedTuple):
    nodes: Floats
    roots: Ints
    """In whole groups."""
    features: Ints
    """That of each column of the keys, in whole vectors."""
    nan_keys: Floats
    columns: int
    weights: Floats
    targets: Ints
    target_count: int
    dtype: Fixed[str]
    key_dtype: Fixed[str]
    combination: Fixed[str]
    has_targets: Fixed[bool]


class Walks(NamedTuple):
    trees: Trees
    x: Floats
    x_pitch: int
    y: Floats
    rows: int
    rows_per_task: int
    tile: int
    """Rows that go through a group of trees before the next group comes."""
    groups: int
    groups_per_task: int
    parts: int
    """Tasks that share the same rows."""
    walks: int
    scores: int
    """Whether the launch finds leaves, and whether it combines them. Between two launches, they wait in `leaves`."""
    leaves: Ints
    sums_pitch: int
    sums_at: int
    keys_at: int
    """In the scratch, which begins with the leaves of one group."""


@intrinsic
def make_keys(p: Walks, row: int, keys: Floats, slot: int) -> None:
    trees = p.trees
    x, target = Elements(p.x, trees.dtype) + row * p.x_pitch, Elements(keys, trees.key_dtype) + slot * trees.columns
    signed = signed_like(target.dtype)
    for start in loop(trees.columns, 0, WIDTH):
        values = x.gathered([trees.features[start + lane] for lane in range(WIDTH)])
        ordered = (order_key(values).to(signed) ^ np.iinfo(signed).min).viewed(target.dtype)
        nan_keys = (Elements(trees.nan_keys, target.dtype) + start).load(WIDTH)
        (target + start).store(select(values.is_nan(), nan_keys, ordered))
    target.store(Typed.full(0, target.dtype, 1))


@intrinsic
def walk_group(trees: Trees, group: int, keys: Floats, slot: int, leaves: Ints) -> None:
    words, row = Elements(trees.nodes, trees.key_dtype), Elements(keys, trees.key_dtype) + slot * trees.columns
    columns, distances = (Elements(trees.nodes, f"u{words.dtype.itemsize // 2}") + half for half in (2, 3))
    walks = [Register(trees.roots[group * GROUP + tree]) for tree in range(GROUP)]

    def step() -> bool:
        left = 0
        for walk in walks:
            at = walk.value
            key = (row + (columns + 4 * at).load(1).as_int()).load(1)
            walk.value = at + (distances + 4 * at).load(1).as_int() + (key > (words + 2 * at).load(1)).as_int()
        for walk in walks:
            left = (distances + 4 * walk.value).load(1) | left
        return left.as_int() != 0  # type: ignore[attr-defined]

    repeat_while(step)
    for tree, walk in enumerate(walks):
        leaves[tree] = (words + 2 * walk.value).load(1).as_int()


@intrinsic
def clear_sums(trees: Trees, sums: Floats, count: int) -> None:
    nothing = Typed.full(NOTHING[trees.combination], np.dtype(trees.dtype), SUM_LANES)
    for at in loop(count, 0, SUM_LANES):
        (Elements(sums, trees.dtype) + at).store(nothing)


@intrinsic
def add_leaves(p: Walks, leaves: Ints, sums: Floats, slot: int) -> None:
    """Lanes beyond the last target take in the next leaf's weights, and are never read."""
    trees, combine = p.trees, TYPED_MAPS["Add" if p.trees.combination == "sum" else "Max"]
    weights, row = Elements(trees.weights, trees.dtype), Elements(sums, trees.dtype) + slot * p.sums_pitch
    found = [leaves[tree] for tree in range(GROUP)]
    if trees.has_targets:
        for leaf in found:
            place = row + trees.targets[leaf]
            place.store(combine(place.load(1), (weights + leaf).load(1)))
        return
    for start in loop(trees.target_count, 0, SUM_LANES):
        total = (row + start).load(SUM_LANES)
        for leaf in found:
            total = combine(total, (weights + leaf * trees.target_count + start).load(SUM_LANES))
        (row + start).store(total)


@intrinsic
def write_scores(p: Walks, sums: Floats, slot: int, row: int) -> None:
    count, dtype = p.trees.target_count, p.trees.dtype
    copy_elements(Elements(sums, dtype) + slot * p.sums_pitch, Elements(p.y, dtype) + row * count, count, (4, 1))


@kernel
def walk_trees(p: Walks, task: int, scratch: Floats) -> int:
    start, first_group = task // p.parts * p.rows_per_task, task % p.parts * p.groups_per_task
    stop = min(start + p.rows_per_task, p.rows)
    sums, keys = scratch + p.sums_at, scratch + p.keys_at
    for tile in range(ceil_div(stop - start, p.tile)):
        first = start + tile * p.tile
        count = min(p.tile, stop - first)
        for slot in range(count * p.walks):
            make_keys(p, first + slot, keys, slot)
        clear_sums(p.trees, sums, count * p.sums_pitch)
        for group in range(first_group, min(first_group + p.groups_per_task, p.groups)):
            leaves = as_ints(scratch) if p.walks and p.scores else p.leaves + (group * p.rows + first) * GROUP
            for slot in range(count * p.walks):
                walk_group(p.trees, group, keys, slot, leaves + slot * GROUP)
            for slot in range(count * p.scores):
                add_leaves(p, leaves + slot * GROUP, sums, slot)
        for slot in range(count * p.scores):
            write_scores(p, sums, slot, first + slot)
    return 0
