"""The module's own functions, and the little that they set for the whole process."""

import operator
import platform
from dataclasses import dataclass
from typing import Any, NoReturn

from ... import __version__ as recaffe_version
from .errors import invalid, refusal

__all__ = [
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "cuda_version",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_build_info",
    "get_device",
    "get_version_string",
    "has_collective_ops",
    "package_name",
    "preload_dlls",
    "print_debug_info",
    "register_execution_provider_library",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
    "version",
]

__version__ = version = "1.32.0"
"""That of the API, since libraries decide by it what they may call."""
package_name = "onnxruntime"
cuda_version = ""


@dataclass
class Settings:
    """They hold for sessions that are made later."""

    threads: int = 0
    """For sessions without `use_per_session_threads`."""
    seed: int | None = None


settings = Settings()


def get_version_string() -> str:
    return version


def get_build_info() -> str:
    return f"recaffe {recaffe_version}, standing in for ONNX Runtime {version}"


def print_debug_info() -> None:
    print(f"{get_build_info()}\nplatform: {platform.platform()}")


def get_device() -> str:
    return "CPU"


def has_collective_ops() -> bool:
    return False


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    settings.threads = operator.index(intra_op_num_threads)


def set_seed(seed: int, /) -> None:
    """Random operators without a seed of their own then repeat their draws, though not ONNX Runtime's."""
    settings.seed = operator.index(seed)


def set_default_logger_severity(severity: int, /) -> None:
    """recaffe keeps no log."""
    if not 0 <= operator.index(severity) <= 4:
        raise invalid(f"the severity must be from 0 to 4, not {severity}.", RuntimeError)


def register_execution_provider_library(name: str, path: str, /) -> NoReturn:
    raise refusal(f"libraries of execution providers, such as {path}")


def unregister_execution_provider_library(name: str, /) -> NoReturn:
    raise refusal(f"libraries of execution providers, such as {name}")


def _hint(*arguments: Any, **keywords: Any) -> None:
    """Accepted, and without effect: recaffe has no log, telemetry, shared allocator or library to load."""


set_default_logger_verbosity = set_default_logger_callback = _hint
enable_telemetry_events = disable_telemetry_events = _hint
create_and_register_allocator = create_and_register_allocator_v2 = _hint
preload_dlls = _hint
