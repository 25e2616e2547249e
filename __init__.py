"""A fast, readable inference runtime for Caffe2 and ONNX models. `recaffe.predictor` has the whole interface."""

from typing import TYPE_CHECKING

from .proto.base.lazy import lazy_exports

if TYPE_CHECKING:
    from .predictor import load

__all__ = ["__version__", "load"]
__version__ = "0.3.0"
__getattr__, __dir__ = lazy_exports(__name__, {".predictor": ["load"]})
