"""Load a model and call it."""

from typing import TYPE_CHECKING

from ..proto.base.lazy import lazy_exports

if TYPE_CHECKING:
    from ..ops.cpu.jit.library import on_compile
    from ..proto.base.errors import DeviceError, FallbackWarning, InputError, ModelError, RecaffeError, UnsupportedError
    from .config import PredictorConfig, make_predictor_config
    from .predictor import Predictor, load
    from .session import Session
    from .workspace import Workspace
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        {
            "..ops.cpu.jit.library": ["on_compile"],
            "..proto.base.errors": [
                "DeviceError",
                "FallbackWarning",
                "InputError",
                "ModelError",
                "RecaffeError",
                "UnsupportedError",
            ],
            ".config": ["PredictorConfig", "make_predictor_config"],
            ".predictor": ["Predictor", "load"],
            ".session": ["Session"],
            ".workspace": ["Workspace"],
        },
    )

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
