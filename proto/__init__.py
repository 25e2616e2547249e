"""Caffe2's messages. `saved` reads whole models and `tensors` turns stored tensors into arrays."""

from typing import TYPE_CHECKING

from .base.lazy import lazy_exports

if TYPE_CHECKING:
    from .caffe2_pb2 import (
        AOTConfig,
        Argument,
        BackendOptions,
        BlobProto,
        BlobsMap,
        DBReaderProto,
        DeviceOption,
        ExecutionStep,
        MapFieldEntry,
        MetaNetDef,
        ModelInfo,
        NetDef,
        NetsMap,
        OperatorDef,
        PartitionInfo,
        PlanDef,
        PlansMap,
        QTensorProto,
        StringMap,
        TensorBoundShape,
        TensorBoundShapes,
        TensorProto,
        TensorProtos,
        TensorShape,
        TensorShapes,
    )

__all__ = [
    "AOTConfig",
    "Argument",
    "BackendOptions",
    "BlobProto",
    "BlobsMap",
    "DBReaderProto",
    "DeviceOption",
    "ExecutionStep",
    "MapFieldEntry",
    "MetaNetDef",
    "ModelInfo",
    "NetDef",
    "NetsMap",
    "OperatorDef",
    "PartitionInfo",
    "PlanDef",
    "PlansMap",
    "QTensorProto",
    "StringMap",
    "TensorBoundShape",
    "TensorBoundShapes",
    "TensorProto",
    "TensorProtos",
    "TensorShape",
    "TensorShapes",
]

__getattr__, __dir__ = lazy_exports(__name__, {".caffe2_pb2": __all__})  # a start from the cache needs no protobuf
