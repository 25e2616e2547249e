"""An open device: its queue, its pipelines, and the lifetime of everything made on it."""

import functools
import os
import threading
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...backend import UnavailableError
from ..errors import DeviceLostError
from .adapters import FLOAT16_FEATURES, FLOAT_CONTROLS, MATRIX_EXTENSIONS, MATRIX_FEATURES, Adapter
from .api import VK, array, chained, check, ffi, fields, strings, struct, vk

BINDINGS = 4
PUSH_BYTES = 128
"""Every shader has the same layout, which is the largest that all devices allow."""

FORKED = "a Vulkan device does not survive fork, and this process was forked after Vulkan was started"
_PIPELINES_KEPT = 1024
_REQUIRE_FULL_SUBGROUPS = 2
"""A flag of a shader stage, for which the binding has None."""
_WAIT_NANOSECONDS = 100_000_000
"""A wait is cut into short ones, so that Ctrl-C gets through."""


class Submission(NamedTuple):
    info: Any
    fence: Any
    """Pointers to a VkSubmitInfo, and to the VkFence that signals its end."""


class Device:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.is_lost = False
        self.live: Counter[str] = Counter()
        """How many objects of each kind exist."""
        self.handle = _create_device(adapter)
        self._process = os.getpid()
        self._submitting = threading.Lock()
        self._counting = threading.RLock()  # a finalizer may interrupt the holder
        vk.GetDeviceQueue(self.handle, adapter.queue_family, 0, queue := ffi.new("VkQueue*"))
        self._queue = queue[0]
        self.set_layout, self.pipeline_layout = self._create_layouts()
        self.pipeline = functools.lru_cache(_PIPELINES_KEPT)(functools.partial(CompiledShader, self))
        """A `CompiledShader`, shared by all who ask with the same arguments."""

    def require_usable(self) -> None:
        if self._process != os.getpid():
            raise UnavailableError(FORKED)
        if self.is_lost:
            raise UnavailableError(f"{self.adapter.name} was lost earlier; a new predictor opens it again")

    def check(self, result: int, action: str) -> None:
        if result == VK.ERROR_DEVICE_LOST:
            self.is_lost = True
            self.pipeline.cache_clear()
            raise DeviceLostError(f"{self.adapter.name} was lost while {action}. Its driver was reset or has crashed.")
        check(result, action)

    def create(self, owner: object, kind: str, **values: Any) -> Any:
        """A new Vk`kind`, which is destroyed along with `owner`."""
        info, handle = struct(f"{kind}CreateInfo", **values), ffi.new(f"Vk{kind}*")
        self.check(getattr(vk, f"Create{kind}")(self.handle, info, ffi.NULL, handle), f"creating a Vk{kind}")
        return self.own(owner, kind, getattr(vk, f"Destroy{kind}"), handle[0])

    def own(self, owner: object, kind: str, destroy: Any, handle: Any) -> Any:
        with self._counting:
            self.live[kind] += 1
        weakref.finalize(owner, self._destroy, kind, destroy, handle).atexit = False
        return handle

    def run(self, submissions: Sequence[Submission]) -> None:
        """Submit each and wait for all. Whatever is raised, the device has stopped working on them.

        Only one is queued behind the one that runs, so neither Ctrl-C nor another thread waits for the rest.
        """
        try:
            for index, (info, fence) in enumerate(submissions):
                self.check(vk.ResetFences(self.handle, 1, fence), "resetting a fence")
                with self._submitting:
                    self.check(vk.QueueSubmit(self._queue, 1, info, fence[0]), "submitting work")
                if index:
                    self._wait(submissions[index - 1])
            self._wait(submissions[-1])
        except BaseException:
            with self._submitting:
                vk.QueueWaitIdle(self._queue)
            raise

    def _wait(self, submission: Submission) -> None:
        while (result := vk.WaitForFences(self.handle, 1, submission.fence, True, _WAIT_NANOSECONDS)) == VK.TIMEOUT:
            pass
        self.check(result, "running a model")

    def _destroy(self, kind: str, destroy: Any, handle: Any) -> None:
        if self._process == os.getpid():  # what a forked child inherits is still its parent's
            destroy(self.handle, handle, ffi.NULL)
            with self._counting:
                self.live[kind] -= 1

    def _create_layouts(self) -> tuple[Any, Any]:
        stage = VK.SHADER_STAGE_COMPUTE_BIT
        bindings = [(index, VK.DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, stage) for index in range(BINDINGS)]
        set_layout = self.create(
            self,
            "DescriptorSetLayout",
            bindingCount=BINDINGS,
            pBindings=array("VkDescriptorSetLayoutBinding", bindings),
        )
        return set_layout, self.create(
            self,
            "PipelineLayout",
            setLayoutCount=1,
            pSetLayouts=array("VkDescriptorSetLayout", [set_layout]),
            pushConstantRangeCount=1,
            pPushConstantRanges=struct("PushConstantRange", stageFlags=stage, size=PUSH_BYTES),
        )


class CompiledShader:
    """A shader, compiled for the device with values for its specialization constants: (id, four bytes) each."""

    def __init__(
        self, device: Device, code: bytes, constants: tuple[tuple[int, bytes], ...], full_subgroups: bool
    ) -> None:
        words = ffi.from_buffer("uint32_t[]", code)
        # A pipeline does not need its module once it exists, so that goes along with `words`.
        module = device.create(words, "ShaderModule", codeSize=len(code), pCode=words)
        entries = [(number, 4 * position, 4) for position, (number, _) in enumerate(constants)]
        stage = fields(
            "PipelineShaderStageCreateInfo",
            flags=_REQUIRE_FULL_SUBGROUPS if full_subgroups else 0,
            stage=VK.SHADER_STAGE_COMPUTE_BIT,
            module=module,
            pName=array("char", b"main"),
            pSpecializationInfo=struct(
                "SpecializationInfo",
                mapEntryCount=len(entries),
                pMapEntries=array("VkSpecializationMapEntry", entries),
                dataSize=4 * len(entries),
                pData=array("char", b"".join(value for _, value in constants)),
            ),
        )
        info = struct("ComputePipelineCreateInfo", stage=stage, layout=device.pipeline_layout)
        result = vk.CreateComputePipelines(device.handle, ffi.NULL, 1, info, ffi.NULL, handle := ffi.new("VkPipeline*"))
        device.check(result, "compiling a shader")
        self.handle = device.own(self, "Pipeline", vk.DestroyPipeline, handle[0])


def _create_device(adapter: Adapter) -> Any:
    wanted = (FLOAT16_FEATURES if adapter.has_float16 else {}) | (MATRIX_FEATURES if adapter.matrices else {})
    features = [struct(kind, **dict.fromkeys(names, True)) for kind, names in wanted.items()]
    extensions = [*adapter.extensions & {"VK_KHR_portability_subset", FLOAT_CONTROLS}]
    extensions += MATRIX_EXTENSIONS if adapter.matrices else ()
    info = struct(
        "DeviceCreateInfo",
        queueCreateInfoCount=1,
        pQueueCreateInfos=struct(
            "DeviceQueueCreateInfo",
            queueFamilyIndex=adapter.queue_family,
            queueCount=1,
            pQueuePriorities=array("float", [1.0]),
        ),
        enabledExtensionCount=len(extensions),
        ppEnabledExtensionNames=strings(extensions),
    )
    result = vk.CreateDevice(adapter.handle, chained(info, *features), ffi.NULL, handle := ffi.new("VkDevice*"))
    check(result, f"opening {adapter.name}")
    return handle[0]
