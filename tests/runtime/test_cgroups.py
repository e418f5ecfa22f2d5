"""Limits of containers and batch jobs, on a mock control-group file system."""

import math

import pytest

from gpviz.runtime import cgroups
from gpviz.runtime.executors import get_core_count
from gpviz.runtime.memory import get_available_memory

VERSION_2_FILES = {
    "job/memory.max": "1000",
    "job/memory.stat": "anon 300\nfile 600",
    "job/cpu.max": "50000 100000",
    "job/step/memory.max": "max",
    "job/step/cpu.max": "max 100000",
}
VERSION_1_FILES = {
    "memory/memory.limit_in_bytes": "1000",
    "memory/memory.stat": "total_cache 600\ntotal_rss 300",
    "cpu,cpuacct/cpu.cfs_quota_us": "100000",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
}


def mount_cgroups(monkeypatch, directory, membership, files):
    for name, text in {"membership": membership, **files}.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text + "\n")
    monkeypatch.setattr(cgroups, "MEMBERSHIP_PATH", directory / "membership")
    monkeypatch.setattr(cgroups, "MOUNT_DIRECTORY", directory)


@pytest.mark.parametrize(
    ("membership", "files"),
    [("0::/job/step", VERSION_2_FILES), ("4:memory:/container\n3:cpu,cpuacct:/container", VERSION_1_FILES)],
)
def test_limits_of_ancestor_groups_apply(monkeypatch, tmp_path, membership, files):
    mount_cgroups(monkeypatch, tmp_path, membership, files)
    assert (get_available_memory(), get_core_count.__wrapped__()) == (700, 1)


def test_unlimited_group_gives_infinity(monkeypatch, tmp_path):
    mount_cgroups(monkeypatch, tmp_path, "0::/", {"memory.max": "max", "cpu.max": "max 100000"})
    assert cgroups.read_free_memory() == cgroups.read_cpu_limit() == math.inf
