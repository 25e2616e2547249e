"""Turn a chunk into its file of results."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from ....proto.base.drafts import drafted
from ....proto.base.errors import InputError
from ....proto.base.remedies import OpenShape
from ...config import PredictorConfig
from ...independence import Doubt, Prover, fixed_batch_size
from ...predictor import Predictor
from .columns import to_column
from .rows import Chunk, Reading, Rows, Skipped, free_name

_ROW_GROUP_BYTES = 2**23


class ResultColumns(NamedTuple):
    """The columns of the results. They are found out once, so that all files have one schema."""

    row_outputs: frozenset[str]
    """The outputs whose first axis is the row. Of another, such as a list of boxes, each row gets the whole."""
    schema: pa.Schema


class ScoredChunk(NamedTuple):
    """What became of one chunk."""

    number: int
    scored: int
    skipped: list[Skipped]
    process: int
    one_at_a_time: str | None
    """Why rows could not share a call, if some could not."""


@dataclass
class _Notes:
    skipped: list[Skipped] = field(default_factory=list)
    one_at_a_time: str | None = None


class Scorer:
    def __init__(self, config: PredictorConfig, reading: Reading) -> None:
        self.config, self.reading, self.fixed_size = config, reading, fixed_batch_size(config.net.interface)
        self._predictor = Predictor(config)
        self._prover = Prover(self._predictor)

    def write_part(self, number: int, chunk: Chunk, layout: ResultColumns, folder: Path) -> ScoredChunk:
        """The file appears whole, under the chunk's number, so doing this again after a crash doubles nothing."""
        scored, writer, notes = 0, None, _Notes()
        with ExitStack() as stack:
            for table in _joined(self._tables(chunk, layout, notes)):
                if writer is None:
                    draft = stack.enter_context(drafted(folder / f"part-{number:06}.parquet"))
                    writer = stack.enter_context(pq.ParquetWriter(draft, table.schema))
                writer.write_table(table)
                scored += table.num_rows
        return ScoredChunk(number, scored, notes.skipped, os.getpid(), notes.one_at_a_time)

    def _tables(self, chunk: Chunk, layout: ResultColumns, notes: _Notes) -> Iterator[pa.Table]:
        for item in chunk.read(self.reading):
            if isinstance(item, Skipped):
                notes.skipped.append(item)
            else:
                yield from self._scored(item, layout, notes)

    def _scored(self, rows: Rows, layout: ResultColumns, notes: _Notes) -> Iterator[pa.Table]:
        """Halves are proved anew, since a proof holds for one size of batch."""
        table, doubt = None, None
        try:
            doubt = self.doubt(rows)
            if doubt is None or len(rows) == 1:
                table = with_outputs(rows, self.call(rows.arrays), layout.row_outputs)
                _check_types(table, layout.schema)
        except InputError as error:
            table = None
            if len(rows) == 1:
                notes.skipped.append(rows.skipped(error))
                return
        if table is not None:
            yield table
        elif doubt is None or doubt.is_about_values:
            for half in rows[: len(rows) // 2], rows[len(rows) // 2 :]:
                yield from self._scored(half, layout, notes)
        else:
            for row in rows.singles():
                for table in self._scored(row, layout, notes):  # rows that are refused alone say nothing of the model
                    notes.one_at_a_time = notes.one_at_a_time or doubt.reason
                    yield table

    def doubt(self, rows: Rows) -> Doubt | None:
        """Why the rows must not share a call. Raises InputError if they cannot be scored alone either."""
        doubt = self._prover.doubt(self.padded(rows.arrays))
        if doubt and doubt.spoils_copies and self.fixed_size:
            raise self.mixing_error(doubt.reason)
        return doubt

    def call(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        self._predictor.reset()  # a row's result must not depend on which worker met which rows before
        outputs, count = self._predictor.tensors(self.padded(arrays)), len(next(iter(arrays.values())))
        return {name: y[:count] if y.shape[:1] == (self.fixed_size,) else y for name, y in outputs.items()}

    def padded(self, arrays: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        """Rows repeated to fill a batch whose size the model fixes."""
        if self.fixed_size is None:
            return arrays
        return {name: x[np.arange(self.fixed_size) % len(x)] for name, x in arrays.items()}

    def mixing_error(self, reason: str) -> InputError:
        fact = f"the model takes {self.fixed_size} rows at once, and does not keep their results apart: {reason}"
        return InputError(fact, "It may declare more rows than it needs.", OpenShape(next(iter(self.reading.inputs))))


def with_outputs(rows: Rows, outputs: Mapping[str, np.ndarray], row_outputs: Collection[str]) -> pa.Table:
    """The rows' keys, and a column for each output."""
    table = rows.keys
    for name, y in outputs.items():
        if name in row_outputs and y.shape[:1] != (len(rows),):
            raise InputError(f"output '{name}' has the shape {list(y.shape)}, and not one result for each row")
        whole = y[None] if len(rows) == 1 else y[:, None]  # several rows are proved to lie along the first axis
        table = table.append_column(free_name(name, table), to_column(y if name in row_outputs else whole))
    return table


def _check_types(table: pa.Table, schema: pa.Schema) -> None:
    """A reader casts all files to the types of the first, which fails or changes values."""
    for own, first in zip(table.schema, schema, strict=True):
        if own.type != first.type:
            raise InputError(
                f"its result '{own.name}' is {own.type}, but that of the first row is {first.type}",
                "Save all the data with one type and number of axes.",
            )


def _joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Batches joined into row groups of a useful size."""
    waiting, nbytes = [], 0
    for table in tables:
        waiting.append(table)
        nbytes += table.get_total_buffer_size() + 2**12  # small tables take more memory than their buffers
        if nbytes >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(waiting)
            waiting, nbytes = [], 0
    if waiting:
        yield pa.concat_tables(waiting)
