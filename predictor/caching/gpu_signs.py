"""Notice a new GPU or driver without starting Vulkan, which takes longer than a warm start does."""

import contextlib
import os
import sys
from pathlib import Path

_MANIFESTS = [f"{base}/vulkan/icd.d" for base in ("/etc", "/usr/share", "/usr/local/share", "/opt/homebrew/etc")]
_DEVICES = "/dev/dri", "/dev/dxg", "/dev/nvidiactl"


def signs_of_a_gpu() -> list[object]:
    """Whatever changes these may change what `device="auto"` chooses."""
    signs: list[object] = [item for item in sorted(os.environ.items()) if item[0].startswith("VK_")]
    if sys.platform == "win32":  # every driver installs its packages there
        places = [Path(os.environ.get("SYSTEMROOT", ""), "System32/DriverStore/FileRepository")]
    else:
        places = [*map(Path, (*_MANIFESTS, *_DEVICES))]
    for place in places:
        with contextlib.suppress(OSError):
            signs.append(sorted(x.name for x in place.iterdir()) if place.is_dir() else place.exists())
    return signs
