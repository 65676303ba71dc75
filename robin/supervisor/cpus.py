"""Works out how many CPU cores this process can use, and from that how many children a swarm has."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def swarm_size(count: int | float, cores: float) -> int:
    """The number of children. An integer `count` is used as it is, and a float is per core. Halves round up."""
    return count if isinstance(count, int) else max(1, math.floor(count * cores + 0.5 + 1e-9))


def usable_cores(root: Path = Path("/")) -> float:
    """The number of cores in this process's CPU affinity, or its smallest cgroup quota if that is lower."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_quotas(root)])


def _quotas(root: Path) -> Iterator[float]:
    """The CPU quota, in cores, of each cgroup that limits this process."""
    for folder in _cgroup_folders(root):
        with suppress(OSError, ValueError):  # the file is missing, or its quota is "max"
            quota, period = (folder / "cpu.max").read_text().split()
            yield int(quota) / int(period)
        with suppress(OSError, ValueError):
            if (microseconds := int((folder / "cpu.cfs_quota_us").read_text())) > 0:
                yield microseconds / int((folder / "cpu.cfs_period_us").read_text())


def _cgroup_folders(root: Path) -> Iterator[Path]:
    """The folders of this process's cgroup and its ancestors, for cgroup v2 and for v1's cpu controller."""
    try:
        memberships = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
        mounts = [line.split() for line in (root / "proc/self/mountinfo").read_text(errors="replace").splitlines()]
    except OSError:
        return
    for mount in mounts:
        filesystem, options = mount[-3], mount[-1].split(",")
        if not (filesystem == "cgroup2" or (filesystem == "cgroup" and "cpu" in options)):
            continue
        for _, controllers, group in memberships:
            if ("" if filesystem == "cgroup2" else "cpu") in controllers.split(","):
                # In a container the mount's root may be the container's own cgroup, so remove that from the path.
                path = PurePosixPath(group)
                inside = path.relative_to(mount[3]) if path.is_relative_to(mount[3]) else PurePosixPath()
                yield from (root / mount[4].lstrip("/") / part for part in (inside, *inside.parents))
