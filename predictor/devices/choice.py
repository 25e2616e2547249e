"""What the `device` option may be."""

import re
from collections.abc import Callable, Sequence

from ...ops.backend import Backend
from ...proto.base.errors import InputError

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
