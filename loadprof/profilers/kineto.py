"""The one session of torch's profiler that a process can have, shared by all who want it.

This is the layer under `torch.profiler.profile`, whose first start imports the compiler and takes seconds.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from loadprof.messages import say
from loadprof.profilers.environment import default_variable

# Name, device, thread or stream, start and end on the monotonic clock.
Activity = tuple[str, str, int, int, int]
Listener = Callable[[list[Activity]], None]

_SILENT = "6"


class Session:
    def __init__(self) -> None:
        self.complain: Callable[[str], None] = functools.cache(say)
        self._used_cuda = self._is_unusable = False
        self._users_profile: Any = None
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._pause, after_in_parent=self._resume, after_in_child=self._in_child)

    def _forget(self) -> None:
        self._lock = threading.RLock()
        self._listeners: list[Listener] = []
        self._thread = 0
        self._profile: Any = None
        self._unpatch: Callable[[], None] | None = None

    def join(self, listener: Listener) -> None:
        with self._lock:
            if self._listeners and self._thread != threading.get_ident():
                self.complain(
                    "torch's profiler follows one thread at a time, so other threads' operators are left out."
                )
                return
            self._pause()
            self._listeners.append(listener)
            self._thread = threading.get_ident()
            self._resume()

    def leave(self, listener: Listener) -> None:
        with self._lock:
            if listener in self._listeners and self._thread == threading.get_ident():
                self._pause()
                self._listeners.remove(listener)
                self._resume()

    def give_way_to_the_job(self) -> Callable[[], None]:
        """Of two sessions, the later one empties the earlier. Returns what undoes this."""
        profile = importlib.import_module("torch.autograd.profiler").profile
        prepare = profile._prepare_trace

        def prepare_trace(theirs: Any) -> None:
            if theirs is not self._profile:
                self._pause()
                self._users_profile = theirs
            prepare(theirs)

        profile._prepare_trace = prepare_trace
        return lambda: setattr(profile, "_prepare_trace", prepare)

    def _resume(self) -> None:
        if not self._listeners or self._profile or self._thread != threading.get_ident():
            return
        torch = importlib.import_module("torch")
        theirs = self._users_profile
        if torch.autograd._profiler_enabled() or (theirs is not None and theirs.kineto_results is None):
            self.complain("the job's own torch profiler is running, so operators are left to it.")
        elif self._is_unusable:
            self.complain("a worker forked after CUDA was profiled cannot be profiled, so its operators are left out.")
        else:
            uses_cuda = torch.cuda.is_initialized()
            self._used_cuda |= uses_cuda
            self._users_profile = None
            self._profile = torch.autograd.profiler.profile(use_kineto=True, use_device="cuda" if uses_cuda else None)
            self._unpatch = self.give_way_to_the_job()
            with default_variable("KINETO_LOG_LEVEL", _SILENT):  # It would log each start and stop.
                self._profile.__enter__()

    def _pause(self) -> None:
        if self._profile is None or self._thread != threading.get_ident() or sys.is_finalizing():
            return
        profile, self._profile = self._profile, None
        profile.__exit__(None, None, None)
        if self._unpatch:
            self._unpatch()
        offset_ns = time.time_ns() - time.perf_counter_ns()
        activities = [_activity(event, offset_ns) for event in profile.kineto_results.events()]
        for listener in self._listeners:
            listener(activities)

    def _in_child(self) -> None:
        self._is_unusable = self._used_cuda or self._profile is not None
        self._forget()


def _activity(event: Any, offset_ns: int) -> Activity:
    kind = event.device_type().name.lower()
    device = kind if kind == "cpu" else f"{kind}:{event.device_index()}"
    start_ns = event.start_ns() - offset_ns
    return event.name(), device, event.device_resource_id(), start_ns, start_ns + max(0, event.duration_ns())


session = Session()
