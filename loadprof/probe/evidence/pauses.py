"""Time Python's full garbage collections, and cause none."""

from __future__ import annotations

import gc
from time import perf_counter_ns

from loadprof.probe.journal import journal

_LEAST_NS = 5_000_000
_GRACE = 2  # Collections of the middle generation: some thousands of objects, which is more than the probe makes.


class _Watch:
    def __init__(self) -> None:
        self.loader, self.in_worker, self._started_ns = "", False, 0
        self.longest = (0, 0)  # How long it took, and when it began.
        self.thresholds_to_restore: dict[tuple[int, ...], tuple[int, int, int]] = {}

    def on_collection(self, phase: str, info: dict[str, int]) -> None:
        if not info["generation"]:
            return
        if info["generation"] > 1 and (own := self.thresholds_to_restore.pop(gc.get_threshold(), None)):
            gc.set_threshold(*own)
        now_ns = perf_counter_ns()
        if phase == "start":
            self._started_ns = now_ns
        elif self._started_ns and now_ns - self._started_ns > _LEAST_NS:
            row = int(self.in_worker), 1, self._started_ns, now_ns - self._started_ns
            journal.table(self.loader, "collections").extend(row)
            self.longest = max(self.longest, (now_ns - self._started_ns, self._started_ns))


_watch = _Watch()


def watch_pauses(loader: str, in_worker: bool) -> None:
    """A consumer's go under whichever of its loaders began last."""
    _watch.loader, _watch.in_worker = loader, in_worker
    if _watch.on_collection not in gc.callbacks:
        gc.callbacks.append(_watch.on_collection)


def allow_for_own_objects() -> None:
    """A worker may inherit a full collection that is nearly due, and would never get there but for the probe."""
    own = gc.get_threshold()
    gc.set_threshold(*own[:2], max(own[2], gc.get_count()[2] + _GRACE))
    _watch.thresholds_to_restore = {gc.get_threshold(): own}


def explains_stall(wall_ns: int) -> bool:
    """Whether a stall that has just ended was mostly this process's longest collection."""
    pause_ns, started_ns = _watch.longest
    return 2 * pause_ns > wall_ns and perf_counter_ns() - started_ns < 2 * wall_ns


def stop_watching_pauses() -> None:
    if _watch.on_collection in gc.callbacks:
        gc.callbacks.remove(_watch.on_collection)
