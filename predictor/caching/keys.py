"""What everything in the cache depends on, and when it is not to be used."""

import contextlib
import importlib.util
import os
import sys
from pathlib import Path

import numpy as np
import xxhash

from ...proto.base.errors import InputError
from ...proto.base.limits import LIMITS

SWITCH = "RECAFFE_MODEL_CACHE"
extensions: list[str] = []
"""The names that users have registered. Nothing tells when their code has changed, so with any, nothing is kept."""


def is_enabled() -> bool:
    setting = os.environ.get(SWITCH, "").strip().lower()
    if setting not in ("", "on", "1", "off", "0"):
        raise InputError(f"{SWITCH} must be on or off, not {os.environ[SWITCH]!r}.")
    return setting not in ("off", "0") and not extensions


def key_of(*parts: object) -> str:
    """For parts whose repr tells all about them."""
    limits = [os.environ.get(limit.variable) for limit in LIMITS]
    return xxhash.xxh3_128_hexdigest(ascii((SOFTWARE, limits, parts)).encode())


def digest_of_software() -> str:
    """The sources of recaffe, and the versions of what folds constants and defines ONNX's functions."""
    version = sys.modules["recaffe"].__version__  # a frozen program has no sources, and imports go only downwards
    digest = xxhash.xxh3_128(ascii((version, sys.version, np.__version__, _onnx_versions())).encode())
    package, paths = Path(__file__).parents[2], list[str]()
    for room in "proto", "ops", "opt", "predictor":
        for folder, inner, names in os.walk(package / room):
            inner[:] = sorted(name for name in inner if name != "__pycache__")
            paths += [f"{folder}/{name}" for name in sorted(names) if name.endswith((".py", ".pyc"))]
    for path in paths:
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123 (Path takes twice as long)
            digest.update(file.read())
    return digest.hexdigest()


def _onnx_versions() -> list[str]:
    """By the names of its metadata, since importing it or `importlib.metadata` would be slow."""
    with contextlib.suppress(OSError, ValueError):  # a mock of it has no spec
        if (onnx := importlib.util.find_spec("onnx")) and onnx.origin:
            names = os.listdir(Path(onnx.origin).parents[1])  # noqa: PTH208 (only names are needed)
            return sorted(name for name in names if name.startswith(("onnx-", "onnx_weekly-")))
    return []


SOFTWARE = digest_of_software()
"""Taken on import, since an upgrade may replace the files while this process runs."""
