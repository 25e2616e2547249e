"""What the machine, or the container around this process, has to offer."""

import contextlib
import ctypes
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path


def usable_memory(root: Path = Path("/")) -> int:
    """In bytes, without swap. A process that goes beyond its container's limit is killed."""
    limits = [_physical_memory()]
    for folder, version in _control_groups("memory", root):
        with contextlib.suppress(OSError, ValueError):  # no such file, or the limit "max"
            limits.append(int((folder / ("memory.limit_in_bytes" if version == 1 else "memory.max")).read_text()))
    return min(limits)


def usable_cores(root: Path = Path("/")) -> int:
    """Those of its affinity mask, within its container's quota: more threads would spin that away and be stopped."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_cpu_quotas(root)])


def _cpu_quotas(root: Path) -> Iterator[int]:
    """Version 2 of control groups has one file for the two of version 1."""
    for folder, version in _control_groups("cpu", root):
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if version == 1 else ("cpu.max",)
        with contextlib.suppress(OSError, ValueError):  # no such file, or the quota "max"
            quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
            if quota > 0:
                yield math.ceil(quota / period)


def _control_groups(controller: str, root: Path) -> Iterator[tuple[Path, int]]:
    """The folders of the process's control group and of those around it, each with its version."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(errors="replace").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                for folder in (group, *group.parents):
                    yield root / "sys/fs/cgroup" / controllers / folder, 1 if controllers else 2


def _physical_memory() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its own size and goes on with the total
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
