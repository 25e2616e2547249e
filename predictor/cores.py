"""How many cores this process may keep busy."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from ..proto.base.resources import control_groups


def usable_cores(root: Path = Path("/")) -> int:
    """Those of its affinity mask, within its container's quota: more threads would spin that away and be stopped."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    """Version 2 of control groups has one file for the two of version 1."""
    for folder, version in control_groups("cpu", root):
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if version == 1 else ("cpu.max",)
        with contextlib.suppress(OSError, ValueError):  # no such file, or the quota "max"
            quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
            if quota > 0:
                yield math.ceil(quota / period)
