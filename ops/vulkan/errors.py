"""The failures of a device that its record tells apart from passing trouble."""

from ...proto.base.errors import DeviceError
from ..backend import UnavailableError


class SelfTestError(UnavailableError):
    """The device has failed its self-test, now or earlier."""


class DeviceLostError(DeviceError):
    """Its driver was reset or has crashed during this very call."""
