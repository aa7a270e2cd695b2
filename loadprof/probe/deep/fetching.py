"""Fetch marked batches under the profiler, and the others bare, to see how much the profiler slows them."""

from __future__ import annotations

from typing import Any

from loadprof.probe.counting import count_samples
from loadprof.probe.deep.inspector import Fetched, inspected, inspector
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
        fetched = chosen.fetched.setdefault(self._loader, Fetched())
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
        work_ns = account.wall_ns - account.queued_ns
        if mark:
            fetched.batches += 1
            fetched.samples += self.samples
            fetched.work_ns += work_ns
            chosen.save_if_due()
        elif self._is_warm and not fetched.batches:
            fetched.plain_samples += self.samples
            fetched.plain_work_ns += work_ns
        self._is_warm = True
        if self.sender:
            self.sender.expect(batch, self.samples, 0, mark)
        return batch
