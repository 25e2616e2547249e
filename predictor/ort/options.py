"""The options of a session and of a call. Those that nothing here reads are hints."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NoReturn

import numpy as np

from .devices import OrtEpDevice, warn_of_absent
from .enums import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, OrtExecutionProviderDevicePolicy
from .environment import settings
from .errors import invalid, refusal
from .values import OrtValue

__all__ = ["RunOptions", "SessionOptions"]

_MOST_THREADS = 1024
_REFUSED_ENTRIES = {
    ("session.load_model_format", "ORT"): "models in the .ort format",
    ("session.save_model_format", "ORT"): "saving a model in the .ort format",
    ("session.disable_cpu_ep_fallback", "1"): "session.disable_cpu_ep_fallback, since it runs on the CPU alone",
    ("ep.context_enable", "1"): "ep.context_enable, since it writes no compiled models",
}


class _Options:
    """A misspelt name or a value of another type is an error, as it is for a native object."""

    __slots__ = ()
    _entries: dict[str, str]

    def __setattr__(self, name: str, value: Any) -> None:
        kind = type(getattr(self, name, None))
        if kind is bool and not isinstance(value, str):
            value = bool(value)
        elif kind is int and hasattr(value, "__index__"):
            value = operator.index(value)
        elif kind is str and isinstance(value, bytes | os.PathLike):
            value = os.fsdecode(value)
        elif issubclass(kind, int | str | Enum) and not isinstance(value, kind):
            raise invalid(f"{name} must be of type {kind.__name__}, not {value!r}.", TypeError)
        object.__setattr__(self, name, value)

    def _add_entry(self, key: str, value: str, /) -> None:
        if not isinstance(key, str) or not isinstance(value, str):
            raise invalid(f"a config entry is two strings, not {key!r} and {value!r}.", TypeError)
        if not key:
            raise invalid("the key of a config entry is empty.", RuntimeError)
        self._entries[key] = value

    def _get_entry(self, key: str, /) -> str:
        if key not in self._entries:
            raise invalid(f"{type(self).__name__} does not have configuration with key: {key}", RuntimeError)
        return self._entries[key]


@dataclass(slots=True, eq=False)
class RunOptions(_Options):
    terminate: bool = False
    """Set it from any thread to end the calls that use these options."""
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._get_entry

    def add_active_adapter(self, adapter: object, /) -> NoReturn:
        raise refusal("LoraAdapter")


@dataclass(slots=True, eq=False)
class SessionOptions(_Options):
    intra_op_num_threads: int = 0
    use_per_session_threads: bool = True
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str = ""
    """Gets the model as it is, since recaffe's optimized graph serves only inputs of known ranks."""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _axis_sizes: dict[str, int] = field(default_factory=dict, repr=False)
    _initializers: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    _data_files: dict[str, memoryview] = field(default_factory=dict, repr=False)
    _has_providers: bool = field(default=False, repr=False)
    _is_load_cancelled: bool = field(default=False, repr=False)

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._get_entry

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """It shows in the shapes of inputs and outputs. Plans serve every size as it is."""
        self._axis_sizes[name] = operator.index(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """A hint."""

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces the model's weight of that name."""
        if not isinstance(value, OrtValue):
            raise invalid(f"the initializer '{name}' must be an OrtValue, not a {type(value).__name__}.", RuntimeError)
        self._initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue], /) -> None:
        if len(names) != len(values):
            raise invalid(f"there are {len(names)} names for {len(values)} initializers.", RuntimeError)
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        if not len(names) == len(buffers) == len(lengths):
            raise invalid("each file needs a name, a buffer and a length.", RuntimeError)
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._data_files[os.path.normpath(name)] = memoryview(buffer).cast("B")[:length]

    def register_custom_ops_library(self, path: str, /) -> NoReturn:
        raise refusal(f"libraries of custom operators, such as {path}", "recaffe.predictor.extend adds them in Python.")

    def set_load_cancellation_flag(self, is_cancelled: bool, /) -> None:
        self._is_load_cancelled = is_cancelled

    def add_provider(self, name: str, options: Mapping[str, str], /) -> None:
        warn_of_absent([name])
        self._has_providers = True

    def add_provider_for_devices(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str], /) -> None:
        self._has_providers = True

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy, /) -> None:
        self._has_providers = True

    def set_provider_selection_policy_delegate(self, delegate: Callable[..., Any], /) -> None:
        self._has_providers = True

    def has_providers(self) -> bool:
        return self._has_providers

    def set_ep_context_data_read_func(self, read_func: Callable[..., None], max_data_size: int) -> None:
        """It is never called, since a model with an EPContext node is refused."""

    def clear_ep_context_data_read_func(self) -> None:
        """There is none to clear."""


def load_keywords(options: SessionOptions) -> dict[str, Any]:
    """The options of `load` that these stand for."""
    for entry in options._entries.items():
        if entry in _REFUSED_ENTRIES:
            raise refusal(_REFUSED_ENTRIES[entry])
    if options.optimized_model_filepath.lower().endswith(".ort"):
        raise refusal(f"saving a model in the .ort format, as {options.optimized_model_filepath}")
    threads = options.intra_op_num_threads if options.use_per_session_threads else settings.threads
    return {
        "device": "cpu",
        "threads": min(threads, _MOST_THREADS) if threads > 0 else None,
        "optimization": min(int(options.graph_optimization_level), 2),
    }
