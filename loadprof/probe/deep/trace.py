"""torch's profiler while the window is open, beside the times of our own spans."""

from __future__ import annotations

import functools
import sys
import threading
from collections import defaultdict
from time import perf_counter_ns
from typing import Any

from loadprof.probe import spans
from loadprof.probe.deep.inspector import Inspector
from loadprof.probe.deep.marks import Mark
from loadprof.probe.detail import Detailer, Schedule
from loadprof.probe.hooks import Function
from loadprof.probe.journal import guarded, notify
from loadprof.probe.stopwatch import this_thread
from loadprof.profilers import kineto
from loadprof.profilers.operators import TorchProfiler
from loadprof.recording import events


class _Keeping(TorchProfiler):
    def _clear(self) -> None:
        super()._clear()
        self.activities: list[kineto.Activity] = []

    def take(self, activities: list[kineto.Activity]) -> None:
        self.activities += activities


class TraceInspector(Inspector):
    def __init__(self) -> None:
        super().__init__()
        self._profiler = _Keeping()
        self._thread: threading.Thread | None = None
        self._detailers: dict[str, Detailer] = {}
        self._roots: tuple[Any, ...] = ()
        spans.timeline.intervals = []
        self._has_torch = "torch" in sys.modules
        if self._has_torch:
            _respect_the_jobs_profiler()

    def prepare(self, loader: str, in_worker: bool, *roots: Any) -> None:
        if loader not in self._detailers:
            self._detailers[loader] = Detailer(loader, 0, Schedule(0, None), in_worker)
        self._roots = roots

    def fetch(self, mark: Mark, fetch: Function, fetcher: Any, index: Any) -> Any:
        detailer, roots, self._roots = self._detailers[mark.loader], self._roots, ()
        is_open = detailer.open(*roots)
        root = detailer.account()
        outer = this_thread.stopwatch.switch(root)
        try:
            return self.run(events.FETCH, mark, fetch, fetcher, index)
        finally:
            this_thread.stopwatch.switch(outer)
            spans.merge_flat(outer, root)
            if is_open:
                detailer.close()

    def waited(self, mark: Mark | None, asked_ns: int) -> None:
        spans.timeline.add((events.PART, events.NEXT), asked_ns, mark)

    def save_if_due(self) -> None:
        """Not while it runs, which would put gaps in the trace."""

    def rest(self) -> None:
        self._stop_profiler()
        super().rest()

    def _run(self, part: str, mark: Mark, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        if self._thread is None and part in (events.SAMPLER, events.FETCH):
            self._thread = threading.current_thread()
            self._start_profiler()
        started_ns = perf_counter_ns()
        try:
            return function(*args, **kwargs)
        finally:
            spans.timeline.add((events.PART, part), started_ns, mark)

    @guarded("torch's profiler")
    def _start_profiler(self) -> None:
        spans.timeline.is_on = True
        if self._has_torch:
            self._profiler.start()

    @guarded("torch's profiler")
    def _stop_profiler(self) -> None:
        if self._thread is threading.current_thread():
            self._thread = None
            spans.timeline.is_on = False
            self._profiler.stop()

    def _events(self) -> list[Any]:
        intervals, spans.timeline.intervals = spans.timeline.intervals, []
        activities, self._profiler.activities = self._profiler.activities, []
        by_thread = defaultdict(list)
        for thread, label, started_ns, ended_ns, mark in intervals:
            by_thread[thread].append((*label, started_ns, ended_ns, "/".join(map(str, mark or ()))))
        lanes = [events.Intervals(thread.native_id or 0, thread.name, rows) for thread, rows in by_thread.items()]
        return [*lanes, events.Activities(activities)]


@functools.cache
def _respect_the_jobs_profiler() -> None:
    """From the start, since one that is still warming up does not show as running."""
    kineto.session.complain = notify
    kineto.session.give_way_to_the_job()


INSPECTOR = TraceInspector
