"""`recaffe warm`: fill the cache ahead of a model's first use."""

from itertools import islice
from pathlib import Path

from ...ops.cpu.jit.library import KERNELS_FOLDER
from ...proto.base.cache import cache_root, trusted_path
from ...proto.base.errors import DeviceError
from .. import on_compile
from ..caching.keys import is_enabled
from .console import plain, stdout
from .groups import ExampleOptions, ModelOptions
from .progress import compile_progress

SIZES_DRAWN = 20
_ADVICE = "Set RECAFFE_CACHE_DIR to a writable folder of your own, with room."


def warm(model: ModelOptions, example: ExampleOptions) -> None:
    """Fill the cache for a model, as when building a container image. Give the options that it will run with.

    One input serves for most sizes. With a range in --shape, it plans for sizes drawn from that.
    """
    root, kernels = cache_root(), trusted_path(KERNELS_FOLDER)
    if kernels is None:
        raise DeviceError(f"others can write to {root}" if root else "there is no home folder for a cache", _ADVICE)
    before = _kernel_files(kernels)
    compiled: list[str] = []
    with compile_progress(), on_compile(compiled.append):
        first = model.predictor()
        series = islice(example.series(first.config), SIZES_DRAWN) if example.has_ranges else None
        for arrays in series or [example.arrays(first.config)]:
            first.session()(arrays)
    if (lost := len(compiled) - len(_kernel_files(kernels) - before)) > 0:
        raise DeviceError(f"{lost} kernels could not be saved in {root}", _ADVICE)

    second = model.predictor()
    second(arrays)
    if is_enabled() and not second.config.workspace.kept:
        raise DeviceError(
            f"the model could not be kept in {root}", _ADVICE, "Nor is one kept whose weights are drawn without a seed."
        )
    kept = "its weights alone" if second.plans_made else "its weights and plans"
    stdout.print(plain(f"{len(compiled)} kernels compiled. {root} holds {kept if is_enabled() else 'only kernels'}."))


def _kernel_files(folder: Path) -> set[tuple[Path, int]]:
    """With their times, since a damaged file is written again under its name."""
    return {(file, file.stat().st_mtime_ns) for file in folder.glob("*.o")}
