"""Fetch marked batches under the profiler, and the others bare, to see how much the profiler slows them."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from loadprof.probe.board import STARTED, USUAL
from loadprof.probe.config import session
from loadprof.probe.counting import count_samples
from loadprof.probe.deep.inspector import inspected, inspector
from loadprof.probe.deep.marks import Mark, unmarked
from loadprof.probe.evidence.samples import goes_index_by_index
from loadprof.probe.fetching import Fetch, FetchMeter
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.recording import events


class InspectingMeter(FetchMeter):
    """Its pacer never advances, so every fetch comes to `timed_fetch`."""

    _mark: Mark | None = None
    _is_warm = False

    def _prepare(self, dataset: Any) -> None:
        """Until a batch's usual time is known, only stamps tell a slow one from a hang."""
        self.stamps = self.counts_indices and self._batched and goes_index_by_index(dataset)

    def look_at_samples(self, started_ns: int, dataset: Any) -> None:
        """Naming slow samples is left to `run`."""

    def collate(self, samples: Any) -> Any:
        if self._counts_items:
            self.samples = len(samples)
        return inspected(events.COLLATE, self._mark, self.collate_function)(samples)

    def timed_fetch(self, fetch: Fetch, fetcher: Any, index: Any, samples: int) -> Any:
        index, mark = unmarked(index)
        self.samples = len(index) if self.counts_indices and type(index) is list else samples
        self._mark, chosen = mark, inspector()
        if chosen is None:
            return fetch(fetcher, index)
        if mark:
            roots = fetcher.dataset, getattr(fetcher, "dataset_iter", None), self.collate_function
            chosen.prepare(self._loader, self._worker is not None, *roots)
        elif self._worker is not None:
            self._off_the_clock(chosen.rest)
        account = Account(loader=self._loader)
        outer = this_thread.stopwatch.switch(account)
        try:
            batch = chosen.fetch(mark, fetch, fetcher, index) if mark else fetch(fetcher, index)
        finally:
            this_thread.stopwatch.switch(outer)
        self.samples = self.samples or count_samples(batch)
        self.slot.words[USUAL], self.stamps = account.wall_ns, False
        if mark or self._is_warm:
            chosen.count(self._loader, bool(mark), self.samples, account.wall_ns - account.queued_ns)
            self._off_the_clock(chosen.save_if_due)
        self._is_warm = True
        if self.sender:
            self.sender.expect(batch, self.samples, 0, mark)
        return batch

    def _off_the_clock(self, save: Callable[[], None]) -> None:
        """Saving a large profile takes seconds, and is no hang of the job's."""
        self.slot.words[STARTED] = 0
        save()
        self.slot.words[STARTED] = perf_counter_ns()


def meter_class() -> type[FetchMeter]:
    return InspectingMeter if session.options.is_deep else FetchMeter
