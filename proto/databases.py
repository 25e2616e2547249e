"""The Load operator: which databases it reads and which blobs it takes from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from . import keys
from .arguments import find_argument, text_argument, texts_argument
from .base.confinement import is_file, stays_inside
from .base.errors import ModelError, UnsupportedError
from .base.sightings import note_file
from .base.wording import listing, located
from .caffe2_pb2 import OperatorDef
from .minidb import MiniDb
from .sources import identify, read_file

DATABASE_OPERATORS = ("CreateDB", "Load")


@dataclass(frozen=True)
class Database:
    blobs: MiniDb
    label: str
    path: Path | None = None


Finder = Callable[[str], Path]
"""From a path that is saved in an operator to the file."""


def open_databases(
    load: OperatorDef, earlier: Iterable[OperatorDef], own: Database | None, find: Finder
) -> list[Database]:
    """The databases that `load` reads, given the operators that run before it and the model's own minidb."""
    if not load.input:
        paths = texts_argument(load, "dbs") or [text_argument(load, "db")]
        return [_open(path, text_argument(load, "db_type"), find) for path in paths]
    makers = {name: op for op in earlier if op.type == "CreateDB" for name in op.output}
    databases = []
    for reader in load.input:
        if reader in makers:
            databases.append(_open(text_argument(makers[reader], "db"), text_argument(makers[reader], "db_type"), find))
        elif reader != keys.PREDICTOR_DBREADER:
            raise ModelError(f"Blob not found: {reader}. Load reads it as a database, but no CreateDB makes it.")
        elif own is None:
            raise ModelError(
                f"Blob not found: {reader}. It stands for the minidb that these nets were exported in, "
                "which holds their weights",
                "Pass that file as the model.",
            )
        else:
            databases.append(own)
    return databases


def load_blobs(load: OperatorDef, databases: list[Database]) -> dict[str, np.ndarray]:
    """The blobs that `load` writes, by output name."""
    stored_names = texts_argument(load, "source_blob_names") or list(load.output)
    if len(stored_names) != len(load.output):
        raise ModelError(f"Load has {len(load.output)} outputs but {len(stored_names)} source_blob_names")
    records = _records_by_name(load, databases)
    wanted = dict(zip(load.output, stored_names, strict=True))
    missing = [name for name in stored_names if name not in records]
    if missing and not find_argument(load, "allow_incomplete").i:
        where = " and ".join(database.label for database in databases)
        raise ModelError(f"Blob not found: {listing(missing)}. The blobs in {where} are: {listing(records)}.")
    if find_argument(load, "load_all").i:
        # A checkpoint also holds mutexes, counters and readers, which no predict net can use.
        wanted = {name: name for name, places in records.items() if _is_tensor(*places[0])} | wanted
    return {output: _read(name, records[name]) for output, name in wanted.items() if name in records}


def _records_by_name(load: OperatorDef, databases: list[Database]) -> dict[str, list[tuple[Database, str]]]:
    """Every blob's database and key, under the name that the prefix options give it."""
    strip, add = text_argument(load, "strip_prefix"), text_argument(load, "add_prefix")
    records: dict[str, list[tuple[Database, str]]] = {}
    for database in databases:
        for key in database.blobs:
            stripped = key.partition(strip)[2] if strip and strip in key else key
            records.setdefault(add + stripped, []).append((database, key))
    return records


def _is_tensor(database: Database, key: str) -> bool:
    with located(database.label):
        return database.blobs.is_tensor(key)


def _read(name: str, places: list[tuple[Database, str]]) -> np.ndarray:
    if len(places) > 1:
        where = listing(f"{key!r} in {database.label}" for database, key in places)
        raise ModelError(f"Load finds blob {name!r} more than once: {where}")
    [(database, key)] = places
    with located(database.label):
        return database.blobs.array(key)


def _open(saved_path: str, db_type: str, find: Finder) -> Database:
    if not saved_path:
        raise ModelError("Load has no database to read: there is neither a reader input nor a `db` or `dbs` argument")
    if db_type.lower() not in ("minidb", ""):
        raise UnsupportedError(f"the database {saved_path!r} has the type {db_type!r}; recaffe reads only minidb")
    path = find(saved_path)
    with located(str(path)):
        content = identify(read_file(path))
        if not isinstance(content, MiniDb):
            raise ModelError("Load expects a minidb of weights here, but this is a net")
    return Database(content, str(path), path)


def find_inside(folder: Path, saved_path: str, model_file: Path | None = None) -> Path:
    """The file in the model's `folder` that a saved path means. A model never reads outside that folder."""
    file_name = PureWindowsPath(saved_path).name  # this class splits at both kinds of slash
    for candidate in (folder / saved_path.replace("\\", "/"), folder / file_name):
        if not is_file(candidate):
            note_file(candidate)  # it would be taken if it appeared
        elif stays_inside(folder, candidate, model_file):
            return candidate
    raise ModelError(
        f"the model loads its weights from {saved_path!r}, but its folder {folder} holds no such file",
        f"A model reads nothing outside its own folder, so copy {file_name} there.",
    )
