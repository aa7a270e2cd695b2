"""Measure fetches, in a worker or in the consumer's own process."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter_ns, thread_time_ns
from typing import Any

from loadprof.probe import transport
from loadprof.probe.counting import count_samples
from loadprof.probe.detail import Detailer, Schedule
from loadprof.probe.failures import hide_own_frames, record_failure
from loadprof.probe.gauge import Gauge, Pacer
from loadprof.probe.journal import journal
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.recording.events import SLOW

Fetch = Callable[[Any, Any], Any]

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
    usual_samples: int | None  # What the consumer takes a batch to hold, unless it is told otherwise.
    pins: bool
    folder: str
    meter: FetchMeter | None = None

    def __call__(self, samples: Any) -> Any:
        return self.collate(samples)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Under the Python API, this is how the probe gets into a worker that was not forked."""
        vars(self).update(state)
        importlib.import_module("loadprof.probe.torch_seams").start_recording(self.folder)


class FetchMeter:
    """For one fetcher, which is given `collate` as its collate function: that is where loading ends."""

    def __init__(self, tag: Tag, iterable: bool, batched: bool, worker: int | None) -> None:
        # A persistent worker gets a new fetcher for each epoch.
        previous, loader = tag.meter, tag.loader
        self.epoch: int = previous.epoch + 1 if previous else tag.epoch
        self.schedule: Schedule = previous.schedule if previous else Schedule(tag.batches_before)
        self.samples = 0
        self.pacer = Pacer()
        self._load = Gauge(loader, "load", self.epoch)
        self._collate_started_ns = self.slow_ns = 0
        # `__getitems__` may return one stacked batch, and an iterable dataset may run out early.
        self.counts_indices, self._counts_items = not iterable, iterable and batched
        self.sender = None
        self._loader, self.collate_function, self._worker = loader, tag.collate, worker
        self._collate = Gauge(loader, "collate", self.epoch)
        self._pin = Gauge(loader, "pin", self.epoch) if tag.pins and worker is None else None
        self._detailer = Detailer(loader, self.epoch, self.schedule, in_worker=worker is not None)
        self._detailed = False
        self._loaded: Account | None = None
        if worker is not None:
            journal.open(worker, loader, tag.consumer_pid)
            self.sender = transport.start_sender(loader, worker, self.epoch, tag.usual_samples)
            used = (0, 0) if previous else (thread_time_ns(), this_thread.stopwatch.queued_total_ns)
            journal.table(loader, "ready").extend((self.epoch, worker, perf_counter_ns(), *used))
        tag.meter = self

    def create_fetcher(self, create: Callable[[], Any]) -> Any:
        """An iterable dataset's `__iter__` runs in here."""
        opening = Gauge(self._loader, "load", self.epoch)
        opening.start(Account(loader=self._loader))
        try:
            return create()
        finally:
            opening.record(opening.stop(), 0, 1)

    def collate(self, samples: Any) -> Any:
        if self._counts_items:
            self.samples = len(samples)
        if self._load.running:
            self._loaded = self._load.stop()
            self._collate.start(self._detailer.account() if self._detailed else None)
        else:
            self._collate_started_ns = perf_counter_ns()
        return self.collate_function(samples)

    def timed_fetch(self, fetch: Fetch, fetcher: Any, index: Any, samples: int) -> Any:
        schedule = self.schedule
        weight = self.pacer.advance(may_skip=self._loader not in outer_loaders and not schedule.is_hunting())
        self._detailed = schedule.is_due(weight, self.pacer.period_ns, self.samples) and bool(
            self._detailer.open(fetcher.dataset, getattr(fetcher, "dataset_iter", None), self.collate_function)
        )
        self.samples, self._loaded = samples, None
        try:
            self._load.start(self._detailer.account() if self._detailed else Account(loader=self._loader))
            batch = fetch(fetcher, index)
        except BaseException:
            self.samples = 0
            self._record_parts(self._stop_parts(), weight)
            raise
        parts = self._stop_parts()
        self.samples = self.samples or count_samples(batch)
        self._record_parts(parts, weight)
        self.slow_ns = max(self._load.slow_ns, self._collate.slow_ns)
        if self.sender:
            self.sender.expect(batch, self.samples, weight)
        if self._pin:
            transport.in_transit.pinning = self._pin, self.samples, weight, None
        return batch

    def _stop_parts(self) -> list[tuple[Gauge, Account]]:
        parts = [(self._load, self._loaded)] if self._loaded else []
        return parts + [(gauge, gauge.stop()) for gauge in (self._load, self._collate) if gauge.running]

    def _record_parts(self, parts: list[tuple[Gauge, Account]], weight: int) -> None:
        try:
            for gauge, account in parts:
                (self._detailer.record if self._detailed else Gauge.record)(gauge, account, self.samples, weight)
                if gauge.stratum == SLOW:
                    self._saw_stall(account.wall_ns, caught=self._detailed)
        finally:
            if self._detailed:
                self._detailer.close()

    def stalled(self, started_ns: int) -> None:
        """After an untimed fetch that was slow. All of it goes to its longer part."""
        in_collate = perf_counter_ns() - self._collate_started_ns > self._collate_started_ns - started_ns
        gauge = self._collate if in_collate else self._load
        self._saw_stall(gauge.record_stall(started_ns, self.samples), caught=False)

    def coasted(self, sampler: Gauge, asked_ns: int) -> None:
        """After a batch that no wrapper saw. If it stalled, it is taken to have done so where others have."""
        if perf_counter_ns() - asked_ns > self.slow_ns:
            gauge = max((self._load, self._collate, sampler), key=lambda gauge: gauge.stalled_ns)
            seen_ns = gauge.stalled_ns
            wall_ns = gauge.record_stall(asked_ns, 1 if gauge is sampler else self.samples)
            gauge.stalled_ns = seen_ns  # A guess is no evidence for the next one.
            if gauge is not sampler:
                self._saw_stall(wall_ns, caught=False)

    def _saw_stall(self, wall_ns: int, caught: bool) -> None:
        self.schedule.saw_stall(wall_ns, caught)
        if self.schedule.is_hunting():
            self.pacer.hurry()

    def failed(self, error: BaseException) -> None:
        if isinstance(error, Exception) and not isinstance(error, StopIteration):
            record_failure(self._loader, self._worker, error)
        journal.flush()  # A persistent worker may never get another turn.


def metered(original: Fetch) -> Fetch:
    """Wraps a fetcher class's `fetch`. An untimed batch runs only these lines and `FetchMeter.collate`."""

    def fetch(fetcher: Any, index: Any) -> Any:
        meter: FetchMeter | None = fetcher._loadprof
        if meter is None:
            return original(fetcher, index)
        sender, pacer = meter.sender, meter.pacer
        if sender and sender.handoff.running:
            sender.end_handoff()
        samples = len(index) if meter.counts_indices and type(index) is list else 0
        try:
            if pacer.skip:
                pacer.skip -= 1
                meter.samples = samples
                started_ns = perf_counter_ns()
                batch = original(fetcher, index)
                if not meter.samples:
                    meter.samples = count_samples(batch)
                if perf_counter_ns() - started_ns > meter.slow_ns:
                    meter.stalled(started_ns)
                if sender and meter.samples != sender.usual_samples:
                    sender.expect(batch, meter.samples, 0)
            else:
                batch = meter.timed_fetch(original, fetcher, index, samples)
        except BaseException as error:
            meter.failed(error)
            hide_own_frames(error)
            raise
        if sender:
            sender.samples += meter.samples
        return batch

    return fetch
