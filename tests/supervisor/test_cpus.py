import os

import pytest

from robin.supervisor.cpus import swarm_size, usable_cores

V2 = "30 24 0:26 {root} /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"
V1 = "31 24 0:27 {root} /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct"


@pytest.mark.parametrize(
    ("count", "cores", "children"), [(4, 64, 4), (1.5, 2, 3), (1.0, 8, 8), (1.5, 1, 2), (0.1, 2, 1), (1.0, 0.5, 1)]
)
def test_a_float_counts_for_each_core(count, cores, children):
    assert swarm_size(count, cores) == children


@pytest.mark.parametrize(
    ("mount", "membership", "files", "cores"),
    [
        (V2.format(root="/"), "0::/", {"cpu.max": "200000 100000"}, 2),
        (V2.format(root="/"), "0::/", {"cpu.max": "max 100000"}, 64),
        (V2.format(root="/"), "0::/pods/a", {"pods/cpu.max": "150000 100000", "pods/a/cpu.max": "max 100000"}, 1.5),
        (
            V1.format(root="/docker/abc"),
            "5:memory:/other\n4:cpu,cpuacct:/docker/abc",
            {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"},
            2,
        ),
        (V1.format(root="/"), "4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_cgroups_quota_limits_the_cores_of_a_large_node(tmp_path, monkeypatch, mount, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/mountinfo": mount, "proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cores(tmp_path) == cores
