"""A model as one MetaNetDef that needs no other file."""

from collections.abc import Mapping, Sequence

from . import keys
from .base.wording import located
from .caffe2_pb2 import MetaNetDef, NetDef, OperatorDef
from .databases import DATABASE_OPERATORS
from .model import SavedModel
from .writing import fills


def to_metanet(model: SavedModel) -> MetaNetDef:
    """The nets stay as they were saved, except that what a Load reads is written into them."""
    global_init, *predict_init = model.init_nets or [NetDef()]
    nets = {
        keys.GLOBAL_INIT_NET_TYPE: global_init,
        keys.PREDICT_INIT_NET_TYPE: predict_init[0] if predict_init else NetDef(),
        keys.PREDICT_NET_TYPE: model.predict_net,
    }
    meta = MetaNetDef()
    for key, net in nets.items():
        _copy_without_loads(net, meta.nets.add(key=key).value, model)
    if model.meta is not None:
        meta.applicationSpecificInfo.extend(model.meta.applicationSpecificInfo)
        if model.meta.HasField("modelInfo"):
            meta.modelInfo.CopyFrom(model.meta.modelInfo)
    return meta


def add_blob_lists(meta: MetaNetDef, lists: Mapping[str, Sequence[str] | None]) -> None:
    for key, names in lists.items():
        if names is not None:
            meta.blobs.add(key=key, value=names)


def _copy_without_loads(net: NetDef, copy: NetDef, model: SavedModel) -> None:
    copy.SetInParent()
    copy.CopyFrom(net)
    operators: list[OperatorDef] = []
    for op, op_copy in zip(net.op, copy.op, strict=True):
        for argument, argument_copy in zip(op.arg, op_copy.arg, strict=True):
            if argument.HasField("n"):
                _copy_without_loads(argument.n, argument_copy.n, model)
        if op.type == "Load":
            operators += _fills_for(op, model)
        elif op.type != "CreateDB":
            operators.append(op_copy)
    if any(op.type in DATABASE_OPERATORS for op in net.op):
        del copy.op[:]
        copy.op.extend(operators)
    readers = model.reader_blobs
    for names in (copy.external_input, copy.external_output):
        names[:] = [name for name in names if name not in readers]


def _fills_for(load: OperatorDef, model: SavedModel) -> list[OperatorDef]:
    with located("Load"):
        arrays = model.load(load)
    return [op for name, array in arrays.items() if name != keys.META_NET_DEF for op in fills(name, array)]
