"""The raw C API. The binding's wrappers are not used: they are slow, and let nested structs dangle."""

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from ...backend import UnavailableError


@functools.cache
def _binding() -> Any:
    try:
        import vulkan  # type: ignore[import-untyped]
    except ImportError as error:
        raise UnavailableError(f"the Python package 'vulkan' cannot be imported ({error})") from None
    except OSError:
        raise UnavailableError(
            "no Vulkan loader is installed (libvulkan.so.1, vulkan-1.dll or libvulkan.dylib)"
        ) from None
    return vulkan


class _Names:
    """Attributes that are looked up in the binding at first use."""

    def __init__(self, find: Callable[[str], Any]) -> None:
        self._find = find

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := self._find(name))
        return found


VK: Any = _Names(lambda name: getattr(_binding(), f"VK_{name}"))
"""Constants: `VK.SUCCESS` is VK_SUCCESS."""
vk: Any = _Names(lambda name: getattr(_binding().lib, f"vk{name}"))
"""Functions: `vk.QueueSubmit` is vkQueueSubmit."""
ffi: Any = _Names(lambda name: getattr(_binding().ffi, name))

_pointees: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
"""What each piece of C memory points to, kept alive for as long as it is."""


@functools.cache
def _structure_types() -> dict[str, int]:
    prefix = "VK_STRUCTURE_TYPE_"
    names = vars(_binding())
    return {name.removeprefix(prefix).replace("_", ""): names[name] for name in names if name.startswith(prefix)}


def fields(kind: str, **values: Any) -> dict[str, Any]:
    """The members of a Vk`kind`, with its sType if it has one."""
    code = _structure_types().get(kind.upper())
    return values if code is None else {"sType": code, **values}


def struct(kind: str, **values: Any) -> Any:
    """A pointer to a new Vk`kind`."""
    _pointees[pointer := ffi.new(f"Vk{kind}*", fields(kind, **values))] = values
    return pointer


def array(c_type: str, items: Sequence[Any]) -> Any:
    _pointees[pointer := ffi.new(f"{c_type}[]", items)] = items
    return pointer


def strings(texts: Sequence[str]) -> Any:
    return array("char*", [array("char", text.encode()) for text in texts])


def text(characters: Any) -> str:
    return ffi.string(characters).decode(errors="replace")


def chained(*structs: Any) -> Any:
    """The first struct, with the others linked to it. The caller keeps them all."""
    for earlier, later in itertools.pairwise(structs):
        earlier.pNext = later
    return structs[0]


def listed(function: Callable[..., int | None], kind: str, *arguments: Any) -> Any:
    """The results of a function that is called once for their number and again to fill an array."""
    count = ffi.new("uint32_t*")
    check(function(*arguments, count, ffi.NULL), f"listing Vk{kind}")
    blank = fields(kind)
    items = ffi.new(f"Vk{kind}[]", [blank] * count[0] if blank else count[0])
    check(function(*arguments, count, items), f"listing Vk{kind}")
    return ffi.new(f"Vk{kind}[]", list(items[0 : count[0]]))  # a layer may leave out some that it has counted


def check(result: int | None, action: str) -> None:
    if result is not None and result < 0:
        error = _binding().exception_codes.get(result)
        raise UnavailableError(f"{action} failed with {error.__name__ if error else f'result {result}'}")
