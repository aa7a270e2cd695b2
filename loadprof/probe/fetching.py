"""Measure fetches, in a worker or in the consumer's own process."""

from __future__ import annotations

import os
from collections.abc import Callable
from time import perf_counter_ns, thread_time_ns
from typing import Any

from loadprof.probe import board, transport
from loadprof.probe.board import BATCHES, MOST_INDICES, STARTED, USUAL, Stamped
from loadprof.probe.counting import count_samples
from loadprof.probe.detail import Detailer, Schedule
from loadprof.probe.evidence import starting
from loadprof.probe.evidence.beginning import EARLY_EPOCHS
from loadprof.probe.evidence.examiner import Examination, Opening
from loadprof.probe.evidence.growth import Copying, watch_levels
from loadprof.probe.evidence.pauses import allow_for_own_objects, explains_stall, watch_pauses
from loadprof.probe.evidence.samples import SLOW_SAMPLE_NS, SlowSamples, goes_index_by_index
from loadprof.probe.failures import hide_own_frames, record_failure
from loadprof.probe.gauge import Gauge, Pacer
from loadprof.probe.journal import journal, own_time
from loadprof.probe.stacks import offer_stacks
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.probe.tag import Tag
from loadprof.recording.events import SLOW

Fetch = Callable[[Any, Any], Any]

# Between two samples the caches are cold, and noting when one begins takes 3 µs.
_WORTH_STAMPING_NS = 800_000
_ALWAYS_STAMPED_BATCHES = 8
_LOGGED_FETCHES = 500  # For the timeline. Later, it has the timed ones and the stalls.

# Loaders whose dataset iterates another loader. Only a timed call can leave out the inner one's time.
outer_loaders: set[str] = set()


