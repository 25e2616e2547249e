"""Attention, on keys and values that are packed for the call, lie in a cache, or are read where they are."""

from collections.abc import Sequence
from typing import NamedTuple

from ...backend import everything
from ...defs.key_cache import BLOCK_POSITIONS, Shelf
from ...ir.graph import Node, Value
from ...ir.rounding import ceil_div, round_up
from ...ir.tracing import least, pick
from ..kernels.attention import STATISTICS, Attention, KeyRows, QueryRows, attend, attention_scratch, merge_parts
from ..kernels.key_cache import Appending, append_to_cache
from ..kernels.tile import Tile
from ..launch import NOWHERE, Launch
from ..operands import ONE, WordView, grid, line
from ..work import Work
from .panels import FloatMatrices, packing
from .registry import Accepted, answers

TILE = Tile.of(2)
"""Heads are narrow, and the number of keys changes from call to call."""
BLOCK_TILES = 2
FEW_QUERIES = 3


def by_head(x: WordView, heads: int) -> WordView:
    """As [batch, head, position, feature]."""
    if len(x.shape) == 4:
        return x
    (batch, positions, width), (outer, pitch, _) = x.shape, x.strides
    return WordView(x.data, (batch, heads, positions, width // heads), (outer, width // heads, pitch, 1))


def _keys_and_values(work: Work, node: Node) -> list[WordView]:
    return [by_head(work.operand(value), node.attrs["kv_heads"]) for value in node.operands[1:3]]


def _in_place(x: WordView) -> KeyRows:
    return KeyRows(x.data, grid(x.shape[:2], x.strides[:2]), x.strides[2])


def _packed(work: Work, x: WordView, follows: bool) -> KeyRows:
    """The matrices in the last two axes, as one block of panels."""
    batch, heads, depth, columns = x.shape
    panels = work.temporary(batch * heads, depth * round_up(columns, TILE.width))
    matrices = FloatMatrices(x.data, grid(x.shape[:2], x.strides[:2]), line(depth, x.strides[2]), x.strides[3])
    work.add(packing(work, matrices, columns, TILE, panels.data)._replace(follows=follows))
    return KeyRows(panels.data, line(batch * heads, panels.pitch), 0)


class _Keys(NamedTuple):
    keys: KeyRows
    values: KeyRows
    count: int  # type: ignore[assignment]
    block_keys: int
    in_place: bool = False


def _launch(work: Work, node: Node, source: _Keys, are_few: bool) -> None:
    heads, kv_heads = node.attrs["heads"], node.attrs["kv_heads"]
    q, y = (by_head(work.operand(value), heads) for value in (node.operands[0], node.output))
    (batch, _, queries, depth), features, members = q.shape, y.shape[3], heads // kv_heads

    def query_rows(x: WordView | None) -> QueryRows:
        if x is None:
            return QueryRows(NOWHERE, ONE, 0, 0, is_given=False)
        key_heads = grid((batch, kv_heads), (x.strides[0], members * x.strides[1]))
        return QueryRows(x.data, key_heads, x.strides[2], x.strides[1], is_given=True)

    mask, keep = (x and work.operand(x).broadcast((*q.shape[:3], source.count)) for x in map(node.input, (3, 4)))
    reach = (x := node.input(5)) and work.operand(x).broadcast((heads, batch, queries, 2)).transpose(1, 0, 2, 3)
    rows, part_keys = queries * members, pick(are_few, least(BLOCK_POSITIONS, source.count), source.count)
    block_rows, parts = least(BLOCK_TILES * TILE.rows, rows), ceil_div(source.count, part_keys)
    items = batch * kv_heads * ceil_div(rows, block_rows) * parts
    per_task, tasks = work.split(items, (block_rows + 6) * (80 + part_keys * (24 + depth + features) // 24))
    params = Attention(
        q=query_rows(q),
        keys=source.keys,
        values=source.values,
        block_keys=source.block_keys,
        mask=query_rows(mask),
        keep=query_rows(keep),
        mask_step=mask.strides[3] if mask else 0,
        keep_step=keep.strides[3] if keep else 0,
        reach=query_rows(reach),
        zeroes_nans=node.attrs["zeroes_nans"],
        y=query_rows(y),
        partial=work.temporary((parts > 1) * batch * kv_heads * rows * parts, features + STATISTICS).data,
        members=members,
        rows=rows,
        key_count=source.count,
        depth=depth,
        features=features,
        scale=node.attrs["scale"],
        block_rows=block_rows,
        part_keys=part_keys,
        parts=parts,
        items=items,
        items_per_task=per_task,
        in_place=source.in_place,
        tile=TILE,
    )
    work.add(Launch(attend, params, tasks, scratch=attention_scratch(block_rows, part_keys)))
    if are_few is not False:
        items = batch * kv_heads * rows
        per_task, tasks = work.split(items, parts * (20 + features // 4))
        merging = params._replace(items=items, items_per_task=per_task, in_place=False)
        work.add(Launch(merge_parts, merging, tasks * (parts > 1), scratch=2))


def _queries(node: Node) -> int:
    return node.operands[0].type.sizes[-2]


def _pitched(node: Node) -> Sequence[Value]:
    return [x for x in everything(node) if x not in node.inputs[5:]]


@answers("Attention")
def attention(node: Node) -> Accepted:
    def build(work: Work) -> None:
        k, v = _keys_and_values(work, node)
        count = v.shape[2]
        with work.only_if(_queries(node) > FEW_QUERIES):
            panels = _packed(work, k.transpose(0, 1, 3, 2), True), _packed(work, v, False)
            _launch(work, node, _Keys(*panels, count, count), are_few=False)
        with work.only_if(_queries(node) <= FEW_QUERIES):
            _launch(work, node, _Keys(_in_place(k), _in_place(v), count, count, in_place=True), are_few=True)

    return Accepted(build, pitched=_pitched(node))


@answers("CachedAttention")
def cached_attention(node: Node) -> Accepted:
    store, length = node.operands[-2:]
    (start,) = length.type.elements or ()

    def build(work: Work) -> None:
        (k, v), blocks = _keys_and_values(work, node), work.operand(store)
        _, heads, count, depth = k.shape

        def panels(shelf: Shelf) -> KeyRows:
            return KeyRows(blocks.data + shelf.offset, line(heads, shelf.head_size), blocks.pitch)

        keys, values = map(panels, node.attrs["shelves"])
        per_task, tasks = work.split(heads * count, 30 + 2 * depth)
        sizes = BLOCK_POSITIONS, TILE.width, depth, v.shape[3], start, count, heads * count, per_task
        work.add(Launch(append_to_cache, Appending(_in_place(k), _in_place(v), keys, values, *sizes), tasks))
        _launch(work, node, _Keys(keys, values, start + count, BLOCK_POSITIONS), are_few=count <= FEW_QUERIES)

    return Accepted(build, pitched=_pitched(node))
