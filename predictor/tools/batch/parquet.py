"""A Parquet file as a table."""

import bisect
import itertools
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq  # type: ignore[import-untyped]

from ....proto.base.errors import InputError
from .choosing import Header, choose_columns
from .cursor import Stretch
from .files import File
from .rows import DAMAGE, READ_BYTES, Reading
from .tables import TableRows

PARQUET_MAGIC = b"PAR1"
_MOST_ROWS = 4096


@dataclass(frozen=True)
class _RowGroups:
    path: Path
    bounds: Sequence[int]
    """The first row of each, and then the number of rows."""
    columns: Sequence[str]

    def entry_before(self, row: int) -> int:
        return self.bounds[bisect.bisect(self.bounds, row) - 1]

    def stretches(self, entry: int) -> Generator[Stretch, None, None]:
        with pq.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False) as stored:
            for group in range(self.bounds.index(entry), len(self.bounds) - 1):
                left = range(self.bounds[group], self.bounds[group + 1])
                try:
                    size = _rows_at_once(stored.metadata.row_group(group))
                    for batch in stored.iter_batches(size, [group], self.columns, use_threads=False):
                        yield Stretch(left[: len(batch)], batch)
                        left = left[len(batch) :]
                    if left:
                        raise EOFError("it has fewer rows than it declares")
                except DAMAGE as error:
                    if isinstance(error, OSError) and error.errno:  # the system's fault, which may pass
                        raise
                    yield Stretch(left, InputError(f"its row group is damaged: {error}"))


def _rows_at_once(group: pq.RowGroupMetaData) -> int:
    """A dictionary may make the stored bytes far fewer than those in memory."""
    nbytes = max(group.total_byte_size, sum(8 * group.column(i).num_values for i in range(group.num_columns)), 1)
    return min(max(group.num_rows * READ_BYTES // nbytes, 1), _MOST_ROWS)


def parquet_rows(file: File, reading: Reading) -> list[TableRows]:
    with pq.ParquetFile(file.path) as stored:
        schema, metadata = stored.schema_arrow, stored.metadata
    if metadata.num_rows == 0:  # such a file often has no columns either
        return []
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    aside = [name for name in schema.names if name in index or name.startswith("__index_level_")]
    choice = choose_columns(Header(schema, aside), reading)
    counts = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
    bounds = tuple(itertools.accumulate(counts, initial=0))
    return [TableRows(file, range(bounds[-1]), _RowGroups(file.path, bounds, choice.columns), choice)]
