"""Inputs and outputs that are named once and serve many calls."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...ops.ir.types import TensorType
from .devices import require_host
from .errors import invalid
from .values import OrtValue, OrtValueVector, array_at

if TYPE_CHECKING:
    from .options import RunOptions
    from .session import InferenceSession

__all__ = ["IOBinding", "SessionIOBinding"]


class IOBinding:
    """Inputs are read where they lie at each call. An output with memory of the caller's is copied there."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: np.ndarray) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        require_host(device_type)
        self.bind_ortvalue_input(name, OrtValue(array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._session._ports.check_input_name(name, RuntimeError)
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_host(device_type)
        if buffer_ptr is None:
            self._targets[name], self._results[name] = None, OrtValue(None)
        elif element_type is None or shape is None:
            raise invalid("an output with a buffer_ptr needs an element_type and a shape.", ValueError)
        else:
            self.bind_ortvalue_output(name, OrtValue(array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = self._results[name] = ortvalue

    def synchronize_inputs(self) -> None:
        """The host has nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        return list(self._results.values())

    def get_outputs_as_ortvaluevector(self) -> OrtValueVector:
        return OrtValueVector(self._results.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(value._content) for value in self._results.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def _run(self, run_options: "RunOptions | None") -> None:
        if not self._targets:
            raise invalid("no output is bound, and a call needs at least one.")
        values = self._session.run_with_ort_values(list(self._targets), self._inputs, run_options)
        for (name, target), value in zip(self._targets.items(), values, strict=True):
            if target is None or not target.is_tensor():
                self._results[name] = value
            else:
                _fill(name, target.numpy(), value.numpy())


SessionIOBinding = IOBinding


def _fill(name: str, target: np.ndarray, result: np.ndarray) -> None:
    if (target.dtype, target.shape) != (result.dtype, result.shape):
        raise invalid(f"output '{name}' is {TensorType.of(result)}, but its memory holds {TensorType.of(target)}.")
    target[...] = result
