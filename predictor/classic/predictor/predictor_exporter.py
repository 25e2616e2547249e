"""caffe2.python.predictor.predictor_exporter: reading the minidb that it wrote."""

from pathlib import Path
from typing import Any

from ....proto import DeviceOption, MetaNetDef, NetDef, keys
from ....proto.base.wording import listing
from .. import core, workspace
from .._absent import absent_names
from .._errors import ClassicError
from ..predictor_constants import predictor_constants
from . import predictor_py_utils as utils

__all__ = ["load_from_db", "predictor_constants", "prepare_prediction_net", "utils"]
__getattr__ = absent_names("predictor_exporter")


def load_from_db(filename: Any, db_type: str, device_option: DeviceOption | None = None) -> MetaNetDef:
    """The nets. The database stays open in the workspace, for the global init net to load the weights from."""
    reader, record = core.BlobReference(keys.PREDICTOR_DBREADER), core.BlobReference(keys.META_NET_DEF)
    workspace.RunOperatorOnce(core.CreateOperator("CreateDB", [], reader, db=str(_located(filename)), db_type=db_type))
    workspace.RunOperatorOnce(core.CreateOperator("Load", reader, record))
    meta = MetaNetDef.FromString(workspace.FetchBlob(record))
    if device_option is not None and device_option.HasField("random_seed"):  # all of the option that has an effect
        for operator in (op for entry in meta.nets for op in entry.value.op):
            operator.device_option.random_seed = device_option.random_seed
    return meta


def prepare_prediction_net(filename: Any, db_type: str, device_option: DeviceOption | None = None) -> core.Net:
    """Load the weights into the current workspace, and create the net there."""
    meta = load_from_db(filename, db_type, device_option)
    with workspace.rooted_at(_located(filename).parent):
        for key in (keys.GLOBAL_INIT_NET_TYPE, keys.PREDICT_INIT_NET_TYPE):
            workspace.RunNetOnce(_net(meta, key))
        net = core.Net(_net(meta, keys.PREDICT_NET_TYPE))
        workspace.CreateNet(net)
    return net


def _located(filename: Any) -> Path:
    return Path(workspace.RootFolder(), filename).absolute()


def _net(meta: MetaNetDef, key: str) -> NetDef:
    net: NetDef | None = utils.GetNet(meta, key)
    if net is None:
        raise ClassicError(f"Net not found: {key}. The model's nets are: {listing(x.key for x in meta.nets)}.")
    return net
