"""The files of one chunk. Each appears whole and has a fixed name, so writing it again is harmless."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from ....proto.base.drafts import drafted
from .names import RESULTS_PATTERN, SKIPS_PATTERN
from .rows import DAMAGE, Skipped

_ROW_GROUP_BYTES = 2**23


class Part(NamedTuple):
    folder: Path
    number: int

    @property
    def results(self) -> Path:
        return self.folder / RESULTS_PATTERN.replace("*", f"{self.number:06}")

    @property
    def skips(self) -> Path:
        return self.folder / SKIPS_PATTERN.replace("*", f"{self.number:06}")

    @contextmanager
    def writing(self, schema: pa.Schema, skipped: Sequence[Skipped]) -> Iterator[pq.ParquetWriter]:
        """`skipped` is read when the block ends. The results appear last, even if there are none."""
        with drafted(self.results) as draft:
            with pq.ParquetWriter(draft, schema) as writer:
                yield writer
            self.skips.unlink(missing_ok=True)
            if skipped:
                entries = ({"file": x.file, "row": x.row, "reason": x.reason} for x in skipped)
                with drafted(self.skips) as log:
                    log.write_bytes("".join(f"{json.dumps(entry)}\n" for entry in entries).encode())

    def skip_lines(self) -> bytes:
        return self.skips.read_bytes() if self.skips.exists() else b""

    def counts(self, rows: int) -> tuple[int, int] | None:
        """How many of its `rows` were scored and skipped, or None unless the files account for them all."""
        try:
            counts = pq.read_metadata(self.results).num_rows, self.skip_lines().count(b"\n")
        except DAMAGE:
            return None
        return counts if sum(counts) == rows else None

    def tables(self) -> Iterator[pa.Table]:
        with pq.ParquetFile(self.results) as stored:
            yield from (stored.read_row_group(group, use_threads=False) for group in range(stored.num_row_groups))


def row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Batches joined to a useful size."""
    waiting, nbytes = [], 0
    for table in tables:
        waiting.append(table)
        nbytes += table.nbytes + 2**12  # small tables take more memory than their buffers
        if nbytes >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(waiting)
            waiting, nbytes = [], 0
    if waiting:
        yield pa.concat_tables(waiting)
