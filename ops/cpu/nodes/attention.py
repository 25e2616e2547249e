"""Attention: keys and values are packed for each head, and one launch does the rest."""

from collections.abc import Callable

from ...ir.graph import Node
from ...ir.rounding import ceil_div, round_up
from ...ir.tracing import least
from ..jit.machine import LINE
from ..kernels.attention import Attention, Heads, Mask, attend, attend_in_place
from ..kernels.tile import Tile
from ..launch import Launch
from ..operands import WordView, grid, line
from ..work import Work
from .layers import zeros
from .panels import FloatMatrices, packing
from .registry import Accepted, answers, everything

TILE = Tile.of(2)
"""Heads are narrow, and the number of keys changes from call to call."""
BLOCK_TILES = 2
FEW_QUERIES = 3


def _by_head(x: WordView, heads: int) -> WordView:
    """As [batch, head, position, feature]."""
    if len(x.shape) == 4:
        return x
    (batch, positions, width), (outer, pitch, _) = x.shape, x.strides
    return WordView(x.data, (batch, heads, positions, width // heads), (outer, width // heads, pitch, 1))


def _packed(work: Work, x: WordView, follows: bool) -> WordView:
    """The matrices in the last two axes, as panels."""
    batch, heads, depth, columns = x.shape
    panels = work.temporary(batch, heads, depth * round_up(columns, TILE.width))
    matrices = FloatMatrices(x.data, grid(x.shape[:2], x.strides[:2]), line(depth, x.strides[2]), x.strides[3])
    work.add(packing(work, matrices, columns, TILE.width, panels.data)._replace(follows=follows))
    return panels


@answers("Attention")
def attention(node: Node) -> Accepted:
    heads, kv_heads = node.attrs["heads"], node.attrs["kv_heads"]

    def build(work: Work) -> None:
        q, y = (_by_head(work.operand(value), heads) for value in (node.operands[0], node.output))
        k, v = (_by_head(work.operand(value), kv_heads) for value in node.operands[1:3])
        (batch, _, queries, depth), (key_count, features) = q.shape, v.shape[2:]
        mask, keep = (
            (work.operand(given) if given else WordView(zeros(1), (), ())).broadcast((*q.shape[:3], key_count))
            for given in (node.input(3), node.input(4))
        )
        score_stride = round_up(key_count, TILE.width) + LINE

        def launch(kernel: Callable[..., int], keys: WordView, values: WordView, block_rows: int, cycles: int) -> None:
            own = [grid(q.shape[:2], x.strides[:2]) for x in (q, mask, keep, y)]
            shared = [grid((batch, kv_heads, heads // kv_heads), (*x.strides[:2], 0)) for x in (keys, values)]
            blocks = batch * heads * ceil_div(queries, block_rows)
            per_task, tasks = work.split(blocks, block_rows * (80 + cycles))
            params = Attention(
                q=q.data,
                q_stride=q.strides[2],
                keys=keys.data,
                values=values.data,
                key_stride=k.strides[2],
                value_stride=v.strides[2],
                mask=Mask(mask.data, *mask.strides[2:]),
                keep=Mask(keep.data, *keep.strides[2:]),
                has_mask=node.input(3) is not None,
                has_keep=node.input(4) is not None,
                zeroes_nans=node.attrs["zeroes_nans"],
                y=y.data,
                y_stride=y.strides[2],
                heads=Heads(own[0], shared[0], shared[1], *own[1:]),
                query_count=queries,
                key_count=key_count,
                depth=depth,
                features=features,
                scale=node.attrs["scale"],
                block_rows=block_rows,
                blocks=blocks,
                blocks_per_task=per_task,
                score_stride=score_stride,
                tile=TILE,
            )
            work.add(Launch(kernel, params, tasks, scratch=block_rows * score_stride))

        with work.only_if(queries > FEW_QUERIES):
            keys, values = _packed(work, k.transpose(0, 1, 3, 2), True), _packed(work, v, False)
            launch(
                attend, keys, values, least(BLOCK_TILES * TILE.rows, queries), key_count * (24 + depth + features) // 24
            )
        with work.only_if(queries <= FEW_QUERIES):
            launch(attend_in_place, k, v, 1, key_count * (depth + features) // 8)

    return Accepted(build, pitched=everything(node))
