"""From a graph to a standard ONNX model. `writer` walks the graph, and each other family module adds to its table."""

from . import control, elementwise, layers, movement, quantized, recurrence, reductions, segments, windows  # noqa: F401
from .model import PRODUCER, Exported, Port, export_graph
from .writer import NeedsSizesError

__all__ = ["PRODUCER", "Exported", "NeedsSizesError", "Port", "export_graph"]
