"""Load a model and call it."""

from ..ops.cpu import on_compile
from ..proto.base.errors import DeviceError, FallbackWarning, InputError, ModelError, RecaffeError, UnsupportedError
from .config import PredictorConfig, make_predictor_config
from .predictor import Predictor, load
from .session import Session
from .workspace import Workspace

__all__ = [
    "DeviceError",
    "FallbackWarning",
    "InputError",
    "ModelError",
    "Predictor",
    "PredictorConfig",
    "RecaffeError",
    "Session",
    "UnsupportedError",
    "Workspace",
    "load",
    "make_predictor_config",
    "on_compile",
]
