"""A model's outputs as the columns of the results."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from ....proto.base.errors import InputError
from ..classes import best_classes
from .columns import to_column
from .rows import Rows, free_name


class ResultColumns(NamedTuple):
    """They are found out once, so that all files have one schema."""

    row_outputs: frozenset[str]
    """The outputs whose first axis is the row. Of another, such as a list of boxes, each row gets the whole."""
    text_outputs: frozenset[str]
    labels: Mapping[str, pa.Array]
    """The names of the classes, for outputs that have them."""
    ranked: Sequence[str]
    """The outputs of which only the `top` classes are kept."""
    top: int
    schema: pa.Schema | None = None

    def table(self, rows: Rows, outputs: Mapping[str, np.ndarray]) -> pa.Table:
        """The rows' keys, and the columns of each output."""
        columns = dict(zip(rows.keys.column_names, rows.keys.columns, strict=True))
        for name, y in outputs.items():
            if name in self.row_outputs and y.shape[:1] != (len(rows),):
                raise InputError(f"output '{name}' has the shape {list(y.shape)}, and not one result for each row")
            if name not in self.row_outputs:
                y = y[None] if len(rows) == 1 else y[:, None]  # several rows are proved to lie along the first axis
            for heading, column in self._columns(name, y):
                columns[free_name(heading, columns)] = column
        table = pa.table(columns)
        if self.schema is not None:
            _check_types(table, self.schema)
        return table

    def _columns(self, name: str, y: np.ndarray) -> Iterator[tuple[str, pa.Array]]:
        if name in self.ranked:
            prefix = f"{name}_" if len(self.ranked) > 1 else ""
            best = _best_classes(self._scores(name, y), self.labels.get(name), self.top)
            yield from ((prefix + heading, column) for heading, column in best)
        elif name in self.labels:
            fields = list(map(str, self.labels[name].to_pylist()))
            yield name, pa.StructArray.from_arrays(list(map(pa.array, self._scores(name, y).T)), fields)
        else:
            yield name, to_column(y, name in self.text_outputs)

    def _scores(self, name: str, y: np.ndarray) -> np.ndarray:
        count = y[0].size
        if count != len(self.labels[name]) if name in self.labels else count < self.top:
            raise InputError(f"output '{name}' has {count} classes, unlike that of the first row")
        return y.reshape(len(y), count)


def _best_classes(scores: np.ndarray, labels: pa.Array | None, top: int) -> Iterator[tuple[str, pa.Array]]:
    for rank, classes in enumerate(best_classes(scores, top).T, 1):
        suffix, best = f"_{rank}" if rank > 1 else "", scores[np.arange(len(scores)), classes]
        chosen = pa.array(classes, mask=np.isnan(best))  # NaN is no reason to name a class
        yield (f"class{suffix}", chosen) if labels is None else (f"label{suffix}", labels.take(chosen))
        yield f"score{suffix}", pa.array(best)


def _check_types(table: pa.Table, schema: pa.Schema) -> None:
    """A reader casts all files to the types of the first, which fails or changes values."""
    for own, first in zip(table.schema, schema, strict=True):
        if own.type != first.type:
            raise InputError(
                f"its result '{own.name}' is {own.type}, but that of the first row is {first.type}",
                "Save all the data with one type and number of axes.",
            )
