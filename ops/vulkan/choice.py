"""Open the device that the user names, or decide for `device="auto"` whether a GPU is worth its copies."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from ...proto.errors import warn_once
from ..backend import Backend, Step, Storage, UnavailableError
from ..declined import Declined
from ..graph import Graph, Node
from .gains import gainful_nodes, gpu_speed, may_gain

if TYPE_CHECKING:
    from .backend import VulkanBackend


def open_vulkan(index: int | None, precision: str) -> Backend:
    """Device number `index`, or the best one."""
    backend = _opened(index, precision)
    if backend.floats != precision:
        warn_once("no float16", f"{backend.device.adapter.name} cannot store float16, so the model runs in float32.")
    return backend


def _opened(index: int | None, precision: str) -> "VulkanBackend":
    from .backend import VulkanBackend
    from .driver import shared_device

    return VulkanBackend(shared_device(index), precision)


class OptionalVulkan(Backend):
    """Takes no node itself. For a graph that gains from a real GPU, it offers a back end for the nodes that do."""

    id = "vulkan"
    is_optional = True

    def __init__(self, precision: str, cpu_threads: int) -> None:
        self._precision, self._cpu_threads = precision, cpu_threads
        self._backend: VulkanBackend | None = None

    def offer(self, graph: Graph) -> Backend | None:
        if not may_gain(graph, self._cpu_threads):  # so small models never load a driver
            return None
        from .driver import shared_instance

        try:
            speed = gpu_speed(shared_instance().choose(None))
            if speed is None:
                return None
            backend = self._backend = self._backend or _opened(None, self._precision)
            backend.device.require_usable()
        except UnavailableError:
            return None
        wanted = gainful_nodes(
            graph, lambda node: not isinstance(backend.answer(node), Declined), speed, self._cpu_threads
        )
        return backend.limited_to(wanted) if wanted else None

    def answer(self, node: Node) -> Declined:
        return Declined("a GPU would gain nothing")

    def link(self, steps: Sequence[Step], storage: Storage) -> NoReturn:
        raise AssertionError("it has no steps")
