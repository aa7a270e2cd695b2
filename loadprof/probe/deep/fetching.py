"""Fetch marked batches under the profiler, and the others bare, to see how much the profiler slows them."""

from __future__ import annotations

from typing import Any

from loadprof.probe.config import session
from loadprof.probe.counting import count_samples
from loadprof.probe.deep.inspector import inspected, inspector
from loadprof.probe.deep.marks import Mark, unmarked
from loadprof.probe.fetching import Fetch, FetchMeter
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.recording import events


class InspectingMeter(FetchMeter):
    """Its pacer never advances, so every fetch comes to `timed_fetch`."""

    _mark: Mark | None = None
    _is_warm = False

    def collate(self, samples: Any) -> Any:
        if self._counts_items:
            self.samples = len(samples)
        return inspected(events.COLLATE, self._mark, self.collate_function)(samples)

    def timed_fetch(self, fetch: Fetch, fetcher: Any, index: Any, samples: int) -> Any:
        index, mark = unmarked(index)
        self.samples = len(index) if self.counts_indices and type(index) is list else 0
        self._mark, chosen = mark, inspector()
        if chosen is None:
            return fetch(fetcher, index)
        if mark:
            roots = fetcher.dataset, getattr(fetcher, "dataset_iter", None), self.collate_function
            chosen.prepare(self._loader, self._worker is not None, *roots)
        elif self._worker is not None:
            chosen.rest()
        account = Account(loader=self._loader)
        outer = this_thread.stopwatch.switch(account)
        try:
            batch = chosen.fetch(mark, fetch, fetcher, index) if mark else fetch(fetcher, index)
        finally:
            this_thread.stopwatch.switch(outer)
        self.samples = self.samples or count_samples(batch)
        if mark or self._is_warm:
            chosen.count(self._loader, bool(mark), self.samples, account.wall_ns - account.queued_ns)
            chosen.save_if_due()
        self._is_warm = True
        if self.sender:
            self.sender.expect(batch, self.samples, 0, mark)
        return batch


def meter_class() -> type[FetchMeter]:
    return InspectingMeter if session.options.is_deep else FetchMeter
