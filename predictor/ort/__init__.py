"""ONNX Runtime's Python API for inference, on recaffe. After `install()`, `import onnxruntime` gives this package."""

from types import ModuleType

from . import capi as capi
from .binding import *
from .description import *
from .devices import *
from .enums import *
from .environment import *
from .environment import __version__ as __version__
from .installing import borrowed as _borrowed
from .installing import install as install
from .options import *
from .refused import *
from .session import *
from .values import *


def __getattr__(name: str) -> ModuleType:
    return _borrowed(name)
