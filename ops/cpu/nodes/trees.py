"""Tree ensembles."""

import numpy as np

from ...defs.trees import NOTHING
from ...ir.costs import steps_per_row
from ...ir.declined import Declined
from ...ir.graph import Node, constants_of
from ...ir.rounding import round_up
from ...ir.tracing import least, most
from ...ir.types import FLOAT32, FLOAT64, INT32
from ..jit.machine import LINE
from ..jit.typed import WIDTH
from ..kernels.trees import GROUP, SUM_LANES, Trees, Walks, walk_trees
from ..launch import NOWHERE, Address, Launch
from ..work import Work
from .keys import order_keys
from .registry import Accepted, answers

CYCLES_PER_STEP = 2
TILE_BYTES, TILE_ROWS = 2**18, 256
"""A tile's keys and sums stay in the second-level cache."""
FEW_ROWS = 16
"""For fewer, threads share the trees. The leaves are then combined apart, in the one order that fixes the bits."""


def _columns(features: np.ndarray, nan_is_above: np.ndarray) -> np.ndarray:
    """The distinct `2 * feature + nan_is_above` of the branches, from column 1 on."""
    used = np.unique((2 * features + nan_is_above)[features >= 0])
    return np.pad(used, (1, -(len(used) + 1) % WIDTH))


def _nodes(node: Node, columns: np.ndarray) -> np.ndarray:
    """With one more leaf, for the trees that fill the last group. Words have 32 bits if everything fits."""
    thresholds, weights, _, features, links, nan_is_above = (x.array for x in node.operands[1:7])
    is_branch = features >= 0
    distances = np.where(is_branch, links - np.arange(len(links)), 0)
    is_narrow = thresholds.dtype == FLOAT32 and max(len(columns), distances.max(initial=0)) < 2**16
    word, half = (np.dtype(f"u{size}") for size in ((4, 2) if is_narrow else (8, 4)))
    nodes = np.zeros((len(links) + 1, 2), word)
    keys = order_keys(thresholds).astype(f"i{word.itemsize}").view(word) ^ word.type(1 << 8 * word.itemsize - 1)
    nodes[:-1, 0], nodes[-1, 0] = np.where(is_branch, keys, links.astype(word)), len(weights)
    numbers = np.searchsorted(columns[1 : columns.argmax() + 1], 2 * features + nan_is_above) + 1
    nodes.view(half)[:-1, 2], nodes.view(half)[:-1, 3] = np.where(is_branch, numbers, 0), distances
    return nodes


def _packed(work: Work, node: Node) -> Trees:
    thresholds, weights, roots, features, _, nan_is_above = node.operands[1:7]
    targets, count, combination = node.input(7), node.attrs["target_count"], node.attrs["combination"]
    sources = tuple(constant.key for constant in constants_of(node.inputs[1:]))
    columns = work.derived_array(features, ("columns", sources), lambda: _columns(features.array, nan_is_above.array))
    nodes = work.derived_array(thresholds, ("nodes", sources), lambda: _nodes(node, columns))

    def padded(index: int, extra: int, fill: float) -> Address:
        x = node.operands[index]
        return work.derived(x, (extra, fill), lambda: np.pad(x.array.ravel(), (0, extra), constant_values=fill))

    return Trees(
        nodes=Address(nodes),
        roots=padded(3, -roots.type.size % GROUP, len(nodes) - 1),
        features=Address((columns // 2).astype(INT32)),
        nan_keys=Address((-(columns % 2)).astype(nodes.dtype)),
        columns=len(columns),
        weights=padded(2, count + SUM_LANES, NOTHING[combination]),
        targets=padded(7, 1, 0) if targets else NOWHERE,
        target_count=count,
        dtype=weights.type.dtype.name,
        key_dtype=nodes.dtype.name,
        combination=combination,
        has_targets=targets is not None,
    )


@answers("TreeEnsemble", dtypes=(FLOAT32, FLOAT64))
def tree_ensemble(node: Node) -> Accepted | Declined:
    if not all(x.is_constant for x in node.operands[1:]):
        return Declined("the trees can change between runs")
    source = node.operands[0]

    def build(work: Work) -> None:
        trees, x, y = _packed(work, node), work.operand(source), work.operand(node.output).data
        rows, groups = x.shape[0], round_up(node.operands[3].type.size, GROUP) // GROUP
        sums_pitch = round_up(trees.target_count, SUM_LANES)
        sum_words = sums_pitch * source.type.dtype.itemsize // 4
        key_words = trees.columns * np.dtype(trees.key_dtype).itemsize // 4
        tile = least(rows, TILE_ROWS, max(TILE_BYTES // (4 * (sum_words + key_words)), 1))
        sums_at = round_up(tile * GROUP, LINE)
        keys_at = round_up(sums_at + tile * sum_words, LINE)
        cycles = CYCLES_PER_STEP * steps_per_row(node)
        per_task, tasks = work.split(rows, cycles + trees.columns)
        whole = Walks(
            trees=trees,
            x=x.data,
            x_pitch=x.strides[0],
            y=y,
            rows=rows,
            rows_per_task=per_task,
            tile=tile,
            groups=groups,
            groups_per_task=groups,
            parts=1,
            walks=1,
            scores=1,
            leaves=NOWHERE,
            sums_pitch=sums_pitch,
            sums_at=sums_at,
            keys_at=keys_at,
        )
        scratch = keys_at + tile * key_words
        groups_per_task, parts = work.split(groups, rows * most(cycles // groups, 1))
        shares_trees = (rows < FEW_ROWS) * (parts > tasks)
        with work.only_if(shares_trees == 0):
            work.add(Launch(walk_trees, whole, tasks, scratch))
        with work.only_if(shares_trees == 1):
            apart = whole._replace(leaves=work.temporary(groups, rows, GROUP).data)
            walking = apart._replace(rows_per_task=rows, groups_per_task=groups_per_task, parts=parts, scores=0)
            work.add(Launch(walk_trees, walking, parts, scratch))
            work.add(Launch(walk_trees, apart._replace(walks=0), tasks, scratch))

    return Accepted(build, pitched=[source])
