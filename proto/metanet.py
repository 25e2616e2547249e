"""Whole models: a MetaNetDef, on its own or as a record of a minidb."""

from pathlib import Path

from . import keys
from .base.errors import ModelError
from .base.remedies import PythonAdvice
from .base.wording import FETCH_AGAIN, listing, located
from .caffe2_pb2 import MetaNetDef
from .databases import Database
from .minidb import MiniDb
from .model import SavedModel
from .wire import PARSE_ERRORS


def from_metanet(meta: MetaNetDef, label: str, file: Path | None, *, run_init: bool) -> SavedModel:
    suffix = _name_suffix(meta, label)
    nets = {entry.key: entry.value for entry in reversed(meta.nets)}  # of equal keys, the first counts
    global_init, predict_init, predict = (
        nets.get(key + suffix, nets.get(key))
        for key in (keys.GLOBAL_INIT_NET_TYPE, keys.PREDICT_INIT_NET_TYPE, keys.PREDICT_NET_TYPE)
    )
    if predict is None:
        raise ModelError(f"Net not found: {keys.PREDICT_NET_TYPE}. {_holdings(meta, label)}")
    if global_init is None and run_init:
        raise ModelError(
            f"Net not found: {keys.GLOBAL_INIT_NET_TYPE}{suffix}. {_holdings(meta, label)}",
            PythonAdvice("If the weights are in a parent workspace, pass run_init=False."),
        )
    inputs = _blob_names(meta, keys.INPUTS_BLOB_TYPE, suffix)
    outputs = _blob_names(meta, keys.OUTPUTS_BLOB_TYPE, suffix)
    # Without the lists, the net's declarations or operators tell its inputs and outputs.
    if inputs is None and not (predict.external_input or predict.op):
        raise ModelError(f"Blob not found: {keys.INPUTS_BLOB_TYPE}{suffix}. {_holdings(meta, label)}")
    if outputs is None and not (predict.external_output or predict.op):
        raise ModelError(f"Blob not found: {keys.OUTPUTS_BLOB_TYPE}{suffix}. {_holdings(meta, label)}")
    init_nets = [net for net in (global_init, predict_init) if net is not None]
    return SavedModel(init_nets, predict, inputs, outputs, label, file, meta=meta)


def from_minidb(db: MiniDb, label: str, file: Path | None, *, run_init: bool) -> SavedModel:
    if keys.META_NET_DEF not in db:
        raise ModelError(
            f"Blob not found: {keys.META_NET_DEF}. {label} holds weights but no net; its blobs are: {listing(db)}",
            "Pass the init net that loads it, and the predict net.",
        )
    with located(label):
        try:
            meta = MetaNetDef.FromString(db.content(keys.META_NET_DEF))
        except PARSE_ERRORS:
            raise ModelError(f"its {keys.META_NET_DEF} record is damaged", FETCH_AGAIN) from None
    model = from_metanet(meta, label, file, run_init=run_init)
    model.own_database = Database(db, label)
    if run_init:
        _check_parameters(_blob_names(meta, keys.PARAMETERS_BLOB_TYPE, _name_suffix(meta, label)) or [], model, db)
    return model


def _check_parameters(parameters: list[str], model: SavedModel, db: MiniDb) -> None:
    """A minidb that was cut between two records is well formed; only the list of parameters shows the loss."""
    # The exporter's Load has no arguments. Any other operator may take a parameter from elsewhere.
    made = {name for net in model.init_nets for op in net.op if op.type != "Load" or op.arg for name in op.output}
    if missing := [name for name in parameters if name not in db and name not in made]:
        raise ModelError(
            f"Blob not found: {listing(missing)}. {model.label} lists that under {keys.PARAMETERS_BLOB_TYPE} "
            f"but may be truncated; its blobs are: {listing(db)}."
        )


def _name_suffix(meta: MetaNetDef, label: str) -> str:
    """The `_<name>` after every key of a model that was exported with a name."""
    every_key = dict.fromkeys(str(entry.key) for entry in meta.nets)
    named = [key for key in every_key if key.startswith(keys.PREDICT_NET_TYPE + "_")]
    if keys.PREDICT_NET_TYPE in every_key or not named:
        return ""
    if len(named) > 1:
        raise ModelError(f"{label} holds several models: {listing(named)}", "Pass the init and predict nets of one.")
    return named[0].removeprefix(keys.PREDICT_NET_TYPE)


def _blob_names(meta: MetaNetDef, key: str, suffix: str) -> list[str] | None:
    matches = (list(entry.value) for wanted in (key + suffix, key) for entry in meta.blobs if entry.key == wanted)
    return next(matches, None)


def _holdings(meta: MetaNetDef, label: str) -> str:
    nets, blobs = listing(entry.key for entry in meta.nets), listing(entry.key for entry in meta.blobs)
    return f"The nets in {label} are: {nets}; its blob lists are: {blobs}."
