"""Trees as the standard writes them, checked and made into the table of `defs/trees.py`.

That table has one kind of test. The others are mirrored or moved by one step, and a set becomes a search among its
members. Nodes may share a child.
"""

from typing import NamedTuple

import numpy as np

from .....proto.base.errors import ModelError
from ....ir.types import INT32

MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF")
LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF = range(len(MODES))
MAX_FEATURES = 2**30


class Nodes(NamedTuple):
    modes: np.ndarray
    features: np.ndarray
    values: np.ndarray
    """In float64."""
    nan_is_true: np.ndarray
    if_true: np.ndarray
    if_false: np.ndarray
    """The children's positions. Those of a leaf mean nothing."""

    def at(self, positions: np.ndarray) -> "Nodes":
        return Nodes(*(column[positions] for column in self))


class Sets(NamedTuple):
    """Each member, with the node that it belongs to."""

    owners: np.ndarray = np.empty(0, np.int64)
    members: np.ndarray = np.empty(0)


class Table(NamedTuple):
    """The operands of TreeEnsemble. A leaf's number counts the leaves before it among the given nodes."""

    thresholds: np.ndarray
    roots: np.ndarray
    features: np.ndarray
    links: np.ndarray
    nan_is_above: np.ndarray


def check_each(is_right: np.ndarray, fact: str, *columns: np.ndarray) -> None:
    """`fact` is formatted with the position of the first entry that is wrong, and what `columns` hold there."""
    if not is_right.all():
        at = int(is_right.argmin())
        raise ModelError(fact.format(at, *(column[at] for column in columns)))


def tabulated(nodes: Nodes, sets: Sets, roots: np.ndarray) -> Table:
    """Takes over the arrays of `nodes`."""
    is_feature = (nodes.features >= 0) & (nodes.features < MAX_FEATURES)
    check_each(is_feature | (nodes.modes == LEAF), "node {0} reads feature {1}, which no input has", nodes.features)
    ranks = _ranks(nodes, roots)
    _mirror(nodes)
    if (nodes.modes == EQ).any() or (nodes.modes == MEMBER).any():
        nodes = _with_searches(nodes, _sets_of_chains(nodes, sets, roots))
        ranks = _ranks(nodes, roots)
    is_leaf = nodes.modes == LEAF
    # Each tree's root comes first, and then the two children of each of its branches, level by level.
    parents = np.flatnonzero((ranks >= 0) & ~is_leaf)
    listed = np.concatenate([roots, np.stack([nodes.if_true[parents], nodes.if_false[parents]], 1).ravel()])
    order = np.argsort(np.concatenate([np.arange(len(roots)) << 32, np.repeat(ranks[parents], 2)]), kind="stable")
    places = np.empty(len(order), INT32)
    places[order] = np.arange(len(order))
    links = (np.cumsum(is_leaf) - 1).astype(INT32)
    links[parents] = places[len(roots) :: 2]
    listed = listed[order]
    features = np.where(is_leaf, -1, nodes.features).astype(INT32)
    thresholds = np.where(is_leaf, 0, nodes.values)
    return Table(
        thresholds[listed], places[: len(roots)].copy(), features[listed], links[listed], ~nodes.nan_is_true[listed]
    )


def _children(nodes: Nodes, parents: np.ndarray) -> np.ndarray:
    return np.concatenate([nodes.if_true[parents], nodes.if_false[parents]])


def _ranks(nodes: Nodes, roots: np.ndarray) -> np.ndarray:
    """Numbers that rise from each node to its children: its last tree, then its level. Negative where no root leads."""
    is_branch = nodes.modes != LEAF
    waiting = np.bincount(_children(nodes, is_branch), minlength=len(is_branch))
    ranks = np.full(len(is_branch), -(2**32))
    np.maximum.at(ranks, roots, (np.arange(len(roots)) << 32) + 1)
    ready = np.flatnonzero((waiting == 0) & is_branch)
    while len(ready):
        children = _children(nodes, ready)
        np.maximum.at(ranks, children, np.tile(ranks[ready] + 1, 2))
        np.subtract.at(waiting, children, 1)
        ready = np.sort(children[(waiting[children] == 0) & is_branch[children]])
        ready = ready[np.diff(ready, prepend=-1) > 0]
    check_each((waiting == 0) | ~is_branch, "its trees have a cycle, which leads to node {0}")
    return ranks


