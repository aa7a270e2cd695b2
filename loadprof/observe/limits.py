"""The CPUs and shared memory that a process may really use."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from loadprof.recording.events import Machine

_MOST_DEFAULT_WORKERS = 4


class Space(NamedTuple):
    total: int
    used: int
    free: int


def shared_memory() -> Space | None:
    try:
        return Space(*shutil.disk_usage("/dev/shm"))
    except OSError:
        return None


def cpu_numbers(pid: int) -> list[int]:
    try:
        return sorted(os.sched_getaffinity(pid)) if hasattr(os, "sched_getaffinity") else []
    except OSError:
        return []


def affinity_cpus(pid: int) -> int | None:
    return len(cpu_numbers(pid)) or None


def describe_machine(pid: int) -> Machine:
    try:
        quota = quota_cpus(Path(f"/proc/{pid}/cgroup").read_text(), Path("/sys/fs/cgroup"))
    except OSError:
        quota = None
    shm = shared_memory()
    numbers, total = cpu_numbers(pid), shm.total if shm else None
    return Machine(
        socket.gethostname(), os.cpu_count(), len(numbers) or None, quota, total, pid=pid, cpu_numbers=numbers
    )


def whole_cpus() -> int:
    """For this process."""
    return max(1, math.floor(describe_machine(os.getpid()).allowed_cpus or 1))


def default_workers() -> int:
    return min(_MOST_DEFAULT_WORKERS, whole_cpus())


def available_memory() -> int:
    """For this process. The kernel's figure does not know of a container's limit."""
    import psutil  # The driver imports this module in interpreters that lack it.

    room = [psutil.virtual_memory().available]
    with contextlib.suppress(OSError):
        for folder, is_v1 in _groups(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"), "memory"):
            with contextlib.suppress(OSError, ValueError, KeyError):  # "max" is no limit.
                limit = int((folder / ("memory.limit_in_bytes" if is_v1 else "memory.max")).read_text())
                held = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                room.append(
                    limit
                    - sum(int(held[name]) for name in (("total_rss", "total_shmem") if is_v1 else ("anon", "shmem")))
                )
    return max(0, min(room))


def quota_cpus(membership: str, mount: Path) -> float | None:
    """The tightest quota on the groups in /proc/PID/cgroup or their ancestors. Affinity does not show it."""
    return min(_quotas(membership, mount), default=None)


def _quotas(membership: str, mount: Path) -> Iterator[float]:
    for folder, is_v1 in _groups(membership, mount, "cpu"):
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if is_v1 else ("cpu.max",)
        with contextlib.suppress(OSError, ValueError):  # "max" is no quota.
            quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
            if quota > 0 and period > 0:
                yield quota / period


def _groups(membership: str, mount: Path, controller: str) -> Iterator[tuple[Path, bool]]:
    """The folders of a process's control groups and their ancestors, and whether each is of version 1."""
    for line in membership.splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            # In a container the group's own folder is often mounted as the root.
            relative = PurePosixPath(group.lstrip("/"))
            yield from ((mount / controllers / level, bool(controllers)) for level in (relative, *relative.parents))
