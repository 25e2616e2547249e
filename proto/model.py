"""What reading a model gives, whatever format it was saved in."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import numpy as np

from . import keys
from .caffe2_pb2 import MetaNetDef, NetDef, OperatorDef
from .databases import Database, find_inside, load_blobs, open_databases


@dataclass
class SavedModel:
    """A Caffe2 model's nets, and access to the databases that they load weights from."""

    init_nets: list[NetDef]  # in running order
    predict_net: NetDef
    inputs: list[str] | None = None  # only a MetaNetDef declares these two
    outputs: list[str] | None = None
    label: str = "the model"  # for messages
    file: Path | None = None  # the one with the init net, unless the model came as messages or bytes
    own_database: Database | None = field(default=None, repr=False)  # the minidb that the model came in
    meta: MetaNetDef | None = field(default=None, repr=False)  # likewise
    files_read: list[Path] = field(default_factory=list)  # so far; `load` adds to them

    @property
    def folder(self) -> Path | None:
        """Where `load` looks for files. None stands for the current directory."""
        return self.file.parent if self.file else None

    @property
    def reader_blobs(self) -> frozenset[str]:
        """The blob names that stand for DB readers, and so hold no array."""
        made = (name for op in self._operators() if op.type == "CreateDB" for name in op.output)
        return frozenset([keys.PREDICTOR_DBREADER, *made])

    def load(self, op: OperatorDef) -> dict[str, np.ndarray]:
        """The blobs that a Load operator writes, by output name, as new arrays."""
        # A reader's name can be used again for another file, so only what runs before `op` counts.
        # Equal Loads may then read different files.
        is_same = operator.is_ if any(other is op for other in self._operators()) else operator.eq
        earlier = takewhile(lambda other: not is_same(other, op), self._operators())
        databases = open_databases(op, earlier, self.own_database, self.find)
        self.files_read += [database.path for database in databases if database.path]
        return load_blobs(op, databases)

    def find(self, saved_path: str) -> Path:
        """The file that a path in an operator means."""
        return find_inside(self.folder or Path.cwd(), saved_path, self.file)

    def _operators(self) -> Iterator[OperatorDef]:
        return (op for net in [*self.init_nets, self.predict_net] for op in net.op)


@dataclass
class OnnxSource:
    """An ONNX model, recognised but not parsed."""

    data: bytes = field(repr=False)
    folder: Path | None  # of the file, for external data
    label: str
