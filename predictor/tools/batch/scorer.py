"""Turn a chunk into its file of results."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from ....proto.drafts import drafted
from ....proto.errors import InputError
from ...config import PredictorConfig
from ...predictor import Predictor
from .columns import to_column
from .rows import Chunk, Reading, Rows, Skipped, free_name

_ROW_GROUP_BYTES = 2**23


class Batching(NamedTuple):
    """What the model does with a batch. It is found out once, so that all files of results have one schema."""

    keeps_rows_apart: bool
    """If not, it gets one row at a time."""
    row_outputs: frozenset[str]
    """The outputs whose first axis is the row. Of another, such as a list of boxes, each row gets the whole."""
    schema: pa.Schema


class Part(NamedTuple):
    """What became of one chunk."""

    number: int
    scored: int
    skipped: list[Skipped]
    process: int


def fixed_batch_size(config: PredictorConfig) -> int | None:
    declared = (config.declared.get(name) for name in config.net.interface.inputs)
    return next((x.sizes[0] for x in declared if x and x.sizes and x.sizes[0]), None)


class Scorer:
    def __init__(self, config: PredictorConfig, reading: Reading) -> None:
        self.config, self.reading, self.fixed_size = config, reading, fixed_batch_size(config)
        self._predictor = Predictor(config)

    def write_part(self, number: int, chunk: Chunk, batching: Batching, folder: Path) -> Part:
        """The file appears whole, under the chunk's number, so doing this again after a crash doubles nothing."""
        scored, writer = 0, None
        skipped: list[Skipped] = []
        with ExitStack() as stack:
            for table in _joined(self._tables(chunk, batching, skipped)):
                if writer is None:
                    draft = stack.enter_context(drafted(folder / f"part-{number:06}.parquet"))
                    writer = stack.enter_context(pq.ParquetWriter(draft, table.schema))
                writer.write_table(table)
                scored += table.num_rows
        return Part(number, scored, skipped, os.getpid())

    def _tables(self, chunk: Chunk, batching: Batching, skipped: list[Skipped]) -> Iterator[pa.Table]:
        for item in chunk.read(self.reading):
            if isinstance(item, Skipped):
                skipped.append(item)
                continue
            for rows in [item] if batching.keeps_rows_apart else item.singles():
                yield from self._scored(rows, batching, skipped)

    def _scored(self, rows: Rows, batching: Batching, skipped: list[Skipped]) -> Iterator[pa.Table]:
        try:
            table = with_outputs(rows, self.call(rows.arrays), batching.row_outputs)
            _check_types(table, batching.schema)
        except InputError as error:
            if len(rows) == 1:
                skipped.append(rows.skipped(error))
            else:
                for half in rows[: len(rows) // 2], rows[len(rows) // 2 :]:
                    yield from self._scored(half, batching, skipped)
        else:
            yield table

    def call(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        self._predictor.reset()  # a row's result must not depend on which worker met which rows before
        outputs, count = self._predictor(self.padded(arrays)), len(next(iter(arrays.values())))
        return {name: y[:count] if y.shape[:1] == (self.fixed_size,) else y for name, y in outputs.items()}

    def padded(self, arrays: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        """Rows repeated to fill a batch whose size the model fixes."""
        if self.fixed_size is None:
            return arrays
        return {name: x[np.arange(self.fixed_size) % len(x)] for name, x in arrays.items()}


def with_outputs(rows: Rows, outputs: Mapping[str, np.ndarray], row_outputs: Collection[str]) -> pa.Table:
    """The rows' keys, and a column for each output."""
    table = rows.keys
    for name, y in outputs.items():
        if name in row_outputs and y.shape[:1] != (len(rows),):
            raise InputError(f"output '{name}' has the shape {list(y.shape)}, and not one result for each row")
        table = table.append_column(free_name(name, table), to_column(y if name in row_outputs else y[None]))
    return table


def _check_types(table: pa.Table, schema: pa.Schema) -> None:
    """A reader casts all files to the types of the first, which fails or changes values."""
    for own, first in zip(table.schema, schema, strict=True):
        if own.type != first.type:
            raise InputError(
                f"its result '{own.name}' is {own.type}, but that of the first row is {first.type}. "
                "Save all the data with one type and number of axes"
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
