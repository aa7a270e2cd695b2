"""Time Python's full garbage collections."""

from __future__ import annotations

import gc
from time import perf_counter_ns

from loadprof.probe.journal import journal

_LEAST_NS = 5_000_000


class _Watch:
    def __init__(self) -> None:
        self.loader, self.in_worker, self._started_ns = "", False, 0

    def on_collection(self, phase: str, info: dict[str, int]) -> None:
        if not info["generation"]:
            return
        now_ns = perf_counter_ns()
        if phase == "start":
            self._started_ns = now_ns
        elif self._started_ns and now_ns - self._started_ns > _LEAST_NS:
            row = int(self.in_worker), self._started_ns, now_ns - self._started_ns
            journal.table(self.loader, "collections").extend(row)


_watch = _Watch()


def watch_pauses(loader: str, in_worker: bool) -> None:
    """A consumer's go under whichever of its loaders began last."""
    _watch.loader, _watch.in_worker = loader, in_worker
    if _watch.on_collection not in gc.callbacks:
        gc.callbacks.append(_watch.on_collection)


def stop_watching_pauses() -> None:
    if _watch.on_collection in gc.callbacks:
        gc.callbacks.remove(_watch.on_collection)
