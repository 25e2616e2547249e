"""The classes that ONNX Runtime writes in Python."""

from ..binding import IOBinding
from ..devices import OrtDevice
from ..enums import OrtDeviceVendorId
from ..refused import AdapterFormat, ModelCompiler, SparseTensor
from ..session import InferenceSession
from ..values import OrtValue, copy_tensors

Session = InferenceSession

__all__ = [
    "AdapterFormat",
    "IOBinding",
    "InferenceSession",
    "ModelCompiler",
    "OrtDevice",
    "OrtDeviceVendorId",
    "OrtValue",
    "Session",
    "SparseTensor",
    "copy_tensors",
]
