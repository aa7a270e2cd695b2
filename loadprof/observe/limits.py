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


class Space(NamedTuple):
    total: int
    used: int
    free: int


def shared_memory() -> Space | None:
    try:
        return Space(*shutil.disk_usage("/dev/shm"))
    except OSError:
        return None


def affinity_cpus(pid: int) -> int | None:
    try:
        return len(os.sched_getaffinity(pid)) if hasattr(os, "sched_getaffinity") else None
    except OSError:
        return None


def describe_machine(pid: int) -> Machine:
    try:
        quota = quota_cpus(Path(f"/proc/{pid}/cgroup").read_text(), Path("/sys/fs/cgroup"))
    except OSError:
        quota = None
    shm = shared_memory()
    return Machine(socket.gethostname(), os.cpu_count(), affinity_cpus(pid), quota, shm.total if shm else None)


def whole_cpus() -> int:
    """For this process."""
    return max(1, math.floor(describe_machine(os.getpid()).allowed_cpus or 1))


def quota_cpus(membership: str, mount: Path) -> float | None:
    """The tightest quota on the groups in /proc/PID/cgroup or their ancestors. Affinity does not show it."""
    return min(_quotas(membership, mount), default=None)


def _quotas(membership: str, mount: Path) -> Iterator[float]:
    for line in membership.splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        # In a container the group's own folder is often mounted as the root.
        relative = PurePosixPath(group.lstrip("/"))
        for level in (relative, *relative.parents):
            with contextlib.suppress(OSError, ValueError):  # "max" is no quota.
                text = " ".join((mount / controllers / level / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0 and period > 0:
                    yield quota / period
