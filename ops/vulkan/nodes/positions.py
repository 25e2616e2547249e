"""What a decoder does with positions: Rotary, ExtendCache, and the keys that attention's queries reach."""

import functools

from ...defs.key_cache import check_start
from ...ir.graph import Node
from ...ir.tracing import least
from ..tensors import Tensor, quads
from ..work import REPORT, OfSizes, Work
from .registry import Accepted, Target, answers


def heads_first(x: Tensor, heads: int) -> Tensor:
    """[batch, head, position, feature]"""
    return x if len(x.shape) == 4 else x.reshape(*x.shape[:2], heads, x.shape[2] // heads).transpose(0, 2, 1, 3)


def reached_keys(work: Work, reach: Tensor, groups: int, keys: int) -> Tensor:
    """[batch, group, key]: whether any query of a group reaches the key. `reach` is [batch, query, 2]."""
    batch, members = reach.shape[0], reach.shape[1] // groups
    y = work.temporary((batch, groups, keys))
    work.dispatch(
        "reach",
        [None, reach.words(), None, y],
        batch * groups * quads(keys),
        turns=members,
        batch=batch,
        groups=groups,
        members=members,
        keys=keys,
        batch_stride=reach.strides[0],
        query_stride=reach.strides[1],
    )
    return y


@answers("Rotary", attrs="heads interleaved")
def rotary(node: Node, target: Target) -> Accepted:
    source, *tables = node.operands

    def build(work: Work) -> None:
        x, y = (heads_first(work.operand(value), node.attrs["heads"]) for value in (source, node.output))
        (batch, heads, positions, features), width = x.shape, tables[0].type.sizes[2]
        cosines, sines = (work.operand(table).broadcast((batch, positions, width)) for table in tables)
        work.dispatch(
            "rotary",
            [x, cosines, sines, y],
            x.size,
            IS_INTERLEAVED=node.attrs["interleaved"],
            batch=batch,
            heads=heads,
            positions=positions,
            features=features,
            width=width,
            x_strides=x.strides[:3],
            y_strides=y.strides[:3],
            table_strides=cosines.strides[:2],
        )

    return Accepted(build, pitched=[x for x in (source, node.output) if x not in tables])


@answers("ExtendCache", attrs="counter")
def extend_cache(node: Node, target: Target) -> Accepted:
    def explain(counter: str, stored: int, count: int, positions: int, code: int, start: int) -> None:
        check_start(start, count, stored, positions, counter)

    def build(work: Work) -> None:
        new, starts, y = map(work.operand, (*node.operands[1:3], node.output))
        batch, heads, positions, features = y.shape
        new = heads_first(new, heads)
        stored, count = node.operands[0].type.sizes[2], new.shape[2]
        past = work.operand(node.operands[0]) if stored else new  # an empty one cannot be bound, and is not read
        for is_new, x, rows in (False, past, positions), (True, new, count):
            work.dispatch(
                "extend_cache",
                [x, starts.words(), REPORT, y],
                batch * heads * rows * quads(features),
                explain=OfSizes(functools.partial(explain, node.attrs["counter"]), [stored, count, positions]),
                IS_NEW=is_new,
                batch=batch,
                heads=heads,
                positions=positions,
                features=features,
                rows=rows,
                last_start=least(stored, positions - count),
                x_strides=x.strides[:3],
            )

    return Accepted(build, pitched=node.operands[:2])
