"""One look at a process, with psutil."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

import psutil

from loadprof.observe.limits import affinity_cpus
from loadprof.probe.stopwatch import SchedulerStats
from loadprof.recording.events import Usage


def look_at(process: psutil.Process, with_pss: bool) -> Usage:
    """Raises psutil.NoSuchProcess once it has ended."""
    with process.oneshot():
        if process.status() == psutil.STATUS_ZOMBIE:
            raise psutil.NoSuchProcess(process.pid)
        cpu = _signal(process.cpu_times)
        io = _signal(getattr(process, "io_counters", None))
        memory = (_signal(process.memory_full_info) if with_pss else None) or _signal(process.memory_info)
        threads = _signal(process.num_threads)
    scheduler = SchedulerStats(process.pid, process.pid).read()
    # Sandboxes give zeros here, and no Python process has got this far without reading.
    io = io if io and io.read_count else None
    return Usage(
        pid=process.pid,
        at_ns=perf_counter_ns(),
        cpu_ns=round((cpu.user + cpu.system) * 1e9) if cpu else None,
        reaped_cpu_ns=round((cpu.children_user + cpu.children_system) * 1e9) if cpu else None,
        queued_ns=scheduler[1] if scheduler else None,
        read_bytes=getattr(io, "read_chars", None),
        storage_read_bytes=getattr(io, "read_bytes", None),
        write_bytes=getattr(io, "write_chars", None),
        read_calls=getattr(io, "read_count", None),
        write_calls=getattr(io, "write_count", None),
        rss_bytes=getattr(memory, "rss", None) or None,
        pss_bytes=getattr(memory, "pss", None) or None,
        uss_bytes=getattr(memory, "uss", None) or None,
        threads=threads,
        descriptors=_signal(getattr(process, "num_fds", None)),
        affinity_cpus=affinity_cpus(process.pid),
        main_thread_cpu_ns=scheduler[0] if scheduler else None,
    )


def _signal(read: Callable[[], Any] | None) -> Any:
    """None where the platform lacks it or hides it."""
    try:
        return read() if read else None
    except (psutil.AccessDenied, OSError, ValueError, NotImplementedError):
        return None
