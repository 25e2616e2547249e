"""A fast, readable inference runtime for Caffe2 and ONNX models. `recaffe.predictor` has the whole interface."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .predictor import load

__all__ = ["__version__", "load"]
__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    """On first use, so that importing `recaffe.proto` does not import all the rest."""
    if name != "load":
        raise AttributeError(f"module 'recaffe' has no attribute {name!r}")
    from .predictor import load

    return load
