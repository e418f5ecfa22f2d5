"""The memory and CPU limits of a container or batch job, read from Linux control groups (versions 1 and 2)."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIP_PATH = Path("/proc/self/cgroup")
MOUNT_DIRECTORY = Path("/sys/fs/cgroup")


def _iter_group_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's group for `controller` and of its ancestors, whose limits also apply."""
    with suppress(OSError):
        for line in MEMBERSHIP_PATH.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # Version 2 lists no controllers.
                group_path = Path(group.lstrip("/"))
                yield from (MOUNT_DIRECTORY / controllers / path for path in (group_path, *group_path.parents))


def read_free_memory() -> float:
    """Return the bytes left under the tightest memory limit, or infinity. The page cache counts as free."""
    free_bytes = math.inf
    for directory in _iter_group_directories("memory"):
        for limit_file, usage_key in (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")):
            with suppress(OSError, ValueError):  # Without a limit, the file is absent or contains "max".
                limit_bytes = int((directory / limit_file).read_text())
                statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                free_bytes = min(free_bytes, limit_bytes - int(statistics.get(usage_key, 0)))
    return free_bytes


def read_cpu_limit() -> float:
    """Return the tightest CPU quota in cores, rounded up, or infinity."""
    core_count = math.inf
    for directory in _iter_group_directories("cpu"):
        for file_names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # Without a limit, the quota is absent, "max" or -1.
                quota, period = map(int, " ".join((directory / name).read_text() for name in file_names).split())
                if quota > 0:
                    core_count = min(core_count, math.ceil(quota / period))
    return core_count
