"""`recaffe warm`: compile a model's kernels ahead of its first use."""

from pathlib import Path

from ...ops.cpu import cache_folder, on_compile
from ...proto.base.errors import DeviceError
from .. import Predictor
from .console import plain, stdout
from .groups import ExampleOptions, ModelOptions
from .progress import compile_progress


def warm(model: ModelOptions, example: ExampleOptions) -> None:
    """Fill the kernel cache for a model, as when building a container image. One input serves for most sizes."""
    folder = cache_folder()
    if folder is None:
        raise DeviceError("there is no home folder to keep kernels in", "Set RECAFFE_CACHE_DIR to a writable folder.")
    before = _kernel_files(folder)
    compiled: list[str] = []
    with compile_progress(), on_compile(compiled.append):
        config = model.config()
        Predictor(config)(example.arrays(config))
    if (lost := len(compiled) - len(_kernel_files(folder) - before)) > 0:
        raise DeviceError(
            f"{lost} kernels could not be saved in {folder}", "Set RECAFFE_CACHE_DIR to a writable folder with room."
        )
    stdout.print(plain(f"{len(compiled)} kernels compiled. The cache is {folder}"))


def _kernel_files(folder: Path) -> set[tuple[Path, int]]:
    """With their times, since a damaged file is written again under its name."""
    return {(file, file.stat().st_mtime_ns) for file in folder.glob("*.o")}
