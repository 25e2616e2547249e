"""The folder for what is slow to work out and may be lost at any time."""

import contextlib
import os
from pathlib import Path

import platformdirs

from .drafts import drafted
from .errors import RecaffeError


def cache_root() -> Path | None:
    """None for a user without a home. The cache holds machine code, so no folder that others can write stands in."""
    if chosen := os.environ.get("RECAFFE_CACHE_DIR"):
        return Path(chosen)
    try:
        folder = platformdirs.user_cache_path("recaffe", appauthor=False)
    except (RuntimeError, OSError, LookupError, ValueError):  # each system has its own way to say so
        return None
    return folder if folder.is_absolute() else None  # older versions of platformdirs leave the "~" in


def read_entry(name: str) -> bytes | None:
    """The file at a relative path in the cache, if there is one. It may be damaged."""
    root = cache_root()
    with contextlib.suppress(OSError):
        return (root / name).read_bytes() if root else None
    return None


def write_entry(name: str, content: bytes) -> None:
    """Whole or not at all. A cache that cannot be written only costs the next process some time."""
    if root := cache_root():
        with contextlib.suppress(OSError, RecaffeError):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            with drafted(root / name) as draft:
                draft.write_bytes(content)