def _mirror(nodes: Nodes) -> None:
    """Leave only LEQ, EQ and MEMBER, and no LEQ of NaN."""
    modes, values = nodes.modes, nodes.values
    nodes.nan_is_true[modes == NEQ] = True
    _swap(nodes, (modes == NEQ) | (((modes == GTE) | (modes == GT)) & ~np.isnan(values)))
    is_strict = (modes == LT) | (modes == GTE)
    is_never = (modes <= GT) & (np.isnan(values) | (is_strict & (values == -np.inf)))
    _swap(nodes, is_never)
    values[is_strict] = _just_below(values[is_strict])
    values[is_never] = np.inf
    modes[modes <= GT], modes[modes == NEQ] = LEQ, EQ


def _swap(nodes: Nodes, which: np.ndarray) -> None:
    nodes.if_true[which], nodes.if_false[which] = nodes.if_false[which], nodes.if_true[which]
    nodes.nan_is_true[which] ^= True


def _just_below(x: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.nextafter(x, -np.inf)


def _sets_of_chains(nodes: Nodes, sets: Sets, roots: np.ndarray) -> Sets:
    """`sets`, and one for each run of EQ nodes that converters write for a set. Its first node takes it over."""
    is_test = nodes.modes == EQ
    tests = np.flatnonzero(is_test)
    nexts = nodes.if_false[tests]
    parent_counts = np.bincount(np.concatenate([roots, _children(nodes, nodes.modes != LEAF)]), minlength=len(is_test))
    goes_on = is_test[nexts] & (parent_counts[nexts] == 1)
    goes_on &= (nodes.features[nexts] == nodes.features[tests]) & (nodes.if_true[nexts] == nodes.if_true[tests])
    firsts = np.arange(len(is_test))
    firsts[nexts[goes_on]] = tests[goes_on]
    while (firsts[firsts[tests]] != firsts[tests]).any():
        firsts[tests] = firsts[firsts[tests]]
    nodes.if_false[firsts[tests[~goes_on]]] = nexts[~goes_on]
    nodes.nan_is_true[firsts[tests[nodes.nan_is_true[tests]]]] = True
    return Sets(np.concatenate([sets.owners, firsts[tests]]), np.concatenate([sets.members, nodes.values[tests]]))


def _with_searches(nodes: Nodes, sets: Sets) -> Nodes:
    """A set's bounds lie just below and at each member, so a member is above an odd number of them.

    Each bound becomes a node of a balanced tree, in which NaN is above all.
    """
    order = np.lexsort((sets.members, sets.owners))
    owners, members = (column[order[~np.isnan(sets.members[order])]] for column in sets)
    is_new = (owners != np.roll(owners, 1)) | (members != np.roll(members, 1)) | (np.arange(len(owners)) == 0)
    owners, members = np.repeat(owners[is_new], 2), members[is_new]
    added = nodes.at(owners)._replace(values=np.stack([_just_below(members), members], 1).ravel())
    added.modes[:], added.nan_is_true[:] = LEQ, False

    def entry(sets: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Where the search goes on when the bounds from `low` to before `high` are still in question."""
        outcome = np.where(low % 2, nodes.if_true[sets], nodes.if_false[sets])
        return np.where(low == high, outcome, len(nodes.modes) + (low + high) // 2)

    tests = np.flatnonzero((nodes.modes == EQ) | (nodes.modes == MEMBER))
    low, high = (np.searchsorted(owners, tests, side) for side in ("left", "right"))
    starts = entry(tests, low, high)
    while len(middle := ((low + high) // 2)[low < high]):
        low, high = low[low < high], high[low < high]
        added.if_true[middle] = entry(owners[middle], low, middle)
        added.if_false[middle] = entry(owners[middle], middle + 1, high)
        low, high = np.concatenate([low, middle + 1]), np.concatenate([middle, high])
    is_lowest = np.flatnonzero(members == -np.inf) * 2  # nothing is below it
    added.if_true[is_lowest] = added.if_false[is_lowest]

    # The set's own node sorts NaN out, or else becomes the first of the search.
    if_nan = np.where(nodes.nan_is_true[tests], nodes.if_true[tests], nodes.if_false[tests])
    is_spared = ~nodes.nan_is_true[tests] & (starts >= len(nodes.modes))
    nodes.modes[tests], nodes.values[tests], nodes.nan_is_true[tests] = LEQ, np.inf, False
    nodes.if_true[tests], nodes.if_false[tests] = starts, if_nan
    joined = Nodes(*map(np.concatenate, zip(nodes, added, strict=True)))
    for column in joined:
        column[tests[is_spared]] = column[starts[is_spared]]
    return joined
