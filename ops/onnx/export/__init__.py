"""From a graph to a standard ONNX model. `writer` walks the graph, and each other family module adds to its table."""

from . import (  # noqa: F401
    attention,
    blocks,
    control,
    elementwise,
    layers,
    movement,
    normalization,
    quantized,
    recurrence,
    reductions,
    resampling,
    segments,
    windows,
)
from .model import PRODUCER, Exported, ExportedInput, export_graph
from .writer import NeedsSizesError

__all__ = ["PRODUCER", "Exported", "ExportedInput", "NeedsSizesError", "export_graph"]
