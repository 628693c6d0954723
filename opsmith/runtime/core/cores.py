"""How many cores this process may use. A container is often allowed fewer than it sees.

joblib and psutil look at the root control group at most, and miss the quota of a job or a service beneath it.
"""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def usable_cores(process: Path = Path("/proc/self")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups(process):
        # Version 2 has both numbers in one file. No limit is "max" there, and -1 in version 1.
        limit = _read(group / "cpu.max") or _read(group / "cpu.cfs_quota_us") + _read(group / "cpu.cfs_period_us")
        match limit.split():
            case [quota, period] if quota.isdecimal():
                cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


@functools.cache
def second_level_cache_bytes() -> int:
    """Of one core. Where the system does not say, a usual size."""
    kibibytes = _read(Path("/sys/devices/system/cpu/cpu0/cache/index2/size")).strip().removesuffix("K")
    return min(max(int(kibibytes), 256), 2048) << 10 if kibibytes.isdecimal() else 1 << 20


def _control_groups(process: Path) -> Iterator[Path]:
    """The folders of the groups that can limit the process's time: its own, and each above it."""
    groups = {}
    for line in _read(process / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif "cpu" in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    for line in _read(process / "mountinfo").splitlines():
        fields = line.split(" ")
        root, folder, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        if kind in groups and (kind == "cgroup2" or "cpu" in options.split(",")):
            # In a container, the mount may show only a part of the hierarchy.
            own = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else PurePosixPath()
            yield from (Path(folder, group) for group in (own, *own.parents))


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
