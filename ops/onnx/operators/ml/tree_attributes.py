"""The attributes of the three tree operators, read once when the model is loaded."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .....proto.base.errors import ModelError
from .....proto.base.limits import TENSOR_BYTES
from ....ir.types import FLOAT64, INT32, INT64
from .forests import LEAF, MEMBER, MODES, Nodes, Sets, Table, check_each, tabulated

Attributes = Mapping[str, Any]
AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_ID_LIMIT = 2**31


class Votes(NamedTuple):
    """Each weight, with its leaf's number and its target."""

    leaves: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


class Forest(NamedTuple):
    table: Table
    weights: np.ndarray
    targets: np.ndarray | None
    target_count: int


def read_regressor(given: Attributes) -> dict[str, Any]:
    table, votes, leaf_trees = _by_ids(given, "target")
    count = given.get("n_targets", votes.targets.max(initial=0) + 1)
    return _regression(table, votes, len(leaf_trees), int(count), given)


def read_classifier(given: Attributes) -> dict[str, Any]:
    table, votes, leaf_trees = _by_ids(given, "class")
    labels = max((given.get(f"classlabels_{kind}", ()) for kind in ("strings", "int64s")), key=len)
    forest = _forest(table, votes, len(leaf_trees), len(labels), "SUM")
    is_voted = np.bincount(votes.targets, minlength=len(labels)) > 0
    pairs, counts = np.unique(leaf_trees[votes.leaves] * len(labels) + votes.targets, return_counts=True)
    is_always = np.zeros_like(is_voted)
    is_always[pairs[counts >= np.bincount(leaf_trees)[pairs // len(labels)]] % len(labels)] = True
    counted = votes._replace(weights=np.ones(len(votes.weights)))
    is_known = np.array_equal(is_voted, is_always)
    return {
        "forest": forest,
        "labels": labels,
        "base_values": _numbers(given, "base_values"),
        "post_transform": given["post_transform"],
        "voted": is_voted,
        "voters": None if is_known else _forest(table, counted, len(leaf_trees), len(labels), "SUM"),
        "has_negative": bool((votes.weights < 0).any()),
    }


def read_ensemble(given: Attributes) -> dict[str, Any]:
    """Opset 5 lists branches and leaves apart. Here the leaves come after the branches."""
    modes, features, splits, *_ = _columns(
        given, "nodes_", "modes featureids splits truenodeids falsenodeids trueleafs falseleafs"
    )
    targets, weights = _columns(given, "leaf_", "targetids weights")
    check_each((modes >= 0) & (modes <= MEMBER), "node {0} has the unknown mode {1}", modes)
    children = []
    for side in "true", "false":
        ids, is_leaf = given[f"nodes_{side}nodeids"], given[f"nodes_{side}leafs"] != 0
        exists = (ids >= 0) & (ids < np.where(is_leaf, len(weights), len(modes)))
        check_each(exists, "node {0} has the child {1}, which does not exist", ids)
        children.append(ids + is_leaf * len(modes))
    columns = modes.astype(INT64), features, splits.astype(FLOAT64), _nan_is_true(given, len(modes)), *children
    nodes = Nodes(*(np.pad(column, (0, len(weights))) for column in columns))
    nodes.modes[len(modes) :] = LEAF
    roots = given["tree_roots"]
    check_each((roots >= 0) & (roots < len(modes)), "tree {0} has the root {1}, which does not exist", roots)
    table = tabulated(nodes, _sets(_numbers(given, "membership_values"), np.flatnonzero(modes == MEMBER)), roots)
    named = {"aggregate_function": AGGREGATES, "post_transform": TRANSFORMS}
    choices = {name: dict(enumerate(words)).get(given[name], given[name]) for name, words in named.items()}
    votes = Votes(np.arange(len(weights)), targets, weights.astype(FLOAT64))
    return _regression(table, votes, len(weights), int(given.get("n_targets", targets.max(initial=0) + 1)), choices)


def _sets(listed: np.ndarray, owners: np.ndarray) -> Sets:
    """A NaN ends each set."""
    is_end = np.isnan(listed)
    count = is_end.sum() + (len(listed) > 0 and not is_end[-1])
    if count != len(owners):
        raise ModelError(f"membership_values holds {count} sets, but {len(owners)} nodes need one")
    return Sets(owners[np.cumsum(is_end)[~is_end]], listed[~is_end])


def _regression(table: Table, votes: Votes, leaf_count: int, target_count: int, given: Attributes) -> dict[str, Any]:
    """Base values count only if there is one for each target, and only for a target that some leaf weighs."""
    forest, base = (
        _forest(table, votes, leaf_count, target_count, given["aggregate_function"]),
        _numbers(given, "base_values"),
    )
    is_complete = len(base) == target_count
    return {
        "forest": forest,
        "base_values": np.where(np.bincount(votes.targets, minlength=target_count), base, 0)
        if is_complete
        else base[:0],
        "aggregate_function": given["aggregate_function"],
        "post_transform": given["post_transform"],
    }


def _numbers(given: Attributes, name: str) -> np.ndarray:
    return np.asarray(given.get(f"{name}_as_tensor", given.get(name, ())), FLOAT64).ravel()


def _columns(given: Attributes, prefix: str, names: str) -> list[np.ndarray]:
    """Attributes that have an entry for each node, or for each weight."""
    full = [prefix + name for name in names.split()]
    columns = [np.ravel(given.get(f"{name}_as_tensor", given.get(name, np.empty(0, INT64)))) for name in full]
    for name, column in zip(full, columns, strict=True):
        if len(column) != len(columns[0]):
            raise ModelError(f"{name} has {len(column)} entries, but {full[0]} has {len(columns[0])}")
    return columns


def _nan_is_true(given: Attributes, count: int) -> np.ndarray:
    listed = given.get("nodes_missing_value_tracks_true", np.empty(0))[:count] == 1
    return np.pad(listed, (0, count - len(listed)))


def _by_ids(given: Attributes, kind: str) -> tuple[Table, Votes, np.ndarray]:
    """The older form, in which a tree's and a node's id name a node. The last result is the tree of each leaf."""
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    trees, ids, words, features, values, *children = _columns(given, "nodes_", names)
    if not len(ids):
        raise ModelError("it has no trees")
    modes = np.full(len(ids), -1, np.int8)
    for mode in LEAF, *range(MEMBER):
        unknown = np.flatnonzero(modes < 0)
        modes[unknown[words[unknown] == MODES[mode].encode()]] = mode
    check_each(modes >= 0, "node {0} has the unknown mode {1}", words)
    keys = _keys(trees, ids)
    check_each(keys >= 0, "node {0} has the id {1} in tree {2}, which is out of range", ids, trees)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    check_each(np.diff(keys) > 0, "tree {1} has two nodes with the id {2}", trees[order], ids[order])

    def positions(of_trees: np.ndarray, of_ids: np.ndarray, is_idle: np.ndarray | bool, use: str) -> np.ndarray:
        wanted = _keys(of_trees, of_ids)
        found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        check_each((keys[found] == wanted) | is_idle, f"tree {{1}} has no node {{2}}, which {use}", of_trees, of_ids)
        return order[found]

    is_leaf = modes == LEAF
    children = [positions(trees, child, is_leaf, "a branch leads to") for child in children]
    _, firsts, tree_numbers = np.unique(trees, return_index=True, return_inverse=True)
    nodes = Nodes(modes, features, values.astype(FLOAT64), _nan_is_true(given, len(ids)), *children)
    table = tabulated(nodes, Sets(), np.sort(firsts))

    vote_trees, vote_ids, targets, weights = _columns(given, f"{kind}_", "treeids nodeids ids weights")
    voters = positions(vote_trees, vote_ids, False, "a weight belongs to")
    counts = is_leaf[voters]  # old converters gave weights to branches too
    votes = Votes((np.cumsum(is_leaf) - 1)[voters[counts]], targets[counts], weights[counts].astype(FLOAT64))
    return table, votes, tree_numbers[is_leaf]


def _keys(trees: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """-1 for what is out of range."""
    return np.where((trees | ids).view(np.uint64) < _ID_LIMIT, trees * _ID_LIMIT + ids, -1)


def _forest(table: Table, votes: Votes, leaf_count: int, target_count: int, aggregate: str) -> Forest:
    """A minimum is the maximum of the negated weights, negated."""
    if not 0 < target_count < _ID_LIMIT:
        raise ModelError(f"it has {target_count} targets or classes")
    fact = f"weight {{0}} is for target {{1}}, but there are only {target_count}"
    check_each((votes.targets >= 0) & (votes.targets < target_count), fact, votes.targets)
    is_sum = aggregate in ("SUM", "AVERAGE")
    leaves, targets, weights = (column[votes.weights != 0] for column in votes) if is_sum else votes
    is_single = target_count == 1 or np.bincount(leaves).max(initial=0) <= 1
    shape = (leaf_count,) if is_single else (leaf_count, target_count)
    TENSOR_BYTES.check(FLOAT64.itemsize * leaf_count * (1 if is_single else target_count), "its leaves take")
    dense, places = np.full(shape, 0.0 if is_sum else -np.inf), leaves if is_single else leaves * target_count + targets
    (np.add if is_sum else np.maximum).at(dense.reshape(-1), places, -weights if aggregate == "MIN" else weights)
    if not is_single:
        return Forest(table, dense, None, target_count)
    own = np.zeros(leaf_count, INT32)
    own[leaves] = targets
    return Forest(table, dense, own, target_count)
