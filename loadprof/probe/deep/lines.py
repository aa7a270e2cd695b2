"""line_profiler around the work for marked batches, on the functions that the targets turn out to run."""

from __future__ import annotations

import linecache
import sys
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
        for (file, first, name, line), (hits, ns) in self._profiler.tally().items():
            lines.count((file, first, name, line), hits, ns, inner.get((file, first, line), [0])[0])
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


INSPECTOR = LinesInspector
