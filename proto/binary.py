"""Nets in protobuf's binary format, which does not say what message it holds."""

import codecs
from contextlib import suppress
from itertools import islice

from . import keys, wire
from .base.errors import ModelError
from .base.wording import FETCH_AGAIN
from .caffe2_pb2 import MetaNetDef, NetDef
from .foreign import CAFFE1, SAVED_AS_TEXT

_METANET_KEYS = (
    keys.GLOBAL_INIT_NET_TYPE,
    keys.PREDICT_INIT_NET_TYPE,
    keys.PREDICT_NET_TYPE,
    keys.PARAMETERS_BLOB_TYPE,
    keys.INPUTS_BLOB_TYPE,
    keys.OUTPUTS_BLOB_TYPE,
)
_REPLACEMENT_CHARACTER = "\N{REPLACEMENT CHARACTER}".encode()
_LARGEST_MESSAGE = 2**31 - 1
_ONNX_GRAPH_FIELD = 7
_ONNX_INTEGER_FIELDS = (1, 5)  # ir_version and model_version
_CAFFE1_LAYER_FIELD = 100
_LEADING_FIELDS = 16  # enough to reach an ONNX graph or a Caffe layer


def is_onnx(data: bytes) -> bool:
    """Whether the fields up to the graph are those of an ONNX ModelProto. The start of a file is enough."""
    if not data.startswith(b"\x08"):
        return False
    for field in islice(wire.fields(data), _LEADING_FIELDS):
        if field.wire_type != (wire.VARINT if field.number in _ONNX_INTEGER_FIELDS else wire.DELIMITED):
            return False
        if field.number == _ONNX_GRAPH_FIELD:
            return True
    return False


def may_be_binary_model(head: bytes) -> bool:
    """False if the first field shows that this is neither a Caffe2 nor an ONNX model."""
    first = next(wire.fields(head), None)
    if first is None:
        return False
    return head.startswith(b"\x08") or (first.wire_type == wire.DELIMITED and 1 <= first.number <= 10)


def check_complete(data: bytes) -> None:
    """Refuse a message whose last field reaches beyond the data."""
    end = max((field.end for field in wire.fields(data)), default=0)
    if end > len(data):
        raise ModelError(f"it is truncated or damaged: it has {len(data)} bytes but needs at least {end}", FETCH_AGAIN)


def parse_binary(data: bytes) -> NetDef | MetaNetDef:
    for added in b"", b"\n", b"\r\n":  # editors and commit hooks add a last line end
        if data.endswith(added) and (message := _parsed(data.removesuffix(added))) is not None:
            return message
    if data.startswith((codecs.BOM_UTF8, b"\r\n")) or data.count(_REPLACEMENT_CHARACTER) > len(data) // 100:
        raise ModelError(*SAVED_AS_TEXT)
    if not may_be_binary_model(data):
        raise ModelError("it is not a Caffe2 model: neither a NetDef, a MetaNetDef, a minidb nor an ONNX file")
    if any(field.number == _CAFFE1_LAYER_FIELD for field in islice(wire.fields(data), _LEADING_FIELDS)):
        raise ModelError(*CAFFE1)
    check_complete(data)
    if len(data) > _LARGEST_MESSAGE:
        raise ModelError("it is larger than the 2 GB that a protobuf message can hold", "Save the weights as a minidb.")
    raise ModelError("it is damaged, or a protobuf message of another kind than NetDef and MetaNetDef")


def _parsed(data: bytes) -> NetDef | MetaNetDef | None:
    """Parsing proves little, and a MetaNetDef also parses as a NetDef, so it is asked for first."""
    with suppress(*wire.PARSE_ERRORS):
        if _is_metanet(meta := MetaNetDef.FromString(data)):
            return meta
    with suppress(*wire.PARSE_ERRORS):
        if data and _is_net(net := NetDef.FromString(data), len(data)):
            return net
    return None


def _is_metanet(meta: MetaNetDef) -> bool:
    every_key = [entry.key for entry in meta.nets] + [entry.key for entry in meta.blobs]
    if any(str(key).startswith(_METANET_KEYS) for key in every_key):
        return True
    return any(_has_operators(entry.value) for entry in meta.nets)


def _is_net(net: NetDef, file_size: int) -> bool:
    if net.op:
        return _has_operators(net)
    # A model without weights has an init net without operators. Believe that only if no byte is left unexplained.
    net.DiscardUnknownFields()
    return net.ByteSize() == file_size and isinstance(net.name, str) and net.name.isprintable()


def _has_operators(net: NetDef) -> bool:
    return bool(net.op) and all(isinstance(op.type, str) and op.type.isprintable() and op.type for op in net.op)
