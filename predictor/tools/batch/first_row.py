"""Find the columns of the results from the first row that can be scored."""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from ....proto.base.errors import InputError
from ..graphs import as_written
from .rows import Chunk, Rows, Skipped
from .scorer import ResultColumns, Scorer, with_outputs

_ROWS_TRIED = 100


def find_layout(scorer: Scorer, chunks: Iterable[Chunk]) -> ResultColumns:
    (row, outputs), size = _first_scored(scorer, chunks), scorer.fixed_size or 1
    is_proved = size > 1 and scorer.doubt(row) is None
    by_row = frozenset(outputs) if is_proved else _outputs_by_row(scorer, row)
    if size > 1 and (whole := [name for name in outputs if name not in by_row]):
        raise scorer.mixing_error(f"the output '{whole[0]}' has no axis for the row")
    return ResultColumns(by_row, with_outputs(row, outputs, by_row).schema)


def _outputs_by_row(scorer: Scorer, row: Rows) -> frozenset[str]:
    """By the graph and not by one result, since a list of boxes may happen to hold one."""
    graph, types = as_written(scorer.config, scorer.padded(row.arrays))
    named = zip(scorer.config.net.interface.outputs, graph.outputs, strict=False)
    return frozenset(name for name, y in named if types.get(y, y.type).shape[:1] == (scorer.fixed_size or 1,))


def _first_scored(scorer: Scorer, chunks: Iterable[Chunk]) -> tuple[Rows, Mapping[str, np.ndarray]]:
    """If no row will do, the fault is the job's and not the rows'."""
    unreadable, refused, tried = None, None, 0
    for item in itertools.chain.from_iterable(chunk.read(scorer.reading) for chunk in chunks):
        if isinstance(item, Skipped):
            unreadable = unreadable or item
            continue
        for row in item.singles():
            try:
                return row, scorer.call(row.arrays)
            except InputError as error:
                refused = refused or row.skipped(error)
        if (tried := tried + len(item)) >= _ROWS_TRIED:
            break
    if fault := refused or unreadable:
        raise fault.error.amended(within=["no row that was tried can be scored", fault.file])
    raise InputError("the data set has no rows.")
