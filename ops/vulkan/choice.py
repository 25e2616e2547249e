"""Open the device that the user names, or decide for `device="auto"` whether a GPU is worth its copies."""

import contextlib
from typing import TYPE_CHECKING, Protocol

from ...proto.base.errors import warn_once
from ..backend import Backend, UnavailableError
from ..constants import ConstantCache
from ..ir.declined import Declined
from ..ir.graph import Graph, Node
from ..ir.tracing import hint_of
from .gains import Speed, gainful_nodes, is_large
from .record import record_of

if TYPE_CHECKING:
    from .driver import Adapter
    from .self_test import SelfTestingBackend


class Host(Protocol):
    """The CPU that a GPU competes with."""

    @property
    def cores(self) -> int: ...

    @property
    def name(self) -> str:
        """Changes with whatever changes its speed."""

    def measure(self, gpu: Backend | None) -> Speed:
        """The speed of that back end, or its own."""


def open_vulkan(index: int | None, precision: str, constants: ConstantCache | None = None) -> Backend:
    """Device number `index`, or the best one."""
    from .driver import shared_instance

    backend = opened(shared_instance().choose(index), precision, constants)
    if backend.floats != precision:
        warn_once("no float16", f"{backend.device.adapter.name} cannot store float16, so the model runs in float32.")
    return backend


def opened(adapter: "Adapter", precision: str, constants: ConstantCache | None = None) -> "SelfTestingBackend":
    from .driver import shared_device
    from .self_test import SelfTestingBackend

    record = record_of(adapter)
    record.require_sound()
    record.once("opens", lambda: bool(shared_device(adapter.index)), risk="opening it")
    return SelfTestingBackend(shared_device(adapter.index), precision, constants)


def is_for_auto(adapter: "Adapter") -> bool:
    """A software driver only competes with the CPU for its cores."""
    return adapter.problem is None and adapter.kind in ("discrete", "integrated") and adapter.keeps_nans


def gpu_speed(backend: "SelfTestingBackend", host: Host) -> Speed:
    return Speed(*backend.record.once(f"speed-{backend.floats}", lambda: host.measure(backend), "measuring its speed"))


class OptionalVulkan(Backend):
    """Takes no node itself. For a graph that gains from a real GPU, it offers a back end for the nodes that do."""

    id = "vulkan"
    is_optional = True

    def __init__(self, precision: str, host: Host, constants: ConstantCache) -> None:
        self._precision, self._host, self._constants = precision, host, constants
        self._backends: dict[int, SelfTestingBackend] = {}
        self._has_no_gpu = False

    @property
    def is_lost(self) -> bool:
        return any(backend.is_lost for backend in list(self._backends.values()))

    def offer(self, graph: Graph) -> Backend | None:
        if self._has_no_gpu:
            return None
        gains = is_large(graph, self._host.cores)
        if not hint_of(gains) and not gains:  # so small models never load a driver
            return None
        from .driver import shared_instance

        try:
            adapters = list(filter(is_for_auto, shared_instance().ranked))
        except UnavailableError:
            adapters = []
        self._has_no_gpu = not adapters  # then no plan needs a guard on its work
        for adapter in adapters if adapters and gains else ():
            with contextlib.suppress(UnavailableError):
                return self._offer_on(adapter, graph)
        return None

    def _offer_on(self, adapter: "Adapter", graph: Graph) -> Backend | None:
        if adapter.index not in self._backends:
            self._backends[adapter.index] = opened(adapter, self._precision, self._constants)
        backend, host = self._backends[adapter.index], self._host
        backend.device.require_usable()
        backend.record.require_sound()
        gpu = gpu_speed(backend, host)
        cpu = Speed(*backend.record.once(f"speed-{host.name}", lambda: host.measure(None)))
        wanted = gainful_nodes(graph, lambda node: not isinstance(backend.answer(node), Declined), gpu, cpu)
        return backend.limited_to(wanted) if wanted else None

    def answer(self, node: Node) -> Declined:
        return Declined("a GPU would gain nothing")
