"""Charge each moment of a thread to one account, split into on a CPU, waiting for one, and blocked."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from time import perf_counter_ns, thread_time_ns
from typing import Any

if sys.platform == "linux":
    from os import pread  # By name, so that the hook on `os.pread` never sees our own reads.
    from resource import RUSAGE_THREAD, getrusage

# A lap this short cannot have left the CPU and come back, so it is not worth the slower clocks.
_BRIEF_NS = 30_000
_CLOCK_JITTER_NS = 15_000

Label = tuple[str, str]  # A span's kind and name.


class Account:
    """Self time. With `children`, hooked calls made while it is charged get accounts of their own."""

    __slots__ = ("blocked_ns", "calls", "children", "label", "loader", "queued_ns", "wall_ns")
    owner: Account | None = None  # For a line's account, the span that the line runs in.

    def __init__(
        self,
        label: Label = ("", ""),
        children: dict[Label, Account] | None = None,
        loader: str | None = None,
    ) -> None:
        self.label = label
        self.children = children
        self.loader = loader  # Set while a dataset's code runs, to notice loaders inside it.
        self.calls = self.wall_ns = self.queued_ns = self.blocked_ns = 0


class SchedulerStats:
    """The kernel's counters for one thread."""

    def __init__(self, thread_id: int, pid: int | str = "self") -> None:
        self._identity: os.stat_result | None = None
        self._descriptor = -1
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                self._descriptor = os.open(f"/proc/{pid}/task/{thread_id}/schedstat", os.O_RDONLY)
                self._identity = os.fstat(self._descriptor)

    def read(self) -> tuple[int, int] | None:
        """Nanoseconds on a CPU, and waiting for one."""
        if sys.platform == "linux" and self._identity:
            try:
                cpu_ns, queued_ns, timeslices = pread(self._descriptor, 64, 0).split()
                # Sandboxes give a file of zeros.
                return (int(cpu_ns), int(queued_ns)) if timeslices != b"0" else None
            except (OSError, ValueError):
                self.close()
        return None

    def close(self) -> None:
        """If the job has closed our descriptor, its number may by now be one of the job's files."""
        with contextlib.suppress(OSError):
            if self._identity and os.path.samestat(self._identity, os.fstat(self._descriptor)):
                os.close(self._descriptor)
        self._identity = None

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not finalizing():
            self.close()


class Stopwatch:
    def __init__(self) -> None:
        self.account = Account()
        self.long_laps = 0
        self.witness: Callable[[Account, Account, Any, Any], None] | None = None  # Told of each hooked call.
        self._scheduler = SchedulerStats(threading.get_native_id())
        counters = self._scheduler.read()
        self.sees_run_queue = counters is not None
        self.queued_total_ns = counters[1] if counters else 0
        self._sleeps = -1
        self.since_ns = perf_counter_ns()
        self._off_cpu_total_ns = self.since_ns - thread_time_ns()

    def switch(self, account: Account) -> Account:
        """Charge the time since the last switch, and from now on charge `account`. Returns the previous one."""
        now_ns = perf_counter_ns()
        previous = self.account
        lap_ns = now_ns - self.since_ns
        previous.wall_ns += lap_ns
        self.account = account
        self.since_ns = now_ns
        if lap_ns > _BRIEF_NS:
            self.long_laps += 1
            off_cpu_total_ns = now_ns - thread_time_ns()
            off_cpu_ns = off_cpu_total_ns - self._off_cpu_total_ns
            self._off_cpu_total_ns = off_cpu_total_ns
            if off_cpu_ns > _CLOCK_JITTER_NS:
                self._split(previous, min(off_cpu_ns, lap_ns))
            # Those clocks take microseconds, which are nobody's. Any longer, and we were preempted.
            resumed_ns = perf_counter_ns()
            if resumed_ns - now_ns < _BRIEF_NS:
                self.since_ns = resumed_ns
        return previous

    def _split(self, account: Account, off_cpu_ns: int) -> None:
        queued_ns = 0
        if sys.platform == "linux" and (counters := self._scheduler.read()):
            sleeps = getrusage(RUSAGE_THREAD).ru_nvcsw
            # A thread that never slept was not blocked, even if a hypervisor took the time unseen.
            queued_ns = min(off_cpu_ns, counters[1] - self.queued_total_ns) if sleeps != self._sleeps else off_cpu_ns
            self._sleeps, self.queued_total_ns = sleeps, counters[1]
        account.queued_ns += queued_ns
        account.blocked_ns += off_cpu_ns - queued_ns


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.stopwatch = Stopwatch()


this_thread = _ThreadState()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=this_thread.__init__)  # type: ignore[misc]
