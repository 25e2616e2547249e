"""What the first row that can be scored tells: the dtypes to read, the size of a batch, and the results' columns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from ....ops.ir.graph import Graph, Value
from ....ops.ir.types import STRING, TensorType
from ....proto.base.errors import InputError
from ....proto.base.remedies import Convert
from ....proto.base.wording import listing
from ..classes import class_scores
from ..graphs import as_written
from .cursor import Cursor
from .results import ResultColumns
from .rows import Chunk, Reading, Rows, Skipped, cut
from .scorer import Scorer

_ROWS_TRIED = 100
_TENSOR_BYTES, _MOST_ROWS = 2**24, 4096


class FirstRow(NamedTuple):
    reading: Reading
    """With the dtypes that the model has asked for, where it declares none."""
    row: Rows
    outputs: Mapping[str, np.ndarray]
    graph: Graph
    types: Mapping[Value, TensorType]

    def suited_batch_size(self) -> int:
        """As many rows as keep the largest tensor near the caches' size. No timing decides, so a resumed job agrees."""
        varying = set(self.graph.inputs)
        for node in self.graph.nodes:
            if not varying.isdisjoint(node.operands):
                varying.update(node.outputs)
        known = [self.types[value] for value in varying]
        largest = max(math.prod(size or 1 for size in x.shape) * x.dtype.itemsize for x in known)
        return min(2 ** max((_TENSOR_BYTES // largest).bit_length() - 1, 0), _MOST_ROWS)


def find_first_row(scorer: Scorer, sources: Sequence[Chunk], reading: Reading) -> FirstRow:
    """If no row will do, the fault is the job's and not the rows'."""
    unreadable, refused, tried = None, None, 0
    for item in _rows(sources, reading):
        if isinstance(item, Skipped):
            unreadable = unreadable or item
            continue
        try:
            outputs = scorer.call(item.arrays)
            return FirstRow(reading, item, outputs, *as_written(scorer.config, scorer.padded(item.arrays)))
        except InputError as error:
            if not refused and (better := _with_asked_dtype(reading, error)):
                return find_first_row(scorer, sources, better)
            refused = refused or item.skipped(error)
        if (tried := tried + 1) >= _ROWS_TRIED:
            break
    if fault := refused or unreadable:
        verdict = [] if fault.row is None else ["no row that was tried can be scored"]
        raise fault.error.amended(within=[*verdict, fault.file])
    raise InputError("the data set has no rows.")


def _rows(sources: Sequence[Chunk], reading: Reading) -> Iterator[Rows | Skipped]:
    with closing(Cursor()) as cursor:
        for chunk in cut(sources, 16):
            for item in chunk.read(reading, cursor):
                yield from [item] if isinstance(item, Skipped) else item.batches(1)


def _with_asked_dtype(reading: Reading, error: InputError) -> Reading | None:
    """Caffe2 nets declare no dtypes, but a refusal names the one that is needed."""
    for remedy in error.remedies:
        for name in error.blobs:
            if isinstance(remedy, Convert) and name in reading.inputs and reading.inputs[name].dtype is None:
                dtype = STRING if remedy.dtype == "string" else np.dtype(remedy.dtype)
                return reading._replace(inputs={**reading.inputs, name: reading.inputs[name]._replace(dtype=dtype)})
    return None


def find_columns(scorer: Scorer, first: FirstRow, labels: Sequence[str] | None, top: int | None) -> ResultColumns:
    interface, size = scorer.config.net.interface, scorer.fixed_size or 1
    # By the graph and not by one result, since a list of boxes may happen to hold one.
    named = zip(interface.outputs, first.graph.outputs, strict=False)
    by_row = frozenset(name for name, y in named if first.types.get(y, y.type).shape[:1] == (size,))
    if size > 1 and scorer.doubt(first.row) is None:
        by_row = frozenset(first.outputs)
    if size > 1 and (whole := [name for name in first.outputs if name not in by_row]):
        raise scorer.mixing_error(f"the output '{whole[0]}' has no axis for the row")
    texts = frozenset(name for name, declared in interface.declared.items() if declared.dtype == STRING)
    names = {name: pa.array(adapter.labels) for name, adapter in interface.output_adapters.items() if adapter.labels}
    ranked = _class_scores(first.outputs, labels, names) if labels or top else {}
    names |= dict.fromkeys(ranked, pa.array(labels)) if labels else {}
    top = min([top or 1, *(scores.size for scores in ranked.values())])
    columns = ResultColumns(by_row, texts, names, list(ranked), top)
    return columns._replace(schema=columns.table(first.row, first.outputs).schema)


def _class_scores(
    outputs: Mapping[str, np.ndarray], labels: Sequence[str] | None, named: Mapping[str, object]
) -> dict[str, np.ndarray]:
    """The outputs with one score for each class. A label beside them, as scikit-learn gives it, does not count."""
    floats = {name: y for name, y in outputs.items() if y.dtype.kind == "f" and (name in named or not named)}
    found = class_scores(outputs, labels) if labels else class_scores(floats, None)
    if ranked := {name: scores for name, scores in found.items() if len(scores) == 1}:
        return ranked
    shapes = listing(f"{name} {list(y.shape)}" for name, y in outputs.items())
    raise InputError(f"no output has one score for each class, so there are no top classes: {shapes}")
