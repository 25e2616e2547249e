"""Take the name `onnxruntime`."""

import importlib
import sys
import warnings
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

NAME = "onnxruntime"
SHADOW = str(Path(__file__).with_name("shadow"))
"""A folder for `sys.path`, where child processes find the stand-in and `importlib.metadata` finds its version."""
_TOOLS = ("backend", "datasets", "quantization", "tools", "transformers")
"""Parts of the real package that are plain Python. Libraries import them even if they only run models."""


def install() -> None:
    """From here on, `import onnxruntime` gives the stand-in, in this process and in those of `multiprocessing`."""
    stand_in, former = sys.modules[__package__], sys.modules.get(NAME)
    if former is stand_in:
        return
    for name in _modules_under(NAME):
        del sys.modules[name]
    if former is not None and (keepers := _packages_using(former)):
        warnings.warn(
            f"The real onnxruntime stays in use in {', '.join(keepers)}, which imported it before ort.install().",
            RuntimeWarning,
            stacklevel=2,
        )
    position, real_folders = _real_package()
    if SHADOW not in sys.path[:position]:
        sys.path.insert(position, SHADOW)
    stand_in.__path__ = [stand_in.__path__[0], *real_folders]
    for name in [__package__, *_modules_under(f"{__package__}.capi")]:
        sys.modules[NAME + name.removeprefix(__package__)] = sys.modules[name]


def is_installed() -> bool:
    return sys.modules.get(NAME) is sys.modules[__package__]


def borrowed(name: str) -> ModuleType:
    """For `from onnxruntime import quantization`, which Python would otherwise import once more under our name."""
    if name not in _TOOLS or not is_installed() or not _real_package()[1]:
        raise AttributeError(f"recaffe's stand-in for onnxruntime has no attribute {name!r}")
    return importlib.import_module(f"{NAME}.{name}")


def _modules_under(package: str) -> list[str]:
    return [name for name in list(sys.modules) if f"{name}.".startswith(f"{package}.")]


def _real_package() -> tuple[int, list[str]]:
    """Its place in `sys.path` and its folder, or else the end and no folder."""
    for position, entry in enumerate(sys.path):
        spec = PathFinder.find_spec(NAME, [entry])
        if spec and spec.origin and spec.submodule_search_locations:
            return position, list(spec.submodule_search_locations)
    return len(sys.path), []


def _packages_using(real: ModuleType) -> list[str]:
    """Not the main script, where a name for each of the two is a way to compare them."""
    marks = {id(real), id(getattr(real, "InferenceSession", real))}
    packages = {
        name.partition(".")[0]
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and not marks.isdisjoint(map(id, list(vars(module).values())))
    }
    return sorted(packages - {"__main__", "__mp_main__"})
