"""Which files a net may read. A script may name any, but a net from elsewhere stays inside the root folder."""

from dataclasses import dataclass
from pathlib import Path

from ...proto import OperatorDef
from ...proto.arguments import text_argument, texts_argument
from ...proto.base.errors import ModelError
from ...proto.databases import DATABASE_OPERATORS, find_inside
from ...proto.model import SavedModel

_named_by_script: set[str] = set()


def allow_files_of(op: OperatorDef) -> None:
    """For an operator that the script has made itself."""
    if op.type in DATABASE_OPERATORS:
        _named_by_script.update(filter(None, [text_argument(op, "db"), *texts_argument(op, "dbs")]))


@dataclass
class ScriptModel(SavedModel):
    root_folder: Path = Path()

    def find(self, saved_path: str) -> Path:
        if saved_path in _named_by_script:
            return self.root_folder / saved_path
        try:
            return find_inside(self.root_folder.absolute(), saved_path)
        except ModelError as error:
            advice = "Except in prepare_prediction_net, workspace.ResetWorkspace(root_folder) names that folder."
            raise error.amended(advice) from None
