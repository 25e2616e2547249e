"""ONNX Runtime's second name for its native module."""

from .onnxruntime_pybind11_state import *
