"""`recaffe devices`."""

from typing import TYPE_CHECKING

from ...ops.vulkan.gains import gpu_speed
from ...proto.errors import DeviceError
from .console import plain, stdout

if TYPE_CHECKING:
    from ...ops.vulkan.driver import Adapter


def devices() -> None:
    """List the devices that models can run on, or say why there is no GPU among them."""
    from ...ops.vulkan.driver import shared_instance

    _print_row("cpu", "always available")
    try:
        instance = shared_instance()
        for adapter in instance.adapters:
            _print_row(f"vulkan:{adapter.index}", f"{adapter.name}: {adapter.problem or _abilities(adapter)}")
        best = instance.choose(None)
    except DeviceError as error:
        _print_row("vulkan", f"unavailable: {error}")
        return
    use = "uses it where that is faster" if gpu_speed(best) else "does not use it"
    stdout.print(f'\n"vulkan" means vulkan:{best.index}. "auto" {use}.')


def _print_row(name: str, description: str) -> None:
    stdout.print(plain(name.ljust(9), "bold"), plain(description))


def _abilities(adapter: "Adapter") -> str:
    optional = {"float16": adapter.has_float16, "cooperative matrices": adapter.matrices}
    basics = [adapter.kind, f"Vulkan {adapter.version}", f"{adapter.memory_bytes / 2**30:.1f} GiB"]
    return ", ".join([*basics, *(name for name, present in optional.items() if present)])
