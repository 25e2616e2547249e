"""A model's outputs as the columns of the results."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from ....proto.base.errors import InputError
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
        labels = self.labels.get(name)
        if labels is None and name not in self.ranked:
            yield name, to_column(y, name in self.text_outputs)
            return
        scores = y.reshape(len(y), -1)
        if scores.shape[1] < self.top * (name in self.ranked) or (
            labels is not None and scores.shape[1] != len(labels)
        ):
            raise InputError(f"output '{name}' has {scores.shape[1]} classes, unlike that of the first row")
        if name not in self.ranked:
            yield name, pa.StructArray.from_arrays(list(map(pa.array, scores.T)), list(map(str, labels.to_pylist())))
            return
        prefix = f"{name}_" if len(self.ranked) > 1 else ""
        for rank, classes in enumerate(np.argsort(-scores, kind="stable")[:, : self.top].T, 1):
            suffix, best = f"_{rank}" if rank > 1 else "", scores[np.arange(len(y)), classes]
            chosen = pa.array(classes, mask=np.isnan(best))  # NaN is no reason to name a class
            yield (
                (f"{prefix}class{suffix}", chosen)
                if labels is None
                else (f"{prefix}label{suffix}", labels.take(chosen))
            )
            yield f"{prefix}score{suffix}", pa.array(best)


def _check_types(table: pa.Table, schema: pa.Schema) -> None:
    """A reader casts all files to the types of the first, which fails or changes values."""
    for own, first in zip(table.schema, schema, strict=True):
        if own.type != first.type:
            raise InputError(
                f"its result '{own.name}' is {own.type}, but that of the first row is {first.type}",
                "Save all the data with one type and number of axes.",
            )
