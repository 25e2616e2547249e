"""Let a package offer names without importing their modules until they are used."""

import importlib
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .collecting import seldom_collected


def lazy_exports(
    package: str, names_by_module: Mapping[str, Iterable[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`. The modules are relative to it."""
    modules = {name: module for module, names in names_by_module.items() for name in names}
    namespace = vars(sys.modules[package])

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with seldom_collected():
            return namespace.setdefault(name, getattr(importlib.import_module(modules[name], package), name))

    return find, lambda: sorted({*namespace, *modules})
