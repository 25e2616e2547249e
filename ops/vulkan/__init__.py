"""The Vulkan back end: GLSL compute shaders, recorded once for each plan and replayed.

Importing this package is cheap. The back end and the drivers are loaded when a device is first needed.
"""

from .choice import OptionalVulkan, open_vulkan
from .errors import SelfTestError
from .gains import Speed

__all__ = ["OptionalVulkan", "SelfTestError", "Speed", "open_vulkan"]
