"""Measure fetches, in a worker or in the consumer's own process."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter_ns, thread_time_ns
from typing import Any

from loadprof.probe import transport
from loadprof.probe.counting import count_samples
from loadprof.probe.detail import Detailer, Schedule
from loadprof.probe.failures import record_failure
from loadprof.probe.gauge import Gauge
from loadprof.probe.journal import journal
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.recording.events import SLOW

_ASSUMED_SAMPLES = 64  # Until a batch has been seen.

# Loaders whose dataset iterates another loader. Only a timed call can leave out the inner one's time.
outer_loaders: set[str] = set()


@dataclass(eq=False)
class Tag:
    """Stands in for an iterator's collate function, which reaches the workers under every start method."""

    collate: Callable[[Any], Any]
    loader: str
    epoch: int
    consumer_pid: int
    batches_before: int
    meter: FetchMeter | None = None

    def __call__(self, samples: Any) -> Any:
        return self.collate(samples)


class FetchMeter:
    """Stands in for one fetcher's collate function, which is where loading ends and collation begins."""

    def __init__(self, tag: Tag, iterable: bool, batched: bool, worker: int | None) -> None:
        # A persistent worker gets a new fetcher for each epoch.
        previous, loader = tag.meter, tag.loader
        self.epoch: int = previous.epoch + 1 if previous else tag.epoch
        self.schedule: Schedule = previous.schedule if previous else Schedule(tag.batches_before)
        self.samples = 0
        self._loader, self._collate_function, self._worker = loader, tag.collate, worker
        # `__getitems__` may return one stacked batch, and an iterable dataset may run out early.
        self._counts_indices, self._counts_items = not iterable, iterable and batched
        self._sender = None
        if worker is not None:
            journal.open(worker, loader, tag.consumer_pid)
            self._sender = transport.start_sender(loader, worker)
            self._handoff = Gauge(loader, "handoff", self.epoch)
            used = (0, 0) if previous else (thread_time_ns(), this_thread.stopwatch.queued_total_ns)
            journal.table(loader, "ready").extend((self.epoch, worker, perf_counter_ns(), *used))
        self._detailer = Detailer(loader, self.epoch, self.schedule, in_worker=worker is not None)
        self._detailed = False
        self._load = Gauge(loader, "load", self.epoch)
        self._collate = Gauge(loader, "collate", self.epoch)
        tag.meter = self

    def create_fetcher(self, create: Callable[[], Any]) -> Any:
        """An iterable dataset's `__iter__` runs in here."""
        opening = Gauge(self._loader, "load", self.epoch)
        opening.start()
        try:
            return create()
        finally:
            opening.finish(0)

    def fetch(self, fetch: Callable[[Any, Any], Any], fetcher: Any, index: Any) -> Any:
        load, sender = self._load, self._sender
        if sender and self._handoff.running:
            self._handoff.finish(self.samples)
        self._detailed = self.schedule.is_due(load.period_ns, self.samples or _ASSUMED_SAMPLES) and bool(
            self._detailer.open(fetcher.dataset, getattr(fetcher, "dataset_iter", None), self._collate_function)
        )
        self.samples = len(index) if self._counts_indices and type(index) is list else 0
        try:
            if self._detailed:
                load.start(self._detailer.account())
            else:
                load.start(Account(loader=self._loader) if self._loader in outer_loaders else None)
            batch = fetch(fetcher, index)
        except BaseException as error:
            self._finish(None)
            if isinstance(error, Exception) and not isinstance(error, StopIteration):
                record_failure(self._loader, self._worker, error)
            journal.flush()  # A persistent worker may never get another turn.
            raise
        self._finish(batch)
        if sender:
            sender.expect(batch, self.samples)
            if perf_counter_ns() > journal.flush_due_ns:
                journal.flush()
            self._handoff.start()
        return batch

    def __call__(self, samples: Any) -> Any:
        if self._load.running:
            self._load.stop()
            if self._counts_items:
                self.samples = len(samples)
            self._collate.start(self._detailer.account() if self._detailed else None)
        return self._collate_function(samples)

    def _finish(self, batch: Any) -> None:
        load, collate = self._load, self._collate
        if collate.running:
            collate.stop()
            self.samples = self.samples or count_samples(batch)
        elif load.running:
            load.stop()
        if load.account or collate.account:
            self._record(load)
            self._record(collate)
        if self._detailed:
            self._detailer.close()

    def _record(self, gauge: Gauge) -> None:
        if account := gauge.account:
            if self._detailed:
                self._detailer.record(gauge, account, self.samples)
            else:
                gauge.record(account, self.samples)
            if gauge.stratum == SLOW:
                self.schedule.saw_stall(account.wall_ns, caught=self._detailed)
