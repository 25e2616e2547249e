"""Reading a model in any form that Caffe2 saves."""

import os
from pathlib import Path

from .base.errors import ModelError
from .caffe2_pb2 import MetaNetDef, NetDef
from .folders import find_model
from .metanet import from_metanet, from_minidb
from .minidb import MiniDb
from .model import OnnxSource, SavedModel
from .roles import are_swapped, is_init_net
from .sources import ModelArgument, OnnxBytes, Source, read_source

__all__ = ["ModelArgument", "OnnxSource", "SavedModel", "read_model"]


def read_model(
    model: ModelArgument, predict_net: ModelArgument | None = None, *, run_init: bool = True
) -> SavedModel | OnnxSource:
    """Read a whole model, or an init net and a predict net in either order.

    Each argument is a message, bytes or a file, and `model` on its own may be a folder. Formats are told by content.
    A given message is neither changed nor copied. With `run_init=False` the model need not hold its weights.
    """
    # Unlike Path.is_dir, this answers False for any path that cannot be looked at; reading it then says why.
    if isinstance(model, str | os.PathLike) and os.path.isdir(model):  # noqa: PTH112
        if predict_net is not None:
            raise ModelError(f"{model} is a folder", "Pass it alone, or pass the init net's file with the predict net.")
        sources = find_model(Path(model), run_init=run_init)
    else:
        sources = [read_source(argument) for argument in ([model] if predict_net is None else [model, predict_net])]
    saved = _from_pair(*sources) if len(sources) == 2 else _from_one(sources[0], run_init)
    if isinstance(saved, SavedModel):
        saved.files_read += [source.path for source in sources if source.path]
    return saved


def _from_one(source: Source, run_init: bool) -> SavedModel | OnnxSource:
    match source.content:
        case OnnxBytes(data):
            return OnnxSource(data, source.path.parent if source.path else None, source.label)
        case MiniDb() as db:
            return from_minidb(db, source.label, source.path, run_init=run_init)
        case MetaNetDef() as meta:
            return from_metanet(meta, source.label, source.path, run_init=run_init)
        case net if is_init_net(net):
            raise ModelError(f"{source.label} is an init net: it reads no input", "Pass the predict net along with it.")
        case net:
            return SavedModel([], net, label=source.label, file=source.path)


def _from_pair(init: Source, predict: Source) -> SavedModel:
    if init.path is not None and init.path == predict.path:
        raise ModelError(f"{init.label} is given twice", "Pass an init net and a predict net, or one whole model.")
    if are_swapped(_net(init), _net(predict)):
        init, predict = predict, init
    return SavedModel([_net(init)], _net(predict), label=predict.label, file=init.path or predict.path)


def _net(source: Source) -> NetDef:
    if isinstance(source.content, NetDef):
        return source.content
    kind = {MetaNetDef: "a MetaNetDef", MiniDb: "a minidb", OnnxBytes: "an ONNX model"}[type(source.content)]
    raise ModelError(f"{source.label} is {kind}, not a single net", "Pass it alone, or an init net and a predict net.")
