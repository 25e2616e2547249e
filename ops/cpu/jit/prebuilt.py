"""The common kernels as they come with the package. `tools/prebuild_kernels.py` makes them."""

import functools
import io
import zipfile
from pathlib import Path
from typing import NamedTuple

from .machine import LANES, TRIPLE, has

FOLDER = Path(__file__).with_name("objects")


class Family(NamedTuple):
    """CPUs that have the same vectors. Their float kernels differ in no bit, whichever of them is compiled for."""

    triple: str
    cpu: str
    lanes: int
    features: str

    @property
    def archive(self) -> Path:
        return FOLDER / f"{self.cpu}.zip"

    @property
    def is_ours(self) -> bool:
        return (self.triple, self.lanes) == (_without_vendor(TRIPLE), LANES) and all(map(has, self.features.split()))


_LEVEL_3 = "sse3 ssse3 sse4.1 sse4.2 popcnt avx avx2 bmi bmi2 f16c fma lzcnt movbe"
FAMILIES = (
    Family("x86_64-linux-gnu", "x86-64-v3", 8, _LEVEL_3),
    Family("x86_64-linux-gnu", "x86-64-v4", 16, f"{_LEVEL_3} avx512f avx512bw avx512cd avx512dq avx512vl"),
    Family("aarch64-linux-gnu", "cortex-a72", 4, "neon"),
)


def _without_vendor(triple: str) -> str:
    processor, _, *system = triple.split("-")
    return "-".join([processor, *system])


def read_prebuilt(symbol: str) -> bytes | None:
    """None too for a kernel whose source has been changed since, as that has another symbol."""
    archive = _archive()
    return archive.read(symbol) if archive and symbol in archive.NameToInfo else None


@functools.cache
def _archive() -> zipfile.ZipFile | None:
    """In memory, since forked processes would share an open file's position."""
    paths = [family.archive for family in FAMILIES if family.is_ours and family.archive.exists()]
    return zipfile.ZipFile(io.BytesIO(paths[0].read_bytes())) if paths else None
