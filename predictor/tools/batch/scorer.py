"""Turn a chunk into its part of the results."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from ....proto.base.errors import InputError
from ....proto.base.remedies import OpenShape
from ...config import PredictorConfig
from ...independence import Doubt, Prover, fixed_batch_size
from ...predictor import Predictor
from .cursor import Cursor
from .parts import Part, row_groups
from .results import ResultColumns
from .rows import DAMAGE, Chunk, Reading, Rows, Skipped


class Scoring(NamedTuple):
    """What every worker must do alike."""

    reading: Reading
    columns: ResultColumns
    most_elements: int | None
    """Of a batch's inputs, where its size was chosen for the first row: longer rows go in smaller batches."""

    def batch_size(self, rows: Rows) -> int:
        size = self.reading.batch_size
        while size > 1 and self.most_elements and size * rows.elements_of_one > self.most_elements:
            size //= 2
        return size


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
    def __init__(self, config: PredictorConfig) -> None:
        self.config, self.fixed_size = config, fixed_batch_size(config.net.interface)
        self._predictor = Predictor(config)
        self._prover = Prover(self._predictor)
        self._cursor = Cursor()

    def close(self) -> None:
        self._cursor.close()

    def write_part(self, part: Part, chunk: Chunk, scoring: Scoring) -> ScoredChunk:
        scored, notes = 0, _Notes()
        with part.writing(scoring.columns.schema, notes.skipped) as writer:
            for table in row_groups(self._tables(chunk, scoring, notes)):
                writer.write_table(table)
                scored += table.num_rows
        return ScoredChunk(part.number, scored, notes.skipped, os.getpid(), notes.one_at_a_time)

    def _tables(self, chunk: Chunk, scoring: Scoring, notes: _Notes) -> Iterator[pa.Table]:
        for item in self._read(chunk, scoring.reading):
            if isinstance(item, Skipped):
                notes.skipped.append(item)
            else:
                for rows in item.batches(scoring.batch_size(item)):
                    yield from self._scored(rows, scoring.columns, notes)

    def _read(self, chunk: Chunk, reading: Reading) -> Iterator[Rows | Skipped]:
        """A file that has changed or gone stops the job, since its rows would pass for the ones that were begun."""
        try:
            yield from chunk.read(reading, self._cursor)
        except DAMAGE as error:
            raise InputError(f"{chunk.files[0].path} can no longer be read: {error}") from None
        finally:
            for file in chunk.files:
                file.require_unchanged()

    def _scored(self, rows: Rows, columns: ResultColumns, notes: _Notes) -> Iterator[pa.Table]:
        """Halves are proved anew, since a proof holds for one size of batch."""
        table, doubt = None, None
        try:
            doubt = self.doubt(rows)
            if doubt is None or len(rows) == 1:
                table = columns.table(rows, self.call(rows.arrays))
        except InputError as error:
            if len(rows) == 1:
                notes.skipped.append(rows.skipped(error))
                return
        if table is not None:
            yield table
        elif doubt is None or doubt.is_about_values:
            for half in rows[: len(rows) // 2], rows[len(rows) // 2 :]:
                yield from self._scored(half, columns, notes)
        else:
            for row in rows.batches(1):
                for table in self._scored(row, columns, notes):  # rows that are refused alone say nothing of the model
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
        return InputError(
            fact, "It may declare more rows than it needs.", OpenShape(self.config.net.interface.inputs[0])
        )
