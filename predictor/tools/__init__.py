"""See inside a model. Each tool returns plain data, which the command line prints."""

from .benchmarking import bench
from .comparison import check_steps, compare, compare_with_onnxruntime
from .examples import example_inputs
from .inspection import inspect
from .pictures import PictureFormat, read_picture
from .profiling import profile
from .report import report
from .tracing import trace
from .varying import VaryingInputs

__all__ = [
    "PictureFormat",
    "VaryingInputs",
    "bench",
    "check_steps",
    "compare",
    "compare_with_onnxruntime",
    "example_inputs",
    "inspect",
    "profile",
    "read_picture",
    "report",
    "trace",
]
