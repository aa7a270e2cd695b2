"""cProfile around the work for marked batches. Waiting for work, or for a worker, is never inside."""

from __future__ import annotations

from typing import Any

from loadprof.probe.deep.inspector import Inspector
from loadprof.probe.deep.marks import Mark
from loadprof.probe.hooks import Function
from loadprof.profilers.calls import CallsProfiler
from loadprof.recording import events


class CallsInspector(Inspector):
    def __init__(self) -> None:
        super().__init__()
        self._profiler = CallsProfiler()

    def _run(self, part: str, mark: Mark, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        return self._profiler.run(function, *args, **kwargs)

    def _events(self) -> list[Any]:
        return [events.CallTimes(self._profiler.tally().rows())]


INSPECTOR = CallsInspector
