"""From the `device` option to back ends, and what happens when a device is unavailable."""

import copy
import functools
import re
from collections.abc import Callable, Collection, Sequence

from ..ops.backend import Backend, UnavailableError
from ..ops.buffers import HOST
from ..ops.constants import ConstantCache
from ..ops.cpu import CpuBackend, cache_folder
from ..ops.custom import KERNELS, CustomBackend
from ..ops.reference import ReferenceBackend
from ..ops.vulkan import OptionalVulkan, Speed, open_vulkan
from ..proto.base.errors import DeviceError, InputError, warn_once
from ..proto.base.remedies import AddCpu
from .cores import usable_cores
from .speeds import measure_speed

DeviceChoice = str | Sequence[str]
DEVICE_NAMES = ("cpu", "vulkan", "reference")
_NAME = re.compile(r"cpu|reference|vulkan(:[0-9]{1,4})?")
ADDED_BACKENDS: dict[str, Callable[[int, str], Backend]] = {}
"""By device name, what makes a user's back end from the thread count and the precision."""


def _is_name(name: object) -> bool:
    return isinstance(name, str) and bool(name in ADDED_BACKENDS or _NAME.fullmatch(name))


def is_added(device: DeviceChoice) -> bool:
    """Whether it names a user's back end."""
    return not ADDED_BACKENDS.keys().isdisjoint([device] if isinstance(device, str) else device)


def checked_device(device: DeviceChoice) -> str | tuple[str, ...]:
    if isinstance(device, str) and (device == "auto" or _is_name(device)):
        return device
    if isinstance(device, list | tuple) and device and all(map(_is_name, device)):
        return tuple(device)
    raise InputError(
        f'must be "auto", one of {[*DEVICE_NAMES, *ADDED_BACKENDS]} or a list of those, not {device!r}',
        '"vulkan:1" chooses a device by its number.',
        option="device",
    )


class ThisCpu:
    """All the cores that the process may use: the `threads` option must not move a node, and so change its bits."""

    @functools.cached_property
    def cores(self) -> int:
        return usable_cores()

    @property
    def name(self) -> str:
        folder = cache_folder()  # named for the kind of CPU and the kernels
        return f"{folder.name if folder else 'cpu'}-{self.cores}"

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
