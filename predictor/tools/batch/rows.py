"""What passes between a data set and the scorer: chunks, their rows, and the rows that were skipped."""

import tokenize
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from ....ops.model import Declared
from ....proto.base.errors import InputError
from ..pictures import PictureFormat
from .cursor import Cursor
from .files import File
from .text_format import TextFormat

READ_BYTES = 2**25
"""About as much as is read before it is scored."""
DAMAGE = (OSError, ValueError, EOFError, SyntaxError, tokenize.TokenError, pa.ArrowException)
"""What numpy and Arrow raise for a file that they cannot read."""


class Reading(NamedTuple):
    """How stored rows become a model's inputs."""

    inputs: Mapping[str, Declared]
    pictures: PictureFormat
    text: TextFormat
    columns: Mapping[str, Sequence[str]]
    keys: Sequence[str]
    missing: float | None
    """What an empty cell stands for. Without it, the row is skipped."""
    batch_size: int = 1
    """Rows are handed over in multiples of this, where that is easy."""


@dataclass(frozen=True)
class Skipped:
    file: str
    row: int | None
    """None for a whole file."""
    error: InputError

    @property
    def reason(self) -> str:
        return str(self.error)


@dataclass(frozen=True)
class Rows:
    keys: pa.Table
    """The columns `file` and `row`, and the user's keys."""
    arrays: dict[str, np.ndarray]

    def __len__(self) -> int:
        return self.keys.num_rows

    def __getitem__(self, rows: slice) -> "Rows":
        return Rows(self.keys[rows], {name: array[rows] for name, array in self.arrays.items()})

    @property
    def elements_of_one(self) -> int:
        return max(sum(array[:1].size for array in self.arrays.values()), 1)

    def batches(self, size: int) -> Iterator["Rows"]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def skipped(self, error: InputError) -> Skipped:
        return Skipped(self.keys["file"][0].as_py(), self.keys["row"][0].as_py(), InputError.like(error))


class Chunk(Protocol):
    """It only says where its rows are, so any worker can read it, and read it again."""

    @property
    def files(self) -> Sequence[File]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice) -> Self: ...

    def read(self, reading: Reading, cursor: Cursor) -> Iterator[Rows | Skipped]:
        """Each row once: among others of its shape, or as the reason why it cannot be read."""


@dataclass(frozen=True)
class FileRows:
    """A chunk within one file, but for how it is read."""

    file: File
    rows: range

    @property
    def files(self) -> Sequence[File]:
        return [self.file]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, rows=self.rows[rows])


def cut(chunks: Iterable[Chunk], size: int) -> Iterator[Chunk]:
    return (chunk[start : start + size] for chunk in chunks for start in range(0, len(chunk), size))


def row_keys(files: str | Sequence[str], rows: np.ndarray) -> pa.Table:
    names = pa.repeat(files, len(rows)) if isinstance(files, str) else pa.array(files, pa.string())
    return pa.table({"file": names, "row": pa.array(rows, pa.int64())})


def free_name(name: str, taken: Container[str]) -> str:
    return free_name(f"{name}_", taken) if name in taken else name
