import os

import pytest

from opsmith.runtime.core.cores import usable_cores

V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"


def quota(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("group", "root", "mount", "files", "cores"),
    [
        ("0::/", "/", V2, {"cpu.max": "250000 100000"}, 3),
        ("0::/jobs/7", "/", V2, {"jobs/7/cpu.max": "400000 100000"}, 4),
        ("0::/jobs/7", "/", V2, {"jobs/cpu.max": "50000 100000", "jobs/7/cpu.max": "max 100000"}, 1),
        ("0::/jobs/7", "/", V2, {"jobs/8/cpu.max": "50000 100000"}, 16),
        ("0::/", "/", V2, {"cpu.max": "6400000 100000"}, 16),
        ("3:cpu,cpuacct:/jobs/7", "/", V1, quota("jobs", 200000) | quota("jobs/7", -1), 2),
        ("3:cpu,cpuacct:/docker/a1", "/docker/a1", V1, quota(".", 500000), 5),
        ("3:cpuset:/jobs", "/", V1, quota("jobs", 200000), 16),
    ],
)
def test_the_lowest_quota_above_the_process_counts(tmp_path, monkeypatch, group, root, mount, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16))
    mounts = f"20 1 8:1 / / rw - ext4 /dev/sda rw\n30 20 0:5 {root} {tmp_path} rw shared:4 - {mount}"
    for name, text in (files | {"proc/cgroup": group, "proc/mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cores(tmp_path / "proc") == cores


def test_without_control_groups_every_core_counts(tmp_path):
    assert usable_cores(tmp_path) == len(os.sched_getaffinity(0))