class FetchMeter:
    """For one fetcher, which is given `collate` as its collate function: that is where loading ends."""

    def __init__(self, tag: Tag, iterable: bool, batched: bool, worker: int | None) -> None:
        # A persistent worker gets a new fetcher for each epoch.
        previous, loader = tag.meter, tag.loader
        self.epoch: int = previous.epoch + 1 if previous else tag.epoch
        self.schedule: Schedule = previous.schedule if previous else Schedule(tag.batches_before, worker)
        self.samples = 0
        self.pacer = Pacer()
        self._load = Gauge(loader, "load", self.epoch)
        self._collate_started_ns = self.slow_ns = 0
        # `__getitems__` may return one stacked batch, and an iterable dataset may run out early.
        self.counts_indices, self._counts_items = not iterable, iterable and batched
        self.sender: Any = tag.threads
        self.fetches_left = 0
        self._loader, self.collate_function, self._worker = loader, tag.collate, worker
        self._collate = Gauge(loader, "collate", self.epoch)
        self._pin = Gauge(loader, "pin", self.epoch) if tag.pins and worker is None else None
        self._detailer = Detailer(loader, self.epoch, self.schedule, in_worker=worker is not None)
        self._detailed = False
        self._loaded: Account | None = None
        self._batched, self._tag = batched, tag
        self.slot: board.Slot = previous.slot if previous else board.slot_of(tag.seats, worker)
        self.slot.claim(loader, worker, self.epoch)
        self.schedule.pace_ns = self.schedule.pace_ns or self.slot.words[USUAL]  # That of the last epoch's worker.
        self.stamps = self._may_stamp = False
        self._slow_samples = SlowSamples(loader, self.epoch)
        self._examination: Examination | None = None
        self._copying: Copying | None = previous._copying if previous else None
        self.opening: Opening | None = None
        if worker is not None:
            journal.open(tag.origin, worker=worker, loader=loader, consumer_pid=tag.consumer_pid)
            self.fetches_left = previous.fetches_left if previous else max(0, _LOGGED_FETCHES - tag.batches_before)
            self._log_fetch = journal.table(loader, "fetches").extend
            self.sender = transport.start_sender(loader, worker, self.epoch, tag.usual_samples)
            used = (0, 0) if previous else (thread_time_ns(), this_thread.stopwatch.queued_total_ns)
            journal.table(loader, "ready").extend((self.epoch, worker, perf_counter_ns(), *used))
            if not previous:
                allow_for_own_objects()
                starting.record_start(loader, self.epoch)
                offer_stacks(os.getpid())
                if tag.catches_crashes:
                    board.catch_crashes(tag.seats, worker)
                watch_levels()
                watch_pauses(loader, in_worker=True)
        tag.meter = self

    def create_fetcher(self, create: Callable[[], Any], dataset: Any) -> Any:
        """An iterable dataset's `__iter__` runs in here."""
        self._prepare(dataset)
        self.slot.words[STARTED] = perf_counter_ns()
        opening = Gauge(self._loader, "load", self.epoch)
        opening.start(Account(loader=self._loader))
        try:
            return create()
        finally:
            opening.record(opening.stop(), 0, 1)
            self.slot.words[STARTED] = 0

    def _prepare(self, dataset: Any) -> None:
        tag = self._tag
        self.stamps = self._may_stamp = self.counts_indices and self._batched and goes_index_by_index(dataset)
        if self.epoch < EARLY_EPOCHS:
            with own_time():
                self.opening = Opening(
                    self._loader, self._worker, self.epoch, not self.counts_indices, tag.compares_samples
                )
                self.opening.begin(dataset, self.collate_function)
        # The last to be forked: what the others share changes as more arrive.
        if tag.may_copy_on_read and tag.seats and self._worker == tag.seats.slots - 1 and not self._copying:
            self._copying = Copying(self._loader, self.epoch)
            self._copying.look_if_due()

    def collate(self, samples: Any) -> Any:
        if self._counts_items:
            self.samples = len(samples)
        self._collate_started_ns = perf_counter_ns()
        if self._load.running or self.opening:
            self._end_loading(samples)
        return self.collate_function(samples)

    def _end_loading(self, samples: Any) -> None:
        is_timed = self._load.running
        if self._examination:
            self._examination.pause()
        if is_timed:
            self._loaded = self._load.stop()
        if self.opening:
            with own_time():
                self.opening.loaded(samples if self._batched and type(samples) is list else [samples])
        if is_timed:
            self._start(self._collate, None)

    def _start(self, gauge: Gauge, plain: Account | None) -> None:
        account = self._detailer.account() if self._detailed else plain
        gauge.start(account)
        if self._examination and account:
            self._examination.begin(gauge.table, account)

    def timed_fetch(self, fetch: Fetch, fetcher: Any, index: Any, samples: int) -> Any:
        schedule = self.schedule
        weight = self.pacer.advance(may_skip=self._loader not in outer_loaders and not schedule.is_hunting())
        is_due = schedule.is_due(weight, self.pacer.period_ns, self.samples)
        # Not an epoch's first, which is unlike the rest.
        examines = self.slot.words[BATCHES] > 0 and schedule.calendar.is_due(schedule.batches)
        self._detailed = (is_due or examines) and bool(
            self._detailer.open(fetcher.dataset, getattr(fetcher, "dataset_iter", None), self.collate_function)
        )
        self.samples, self._loaded = samples, None
        examines &= self._detailed
        hunts = self._detailed and not examines and schedule.is_hunting() and schedule.calendar.may_hunt()
        examination = Examination(self._loader, schedule.calendar, self._worker, hunts) if examines or hunts else None
        self._examination = examination
        try:
            self._start(self._load, Account(loader=self._loader))
            batch = fetch(fetcher, index)
        except BaseException:
            self.samples = 0
            self._record_parts(self._stop_parts(), weight)
            raise
        parts = self._stop_parts()
        self.samples = self.samples or count_samples(batch)
        self._record_parts(parts, weight)
        if examination:
            with own_time():
                examination.record(self.samples, batch, fetcher.dataset)
        self._adjust(sum(_wall_ns(account) for _, account in parts))
        if self.sender:
            self.sender.expect(batch, self.samples, weight)
        if self._pin:
            transport.in_transit.pinning = self._pin, self.samples, weight, None
        return batch

    def _adjust(self, wall_ns: int) -> None:
        """To the loader's pace, for the untimed batches that follow."""
        self.slow_ns = max(self._load.slow_ns, self._collate.slow_ns)
        words = self.slot.words
        words[USUAL] = self._load.typical_ns + self._collate.typical_ns or words[USUAL] or wall_ns
        self.schedule.notice_pace(wall_ns, words[USUAL])
        self.stamps = self._may_stamp and (
            (self.pacer.period_ns or wall_ns) > _WORTH_STAMPING_NS * self.samples
            or self.schedule.batches < _ALWAYS_STAMPED_BATCHES
            or self.schedule.stalls_matter()
        )
        if self._copying:
            self._copying.look_if_due()

    def log_fetch(self, started_ns: int) -> None:
        self.fetches_left -= 1
        self._log_fetch((self._worker or 0, started_ns, self._collate_started_ns, perf_counter_ns()))

    def look_at_samples(self, started_ns: int, dataset: Any) -> None:
        usual_ns = self._load.typical_ns // max(1, self.samples)
        self._slow_samples.look(self.slot, started_ns, self._collate_started_ns, usual_ns, dataset)

    def _stop_parts(self) -> list[tuple[Gauge, Account]]:
        if self._examination:
            self._examination.pause()
        parts = [(self._load, self._loaded)] if self._loaded else []
        return parts + [(gauge, gauge.stop()) for gauge in (self._load, self._collate) if gauge.running]

    def _record_parts(self, parts: list[tuple[Gauge, Account]], weight: int) -> None:
        examination, self._examination = self._examination, None
        was_examined = examination is not None and not examination.is_hunt
        try:
            for gauge, account in parts:
                wall_ns = _wall_ns(account)
                if was_examined and (not gauge.typical_ns or wall_ns <= gauge.slow_ns):  # Every stall is recorded.
                    gauge.left_out += weight
                    continue
                (self._detailer.record if self._detailed else Gauge.record)(gauge, account, self.samples, weight)
                if gauge.stratum == SLOW:
                    self._saw_stall(wall_ns, caught=self._detailed)
                    if examination:
                        examination.stalls[gauge.table] = wall_ns
        finally:
            if self._detailed:
                self._detailer.close(was_examined)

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
        if explains_stall(wall_ns):  # Tracing the batches that follow would be dear, and show nothing more.
            return
        self.schedule.saw_stall(wall_ns, caught)
        if self.schedule.is_hunting():
            self.pacer.hurry()

    def failed(self, error: BaseException, dataset: Any) -> None:
        if isinstance(error, Exception) and not isinstance(error, StopIteration):
            record_failure(self._loader, self._worker, error, dataset)
        journal.flush()  # A persistent worker may never get another turn.


def _wall_ns(account: Account) -> int:
    return account.wall_ns + sum(map(_wall_ns, account.children.values())) if account.children else account.wall_ns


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
        slot = meter.slot
        words = slot.words
        words[STARTED] = started_ns = perf_counter_ns()
        if samples:
            slot.post(index)
            if meter.stamps and samples <= MOST_INDICES:
                index = Stamped(index)
                index.words = words
        try:
            if pacer.skip:
                pacer.skip -= 1
                meter.samples = samples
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
            words[STARTED] = 0
            meter.failed(error, fetcher.dataset)
            hide_own_frames(error)
            raise
        words[STARTED] = 0
        if type(index) is Stamped and perf_counter_ns() - started_ns > SLOW_SAMPLE_NS:
            meter.look_at_samples(started_ns, fetcher.dataset)
        words[BATCHES] += 1
        if meter.opening and meter.opening.fetched():
            meter.opening = None
        if sender:
            sender.samples += meter.samples
            if meter.fetches_left:
                meter.log_fetch(started_ns)
        return batch

    return fetch
