"""The domain ai.onnx.ml. Where the standard leaves something open, these compute what ONNX Runtime does."""

from . import linear, maps, preprocessing, trees  # noqa: F401  (fills the table)
