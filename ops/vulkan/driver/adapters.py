"""The Vulkan instance, and what its physical devices can do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...backend import UnavailableError
from .api import VK, array, chained, check, ffi, listed, strings, struct, text, vk

_VERSION_1_1 = 1 << 22 | 1 << 12
_KINDS = ("other", "integrated", "discrete", "virtual", "software")
"""By VkPhysicalDeviceType."""
_PREFERENCE = ("discrete", "integrated", "virtual", "other", "software")
_PARALLEL_THREADS = {"discrete": 16_384, "software": 128}
_VALIDATION_LAYER = "VK_LAYER_KHRONOS_validation"

FLOAT_CONTROLS = "VK_KHR_shader_float_controls"
MATRIX_EXTENSIONS = (
    "VK_KHR_cooperative_matrix",
    "VK_KHR_vulkan_memory_model",
    "VK_KHR_shader_float16_int8",
    "VK_EXT_subgroup_size_control",
)
MATRIX_FEATURES = {
    "PhysicalDeviceCooperativeMatrixFeaturesKHR": ["cooperativeMatrix"],
    "PhysicalDeviceVulkanMemoryModelFeatures": ["vulkanMemoryModel", "vulkanMemoryModelDeviceScope"],
    "PhysicalDeviceShaderFloat16Int8Features": ["shaderFloat16"],
    "PhysicalDeviceSubgroupSizeControlFeatures": ["computeFullSubgroups"],
}
FLOAT16_FEATURES = {"PhysicalDevice16BitStorageFeatures": ["storageBuffer16BitAccess"]}


class Limits(NamedTuple):
    """The defaults are what every device guarantees."""

    threads: int = 128
    shared_bytes: int = 2**14
    groups: int = 65_535
    binding_bytes: int = 2**27
    allocation_bytes: int = 2**30
    allocations: int = 4_096
    alignment: int = 256


class CooperativeShape(NamedTuple):
    """The size of a cooperative product of float16 matrices into float32, and the threads that share it."""

    rows: int
    columns: int
    depth: int
    threads: int


@dataclass(frozen=True)
class Adapter:
    """A physical device."""

    index: int
    name: str
    kind: str
    version: str
    handle: Any = field(repr=False)
    problem: str | None = None
    """Why it cannot be used. If there is one, the fields below say nothing."""
    fingerprint: str = field(default="", repr=False)
    """Tells this device and this build of its driver from all others."""
    memory_bytes: int = 0
    limits: Limits = field(default_factory=Limits)
    keeps_nans: bool = False
    """Whether a shader can demand that NaN and infinity work. Otherwise the driver may assume there are none."""
    has_float16: bool = False
    matrices: CooperativeShape | None = None
    extensions: frozenset[str] = field(default=frozenset(), repr=False)
    queue_family: int = 0
    clock_bits: int = 0
    clock_period: float = 0.0
    """Seconds between two values of a timestamp."""

    @property
    def parallel_threads(self) -> int:
        """How many threads keep it busy. Vulkan does not say, so this goes by its kind."""
        return _PARALLEL_THREADS.get(self.kind, 4_096)


class Instance:
    """A connection to the installed drivers, which lasts as long as the process.

    With `on_message`, the Khronos layer validates every call, synchronization included, and reports there.
    """

    def __init__(self, on_message: Callable[[str], None] | None = None) -> None:
        self._handle = _create_instance(validated=on_message is not None)
        if on_message is not None:
            self._listen(on_message)
        self.adapters = [self._describe(*item) for item in enumerate(self._physical_devices())]

    @property
    def ranked(self) -> list[Adapter]:
        """The likeliest to be fast first."""
        return sorted(self.adapters, key=lambda a: (a.problem is not None, _PREFERENCE.index(a.kind)))

    def choose(self, index: int | None) -> Adapter:
        """The adapter of that number, or the likeliest to be fast."""
        if index is None:
            adapter = self.ranked[0]
        elif index < len(self.adapters):
            adapter = self.adapters[index]
        else:
            found = ", ".join(f"vulkan:{adapter.index} ({adapter.name})" for adapter in self.adapters)
            raise UnavailableError(f"there is no device vulkan:{index}, only {found}")
        if adapter.problem:
            raise UnavailableError(f"{adapter.name} cannot be used", adapter.problem)
        return adapter

    def _physical_devices(self) -> list[Any]:
        handles = list(listed(vk.EnumeratePhysicalDevices, "PhysicalDevice", self._handle))
        if not handles:
            raise UnavailableError("the installed Vulkan drivers find no device")
        return handles

    def _extension_function(self, name: str) -> Any:
        return ffi.cast(f"PFN_{name}", vk.GetInstanceProcAddr(self._handle, name.encode()))

    def _listen(self, on_message: Callable[[str], None]) -> None:
        def report(severity: int, kind: int, data: Any, user: Any) -> int:
            on_message(text(data.pMessage))
            return 0

        self._callback = ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT", report)
        _listening.append(self)
        info = struct(
            "DebugUtilsMessengerCreateInfoEXT",
            messageSeverity=VK.DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
            | VK.DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
            messageType=VK.DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
            pfnUserCallback=self._callback,
        )
        create = self._extension_function("vkCreateDebugUtilsMessengerEXT")
        check(create(self._handle, info, ffi.NULL, ffi.new("VkDebugUtilsMessengerEXT*")), "listening to validation")

    def _describe(self, index: int, handle: Any) -> Adapter:
        vk.GetPhysicalDeviceProperties(handle, properties := struct("PhysicalDeviceProperties"))
        version, limits = properties.apiVersion, properties.limits
        kind = _KINDS[properties.deviceType]
        identity = index, text(properties.deviceName), kind, f"{version >> 22}.{version >> 12 & 1023}", handle
        families = listed(vk.GetPhysicalDeviceQueueFamilyProperties, "QueueFamilyProperties", handle)
        family = next((i for i, found in enumerate(families) if found.queueFlags & VK.QUEUE_COMPUTE_BIT), None)
        if version < _VERSION_1_1:
            return Adapter(*identity, problem="its driver is older than Vulkan 1.1")
        if family is None:
            return Adapter(*identity, problem="it runs no compute shaders")

        vk.GetPhysicalDeviceMemoryProperties(handle, memory := struct("PhysicalDeviceMemoryProperties"))
        own_heaps = [heap.size for heap in memory.memoryHeaps if heap.flags & VK.MEMORY_HEAP_DEVICE_LOCAL_BIT]
        offered = listed(vk.EnumerateDeviceExtensionProperties, "ExtensionProperties", handle, ffi.NULL)
        extensions = frozenset(text(extension.extensionName) for extension in offered)
        has_float16 = _has_features(handle, FLOAT16_FEATURES)
        has_matrices = has_float16 and extensions >= set(MATRIX_EXTENSIONS) and _has_features(handle, MATRIX_FEATURES)
        return Adapter(
            *identity,
            fingerprint=_fingerprint(handle, properties),
            memory_bytes=max(own_heaps, default=0),
            limits=_limits(handle, limits, extensions),
            keeps_nans=FLOAT_CONTROLS in extensions
            and bool(_properties(handle, "FloatControls").shaderSignedZeroInfNanPreserveFloat32),
            has_float16=has_float16,
            matrices=self._matrices(handle) if has_matrices else None,
            extensions=extensions,
            queue_family=family,
            clock_bits=families[family].timestampValidBits,
            clock_period=limits.timestampPeriod * 1e-9,
        )

    def _matrices(self, handle: Any) -> CooperativeShape | None:
        function = self._extension_function("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
        if not function:  # the loader or a layer is older than the driver
            return None
        subgroup_size = _properties(handle, "Subgroup").subgroupSize
        usable = [
            CooperativeShape(offer.MSize, offer.NSize, offer.KSize, subgroup_size)
            for offer in listed(function, "CooperativeMatrixPropertiesKHR", handle)
            if offer.AType == offer.BType == VK.COMPONENT_TYPE_FLOAT16_KHR
            and offer.CType == offer.ResultType == VK.COMPONENT_TYPE_FLOAT32_KHR
            and offer.scope == VK.SCOPE_SUBGROUP_KHR
            and {offer.MSize, offer.NSize, offer.KSize} <= {8, 16}
        ]
        return max(usable, default=None)


_listening: list[Instance] = []
"""The layer may call these back at any time."""


def _properties(handle: Any, kind: str) -> Any:
    answer = struct(f"PhysicalDevice{kind}Properties")
    vk.GetPhysicalDeviceProperties2(handle, chained(struct("PhysicalDeviceProperties2"), answer))
    return answer


def _fingerprint(handle: Any, stated: Any) -> str:
    """Drivers differ in which of these they keep up to date."""
    ids = _properties(handle, "ID")
    uuids = [bytes(list(uuid)).hex() for uuid in (ids.deviceUUID, ids.driverUUID, stated.pipelineCacheUUID)]
    return " ".join(map(str, [stated.vendorID, stated.deviceID, stated.driverVersion, *uuids]))


def _limits(handle: Any, stated: Any, extensions: frozenset[str]) -> Limits:
    largest = _properties(handle, "Maintenance3").maxMemoryAllocationSize
    if "VK_KHR_maintenance4" in extensions:
        largest = min(largest, _properties(handle, "Maintenance4").maxBufferSize)
    alignment = max(stated.minStorageBufferOffsetAlignment, 64)
    # Shaders count elements in 32-bit signed integers.
    binding_bytes = min(stated.maxStorageBufferRange, largest, 2**31)
    return Limits(
        threads=min(stated.maxComputeWorkGroupInvocations, stated.maxComputeWorkGroupSize[0]),
        shared_bytes=stated.maxComputeSharedMemorySize,
        groups=stated.maxComputeWorkGroupCount[0],
        binding_bytes=binding_bytes // alignment * alignment,
        allocation_bytes=largest,
        allocations=stated.maxMemoryAllocationCount,
        alignment=alignment,
    )


def _has_features(handle: Any, features: dict[str, list[str]]) -> bool:
    answers = {kind: struct(kind) for kind in features}
    vk.GetPhysicalDeviceFeatures2(handle, chained(struct("PhysicalDeviceFeatures2"), *answers.values()))
    return all(getattr(answers[kind], name) for kind, names in features.items() for name in names)


def _create_instance(validated: bool) -> Any:
    offered = listed(vk.EnumerateInstanceExtensionProperties, "ExtensionProperties", ffi.NULL)
    # MoltenVK is listed only to those who ask for drivers that do not fully conform.
    portability = [name for e in offered if (name := text(e.extensionName)) == "VK_KHR_portability_enumeration"]
    extensions = portability + (["VK_EXT_debug_utils", "VK_EXT_validation_features"] if validated else [])
    checks = array("VkValidationFeatureEnableEXT", [VK.VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT])
    validation = struct("ValidationFeaturesEXT", enabledValidationFeatureCount=1, pEnabledValidationFeatures=checks)
    info = struct(
        "InstanceCreateInfo",
        pNext=validation if validated else ffi.NULL,
        flags=VK.INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if portability else 0,
        pApplicationInfo=struct("ApplicationInfo", pEngineName=array("char", b"recaffe"), apiVersion=_VERSION_1_1),
        enabledLayerCount=validated,
        ppEnabledLayerNames=strings([_VALIDATION_LAYER]),
        enabledExtensionCount=len(extensions),
        ppEnabledExtensionNames=strings(extensions),
    )
    result = vk.CreateInstance(info, ffi.NULL, handle := ffi.new("VkInstance*"))
    if result == VK.ERROR_INCOMPATIBLE_DRIVER:
        raise UnavailableError("no Vulkan 1.1 driver is installed")
    if result == VK.ERROR_LAYER_NOT_PRESENT:
        raise UnavailableError(f"the layer {_VALIDATION_LAYER} is not installed")
    check(result, "starting Vulkan")
    return handle[0]
