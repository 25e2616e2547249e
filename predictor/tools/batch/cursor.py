"""Read chunks from files that cannot be entered at any row, without starting over for each."""

from collections.abc import Generator, Iterator
from typing import NamedTuple, Protocol

import pyarrow as pa  # type: ignore[import-untyped]

from ....proto.base.errors import InputError


class Stretch(NamedTuple):
    rows: range
    content: pa.RecordBatch | InputError

    def within(self, wanted: range) -> "Stretch":
        rows = range(max(self.rows.start, wanted.start), min(self.rows.stop, wanted.stop))
        if isinstance(self.content, InputError):
            return Stretch(rows, self.content)
        return Stretch(rows, self.content.slice(rows.start - self.rows.start, len(rows)))


class Stream(Protocol):
    """Its stretches begin at the same rows wherever it is entered, so that a resumed job forms the same batches."""

    def entry_before(self, row: int) -> int:
        """The last row at which reading can begin, up to this one."""

    def stretches(self, entry: int) -> Generator[Stretch, None, None]:
        """Every row from there on."""


class Cursor:
    """Keeps one stream open at the stretch that was read last."""

    def __init__(self) -> None:
        self._stream: Stream | None = None
        self._rest: Generator[Stretch, None, None] | None = None
        self._latest: Stretch | None = None

    def read(self, stream: Stream, rows: range) -> Iterator[Stretch]:
        entry, latest = stream.entry_before(rows.start), self._latest
        if latest is None or stream != self._stream or rows.start < latest.rows.start or entry > latest.rows.stop:
            self.close()
            self._stream, self._rest = stream, stream.stretches(entry)
        assert self._rest is not None
        while rows:
            if self._latest is not None and rows.start in self._latest.rows:
                yield (stretch := self._latest.within(rows))
                rows = rows[len(stretch.rows) :]
                continue
            self._latest = None  # if reading fails, the next chunk opens the stream anew
            self._latest = next(self._rest, None)
            if self._latest is None:
                raise EOFError(f"it ends before row {rows.start}")

    def close(self) -> None:
        if self._rest is not None:
            self._rest.close()
        self._stream = self._rest = self._latest = None
