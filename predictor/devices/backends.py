"""From the `device` option to back ends, and what happens when a device is unavailable."""

import copy
import functools
from collections.abc import Collection, Sequence

from ...ops.backend import Backend, UnavailableError
from ...ops.buffers import HOST
from ...ops.constants import ConstantCache
from ...ops.cpu.backend import CpuBackend
from ...ops.cpu.jit.library import TARGET
from ...ops.custom import KERNELS, CustomBackend
from ...ops.reference import ReferenceBackend
from ...ops.vulkan import OptionalVulkan, Speed, open_vulkan
from ...proto.base.errors import DeviceError, warn_once
from ...proto.base.remedies import AddCpu
from ...proto.base.resources import usable_cores
from ..caching.keys import key_of
from .choice import ADDED_BACKENDS, DeviceChoice
from .speeds import measure_speed


class ThisCpu:
    """All the cores that the process may use: the `threads` option must not move a node, and so change its bits."""

    @functools.cached_property
    def cores(self) -> int:
        return usable_cores()

    @property
    def name(self) -> str:
        return key_of(TARGET, self.cores)

    def measure(self, gpu: Backend | None) -> Speed:
        return measure_speed(gpu or CpuBackend(self.cores))


def open_backends(
    device: DeviceChoice,
    threads: int,
    precision: str = "float32",
    fusions: Collection[str] = (),
    constants: ConstantCache | None = None,
) -> list[Backend]:
    """Back ends in order of preference. `fusions` are those that the CPU may use."""
    constants = constants or ConstantCache()
    gpu_precision = "float16" if precision == "float16" else "float32"  # shaders have no bfloat16
    if device == "auto":
        return [
            OptionalVulkan(gpu_precision, ThisCpu(), constants),
            *open_backends("cpu", threads, precision, fusions, constants),
        ]
    if isinstance(device, str):
        device = [device] if device in ("cpu", "reference") else [device, "cpu"]
    backends: list[Backend] = []
    reasons: list[UnavailableError] = []
    for name in dict.fromkeys(device):
        if name == "cpu":
            custom = [CustomBackend()] if KERNELS else []
            backends += [CpuBackend(threads, precision, fusions, constants), *custom, ReferenceBackend()]
        elif name in ADDED_BACKENDS:
            backends.append(ADDED_BACKENDS[name](threads, precision))
        elif name == "reference":
            backends.append(ReferenceBackend())
        else:
            number = name.partition(":")[2]
            try:
                backends.append(open_vulkan(int(number) if number else None, gpu_precision, constants))
            except UnavailableError as error:
                reasons.append(copy.copy(error))
    for reason in reasons:
        _go_on_with(backends, reason)
    return backends


def fall_back(backends: Sequence[Backend], reason: UnavailableError) -> list[Backend]:
    """The back ends that are left when Vulkan is unavailable for `reason`."""
    left = [backend for backend in backends if backend.memory == HOST and not backend.is_optional]
    if not backends[0].is_optional:
        _go_on_with(left, reason)
    return left


def _go_on_with(backends: Sequence[Backend], reason: UnavailableError) -> None:
    if not backends:
        raise DeviceError(f"Vulkan is unavailable: {reason.fact}", AddCpu("the model"))
    warn_once(reason.cause, f"Vulkan is unavailable, so the model runs on {backends[0].id} instead: {reason}.")
