"""How many cores this process can really use, and so how many children a swarm has."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def swarm_size(count: int | float, cores: float) -> int:
    """An integer is a number of children, and a float is a number for each core. Halves round up."""
    return count if isinstance(count, int) else max(1, math.floor(count * cores + 0.5 + 1e-9))


def usable_cores(root: Path = Path("/")) -> float:
    """The least of the cores that this process may run on and its cgroups' quotas."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_quotas(root)])


def _quotas(root: Path) -> Iterator[float]:
    for folder in _cgroup_folders(root):
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = (folder / "cpu.max").read_text().split()
            yield int(quota) / int(period)
        with suppress(OSError, ValueError):
            if (microseconds := int((folder / "cpu.cfs_quota_us").read_text())) > 0:
                yield microseconds / int((folder / "cpu.cfs_period_us").read_text())


def _cgroup_folders(root: Path) -> Iterator[Path]:
    """This process's cgroup and its ancestors, in v2 and in v1's cpu hierarchy."""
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
                # A container's mount may begin at its own cgroup, so that only the rest of the path lies under it.
                path = PurePosixPath(group)
                inside = path.relative_to(mount[3]) if path.is_relative_to(mount[3]) else PurePosixPath()
                yield from (root / mount[4].lstrip("/") / part for part in (inside, *inside.parents))
