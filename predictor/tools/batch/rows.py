"""What passes between a data set and the scorer: batches of rows, and the rows that were skipped."""

import tokenize
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from ....ops.model import Declared
from ....proto.base.errors import InputError
from ..pictures import PictureFormat

CHUNK_ROWS = 4096
DAMAGE = (OSError, ValueError, EOFError, SyntaxError, tokenize.TokenError, pa.ArrowException)
"""What numpy and Arrow raise for a file that they cannot read."""


class Reading(NamedTuple):
    """How stored rows become a model's inputs."""

    inputs: Mapping[str, Declared | None]
    batch_size: int
    pictures: PictureFormat
    columns: Mapping[str, Sequence[str]]
    key: str | None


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
    """The columns `file` and `row`, and the user's key."""
    arrays: dict[str, np.ndarray]

    def __len__(self) -> int:
        return self.keys.num_rows

    def __getitem__(self, rows: slice) -> "Rows":
        return Rows(self.keys[rows], {name: array[rows] for name, array in self.arrays.items()})

    def singles(self) -> Iterator["Rows"]:
        return (self[index : index + 1] for index in range(len(self)))

    def skipped(self, error: InputError) -> Skipped:
        return Skipped(self.keys["file"][0].as_py(), self.keys["row"][0].as_py(), InputError.like(error))


class Chunk(Protocol):
    def __len__(self) -> int: ...

    def read(self, reading: Reading) -> Iterator[Rows | Skipped]:
        """Each row once: in a batch, or as the reason why it cannot be read."""


def row_keys(files: Sequence[str], rows: Sequence[int]) -> pa.Table:
    return pa.table({"file": pa.array(files, pa.string()), "row": pa.array(rows, pa.int64())})


def free_name(name: str, table: pa.Table) -> str:
    return free_name(f"{name}_", table) if name in table.column_names else name
