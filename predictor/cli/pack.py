"""`recaffe pack`: a Caffe2 model as one MetaNetDef."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from google.protobuf.message import EncodeError

from ...proto import MetaNetDef, keys
from ...proto.base.destinations import FileKind, check_destination
from ...proto.base.drafts import drafted
from ...proto.base.errors import InputError, ModelError, UnsupportedError
from ...proto.bundling import add_blob_lists, to_metanet
from ...proto.saved import SavedModel, read_model
from ...proto.sources import read_source
from .. import make_predictor_config
from . import console, options
from .terms import worded

MESSAGE_LIMIT = 2**31 - 1

Destination = Annotated[Path, typer.Option("--output", "-o", metavar="OUT.pb", help="The file to write.")]
Outputs = Annotated[
    list[str] | None, typer.Option("--outputs", metavar="NAMES", help="Blobs to list as the outputs, with commas.")
]


def pack(
    model: options.Model, predict_net: options.PredictNet = None, *, destination: Destination, outputs: Outputs = None
) -> None:
    """Write a Caffe2 model, with all its weights, as one MetaNetDef."""
    saved = read_model(model, predict_net)
    if not isinstance(saved, SavedModel):
        raise InputError(f"{saved.label} is an ONNX model. Only a Caffe2 model can be written as a MetaNetDef.")
    meta = to_metanet(saved)  # this reads the files of weights, too
    check_destination(destination, FileKind("a MetaNetDef", (), _is_metanet), saved.files_read)
    add_blob_lists(meta, _blob_lists(model, predict_net, saved, options.blob_names(outputs)))
    with drafted(destination) as draft:
        size = draft.write_bytes(_encoded(meta))
    console.stdout.print(console.plain(f"Wrote {destination} ({size:,} bytes)"))


def _is_metanet(path: Path) -> bool:
    try:
        return isinstance(read_source(path).content, MetaNetDef)
    except ModelError:
        return False


def _blob_lists(
    model: Path, predict_net: Path | None, saved: SavedModel, outputs: list[str] | None
) -> dict[str, list[str] | None]:
    """Loading the model shows that it is whole, and tells its inputs from its weights."""
    try:
        config = make_predictor_config(model, predict_net, outputs=outputs)
    except UnsupportedError as error:
        console.warn(f"the model is packed unchecked, since {worded(error)}")
        return {keys.INPUTS_BLOB_TYPE: saved.inputs, keys.OUTPUTS_BLOB_TYPE: outputs or saved.outputs}
    interface = config.net.interface
    # The net stays whole, so it also has the inputs that the chosen outputs do without.
    idle = [name for name in interface.unused if outputs and name not in config.workspace]
    return {
        keys.INPUTS_BLOB_TYPE: [*interface.inputs, *idle],
        keys.OUTPUTS_BLOB_TYPE: list(interface.outputs),
        keys.PARAMETERS_BLOB_TYPE: list(interface.defaults),
    }


def _encoded(meta: MetaNetDef) -> bytes:
    with suppress(EncodeError):
        if len(data := meta.SerializePartialToString()) <= MESSAGE_LIMIT:
            return data
    raise ModelError("the model does not fit in a MetaNetDef, which holds 2 GiB at most, at 5 bytes for a float.")
