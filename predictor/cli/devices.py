"""`recaffe devices`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ...ops.vulkan.choice import gpu_speed, is_for_auto, opened
from ...ops.vulkan.record import record_of
from ...proto.base.errors import DeviceError
from ..devices.backends import ThisCpu
from .console import plain, stdout

if TYPE_CHECKING:
    from ...ops.vulkan.driver import Adapter

Retest = Annotated[bool, typer.Option("--retest", help="Forget the self-tests and speeds that the cache remembers.")]


def devices(retest: Retest = False) -> None:
    """List the devices that models can run on, with their self-tests and speeds, or say why there is no GPU."""
    from ...ops.vulkan.driver import shared_instance

    _print_row("cpu", "always available")
    sound: set[int] = set()
    try:
        instance = shared_instance()
        for adapter in instance.adapters:
            _print_row(f"vulkan:{adapter.index}", f"{adapter.name}: {adapter.problem or _abilities(adapter)}")
            if not adapter.problem and _print_self_test(adapter, retest):
                sound.add(adapter.index)
        best = instance.choose(None)
    except DeviceError as error:
        _print_row("vulkan", f"unavailable: {error}")
        return
    chosen = next((adapter for adapter in instance.ranked if is_for_auto(adapter) and adapter.index in sound), None)
    state = "" if best.index in sound else ", which is unavailable"
    use = f"uses {'it' if chosen is best else f'vulkan:{chosen.index}'} where that is faster" if chosen else None
    stdout.print(f'\n"vulkan" means vulkan:{best.index}{state}. "auto" {use or "does not use it"}.')


def _print_self_test(adapter: "Adapter", retest: bool) -> bool:
    """Whether it passed. Measuring a device tests the shaders that it is measured with."""
    record = record_of(adapter)
    if retest:
        record.forget()
    try:
        record.review()
        speed = gpu_speed(opened(adapter, "float32"), ThisCpu())
    except DeviceError as error:
        _print_row("", f"unavailable: {error}")
        return False
    rates = f"{speed.flops / 1e9:,.1f} GFLOP/s, memory {speed.bytes / 1e9:,.1f} GB/s"
    _print_row("", f"passed every self-test so far; about {rates}, copies {speed.copied_bytes / 1e9:,.1f} GB/s")
    return True


def _print_row(name: str, description: str) -> None:
    stdout.print(plain(name.ljust(9), "bold"), plain(description))


def _abilities(adapter: "Adapter") -> str:
    optional = {"float16": adapter.has_float16, "cooperative matrices": adapter.matrices}
    basics = [adapter.kind, f"Vulkan {adapter.version}", f"{adapter.memory_bytes / 2**30:.1f} GiB"]
    return ", ".join([*basics, *(name for name, present in optional.items() if present)])
