"""See inside a model. Each tool returns plain data, which the command line prints."""

from typing import TYPE_CHECKING

from ...proto.base.lazy import lazy_exports

if TYPE_CHECKING:
    from .benchmarking import bench
    from .comparison import check_steps, compare, compare_with_onnxruntime
    from .examples import example_inputs
    from .inspection import inspect
    from .pictures import PictureFormat, read_picture
    from .profiling import profile
    from .reporting import report
    from .tracing import trace
    from .varying import VaryingInputs
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        {
            ".benchmarking": ["bench"],
            ".comparison": ["check_steps", "compare", "compare_with_onnxruntime"],
            ".examples": ["example_inputs"],
            ".inspection": ["inspect"],
            ".pictures": ["PictureFormat", "read_picture"],
            ".profiling": ["profile"],
            ".reporting": ["report"],
            ".tracing": ["trace"],
            ".varying": ["VaryingInputs"],
        },
    )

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
