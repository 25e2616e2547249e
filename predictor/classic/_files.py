"""Which files a net may read. A script may name any, but a net from elsewhere stays inside the root folder."""

from dataclasses import dataclass
from pathlib import Path

from ...proto import OperatorDef
from ...proto.arguments import find_argument, text_argument, texts_argument
from ...proto.databases import DATABASE_OPERATORS, find_inside
from ...proto.errors import ModelError
from ...proto.model import SavedModel

_starts_at_root: dict[str, bool] = {}
"""The paths that the script has named. As in Caffe2, only some start at the root folder."""


def allow_files_of(op: OperatorDef) -> None:
    """For an operator that the script has made itself."""
    if op.type in DATABASE_OPERATORS:
        paths = filter(None, [text_argument(op, "db"), *texts_argument(op, "dbs")])
        _starts_at_root.update(dict.fromkeys(paths, op.type == "Load" and not find_argument(op, "absolute_path").i))


@dataclass
class ScriptModel(SavedModel):
    root_folder: Path = Path()

    def find(self, saved_path: str) -> Path:
        if saved_path in _starts_at_root:
            return self.root_folder / saved_path if _starts_at_root[saved_path] else Path(saved_path)
        try:
            return find_inside(self.root_folder.absolute(), saved_path)
        except ModelError as error:
            raise ModelError(f"{error} Or name its folder with workspace.ResetWorkspace(root_folder).") from None
