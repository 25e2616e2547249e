"""What a decoder does to new positions before it attends: Rotary and ExtendCache."""

from ...backend import everything
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.tracing import most
from ..kernels.cache_extension import STRETCH, Extension, extend_cache
from ..kernels.rotary import HeadRows, Rotation, rotate
from ..launch import Launch
from ..operands import WordView
from ..work import Work
from .attention import by_head
from .registry import Accepted, answers


def _rows(x: WordView) -> HeadRows:
    return HeadRows(x.data, *x.strides[:3])


@answers("Rotary")
def rotary(node: Node) -> Accepted:
    source, *tables = node.operands

    def build(work: Work) -> None:
        x, y = (by_head(work.operand(value), node.attrs["heads"]) for value in (source, node.output))
        (batch, heads, positions, features), width = x.shape, tables[0].type.sizes[2]
        cosines, sines = (by_head(work.operand(table).broadcast((batch, positions, width)), 1) for table in tables)
        per_task, tasks = work.split(batch * positions, 20 + heads * (6 + features // 4))
        sizes = heads, positions, features, width, node.attrs["interleaved"], batch * positions, per_task
        work.add(Launch(rotate, Rotation(_rows(x), _rows(cosines), _rows(sines), _rows(y), *sizes), tasks))

    return Accepted(build, in_place=[] if source in tables else [source], pitched=everything(node))


@answers("ExtendCache")
def extension(node: Node) -> Accepted:
    def build(work: Work) -> None:
        past, new, starts, y = map(work.operand, (*node.operands[:3], node.output))
        batch, heads, positions, features = y.shape
        new, stretches = by_head(new, heads), most(ceil_div(positions, STRETCH), 1)
        items = batch * heads * stretches
        per_task, tasks = work.split(items, 40 + STRETCH * features // 2)
        sizes = heads, features, past.shape[2], new.shape[2], positions, stretches, items, per_task
        work.add(Launch(extend_cache, Extension(past.data, _rows(new), starts.data, y.data, *sizes), tasks))

    return Accepted(build, pitched=[x for x in node.operands[1:2] if x is not node.operands[0]])
