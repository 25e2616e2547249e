"""Embedding sums."""

import math

from ...defs.tables import fused_dtype
from ...ir.graph import Node
from ...ir.types import FLOAT16, FLOAT32, UINT8
from ..kernels.segments import EmbeddingTable, Segments, reduce_segments
from ..launch import NOWHERE, Address, Launch
from ..work import Work
from .indexing import indices_of
from .registry import Accepted, answers


def _table(work: Work, node: Node) -> EmbeddingTable:
    table, scales = node.operands[0], node.input(4)
    data, rows, width = work.operand(table).data, table.type.sizes[0], math.prod(node.output.type.sizes[1:])
    row_bytes = table.type.nbytes // rows
    if table.type.dtype.kind == "f":
        return EmbeddingTable(data, rows, row_bytes, width, NOWHERE, 0, 8 * table.type.dtype.itemsize)
    bits = node.attrs["bits"]
    pair_bytes = 2 * fused_dtype(bits).itemsize
    if scales:
        return EmbeddingTable(data, rows, row_bytes, width, work.operand(scales).data, pair_bytes, bits)
    return EmbeddingTable(
        data, rows, row_bytes, width, Address(data.base, data.offset + row_bytes - pair_bytes), row_bytes, bits
    )


@answers("SegmentReduce", dtypes=(FLOAT32, FLOAT16, UINT8))
def segment_reduce(node: Node) -> Accepted:
    lengths, indices, weights = node.operands[1], node.input(2), node.input(3)
    entries, segments = (indices or node.operands[0]).type.sizes[0], lengths.type.size

    def build(work: Work) -> None:
        table, y = _table(work, node), work.operand(node.output)
        per_task, tasks = work.split(segments, (1 + entries // segments) * (10 + table.width // 2))
        params = Segments(
            table=table,
            indices=indices_of(work, indices),
            lowest=-1 if node.attrs["pruned"] else 0,
            entries=entries,
            lengths=indices_of(work, lengths),
            weights=work.operand(weights).data if weights else NOWHERE,
            y=y.data,
            y_pitch=y.strides[0],
            segments=segments,
            segments_per_task=per_task,
            is_indexed=indices is not None,
            is_weighted=weights is not None,
            reduction=node.attrs["reduction"],
        )
        work.add(Launch(reduce_segments, params, tasks))

    return Accepted(build, pitched=node.outputs if node.output.type.rank == 2 else ())
