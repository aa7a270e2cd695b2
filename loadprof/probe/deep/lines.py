"""line_profiler around the work for marked batches, on the functions that the targets turn out to run."""

from __future__ import annotations

import linecache
import sys
from operator import mul
from time import thread_time_ns
from typing import Any

from loadprof.probe.config import session
from loadprof.probe.deep.following import Follower
from loadprof.probe.deep.inspector import Inspector
from loadprof.probe.deep.marks import Mark
from loadprof.probe.deep.scopes import COLLATE, DATASET, SAMPLER, Scopes
from loadprof.probe.hooks import Function
from loadprof.probe.journal import guarded
from loadprof.probe.user_code import is_user_file
from loadprof.profilers.lines import LinesProfiler, line_profiler
from loadprof.profilers.tally import Tally
from loadprof.recording import events
from loadprof.recording.redaction import redact_source

_SCOPES = {events.FETCH: DATASET, events.POOL: DATASET, events.COLLATE: COLLATE, events.SAMPLER: SAMPLER}


class LinesInspector(Inspector):
    def __init__(self) -> None:
        try:
            line_profiler()
        except ImportError:
            raise ImportError(f"it needs `{sys.executable} -m pip install line_profiler`") from None
        super().__init__()
        self._profiler = LinesProfiler()
        self._scopes = Scopes(session.options.targets)
        self._follower = Follower(self._scopes, guarded("following functions")(self._profiler.watch))
        self._sources_saved = 0
        self._call_costs_ns = _call_costs_ns()

    @guarded("finding transforms")
    def prepare(self, loader: str, in_worker: bool, *roots: Any) -> None:
        self._scopes.search(loader, *roots)

    def _run(self, part: str, mark: Mark, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        if part not in _SCOPES:
            return function(*args, **kwargs)
        return self._profiler.run(self._follower.run, _SCOPES[part], function, *args, **kwargs)

    def _events(self) -> list[Any]:
        follower, lines = self._follower, Tally()
        inner = Tally().merge(follower.inner)
        small_calls = follower.small_calls()
        for (file, first, name, line), (hits, ns) in self._profiler.tally().items():
            counts = small_calls.get((file, first, line), (0, 0))
            added_ns = round(sum(map(mul, counts, self._call_costs_ns)))
            lines.count((file, first, name, line), hits, ns, inner.get((file, first, line), [0])[0], added_ns)
        new, self._sources_saved = list(follower.followed.values())[self._sources_saved :], len(follower.followed)
        sources = []
        for code, scope in new:
            last = max((line or 0 for *_, line in code.co_lines()), default=0)
            text = "".join(linecache.getlines(code.co_filename)[code.co_firstlineno - 1 : last])
            sources.append(
                events.Source(
                    code.co_filename, code.co_firstlineno, scope, is_user_file(code.co_filename), redact_source(text)
                )
            )
        times = events.LineTimes(lines.rows(), follower.routes.rows(), follower.decoding.rows(), sorted(follower.seen))
        return [*sources, times]


def _call_costs_ns() -> tuple[float, float]:
    """What the profilers add to a Python call and to a native one. A line with thousands would seem far hotter."""
    source = "def python(): return sum(1 for _ in range(500))\ndef native(): return [abs(1) for _ in range(500)]"
    trials: dict[str, Any] = {}
    exec(compile(source, "calibration.py", "exec"), trials)
    profiler = LinesProfiler()
    follower = Follower(Scopes([DATASET]), profiler.watch)

    def fastest_ns(*call: Any) -> int:
        timings = []
        for _ in range(5):
            started_ns = thread_time_ns()
            call[0](*call[1:])
            timings.append(thread_time_ns() - started_ns)
        return min(timings)

    python, native = (
        max(0, fastest_ns(profiler.run, follower.run, DATASET, trial) - fastest_ns(trial)) / 500
        for trial in (trials["python"], trials["native"])
    )
    return python, native


INSPECTOR = LinesInspector
