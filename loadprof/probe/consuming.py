"""The consumer's side of one epoch: its waits, the sampler, and starting and stopping workers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any, ClassVar

from loadprof.probe.board import PID, STARTED, slot_of
from loadprof.probe.evidence.beginning import EARLY_EPOCHS, record_draw
from loadprof.probe.evidence.handles import Offsets
from loadprof.probe.evidence.tracing import traced
from loadprof.probe.fetching import outer_loaders
from loadprof.probe.frameworks import current_role
from loadprof.probe.gauge import Gauge, Pacer
from loadprof.probe.identity import LoaderState
from loadprof.probe.journal import journal
from loadprof.probe.stopwatch import this_thread
from loadprof.probe.tag import Tag
from loadprof.probe.takeover import Takeover
from loadprof.probe.transport import Receiver
from loadprof.recording import events

_EARLY_DRAWS = 3


class Pass:
    """What the probe keeps on an iterator. It must not refer back, or workers would outlive their loop."""

    __slots__ = (
        *("coast", "coasting_slow_ns", "coasting_samples", "needs_care", "log_batch", "epoch", "receiver", "loader"),
        *("tag", "may_coast", "dead_workers", "sampler", "sampler_pacer", "coast_length"),
        *("offsets", "draws_noted", "traces_sampler", "may_copy_on_read", "takeover", "origin"),
    )

    # The driver's, which is told each batch's samples and when it was delivered.
    listener: ClassVar[Callable[[int, int], None] | None] = None

    def __init__(self, loader: LoaderState) -> None:
        self.loader = loader
        self.log_batch: Callable[[tuple[int, ...]], None] = journal.batch_log(loader.key).rows.extend
        if Pass.listener and not this_thread.stopwatch.account.loader:
            self.log_batch = functools.partial(_log_and_tell, self.log_batch, Pass.listener)
        self.tag: Tag | None = None
        self.receiver: Receiver | None = None
        self.needs_care = True  # For its first batches, for a limit, and inside another loader.
        self.may_coast = True
        self.coast = 0  # Batches left that go round the other wrappers.
        self.coast_length = self.coasting_samples = self.coasting_slow_ns = 0
        self.dead_workers: set[int] = set()
        self.takeover: Takeover | None = None
        self.offsets: Offsets | None = None
        self.traces_sampler = self.may_copy_on_read = False
        self.begin_epoch()

    def begin_epoch(self) -> None:
        self.epoch = self.loader.epochs
        self.loader.epochs += 1
        self.origin = journal.begin_epoch(self.loader.key, self.epoch)
        if (role := current_role()) and role != self.loader.role:
            self.loader.role = role
            journal.add(events.Role(self.loader.key, self.epoch, *role))
        self.sampler = Gauge(self.loader.key, "sampler", self.epoch)
        self.sampler_pacer = Pacer()
        self.draws_noted = 0 if self.epoch < EARLY_EPOCHS else _EARLY_DRAWS
        if self.loader.window:
            self.loader.window.pending.clear()
        if self.receiver:
            self.receiver.begin_epoch(self.epoch)

    def draw(self, original: Callable[[Any], Any], iterator: Any) -> Any:
        """A timed one."""
        if self.draws_noted >= _EARLY_DRAWS:
            return self.sampler.call(1, self.sampler_pacer.advance(), original, iterator)
        original = self.with_lines(original, events.ORDINARY if self.draws_noted else events.FIRST)
        self.draws_noted += 1
        index = self.sampler.call(1, self.sampler_pacer.advance(), original, iterator)
        record_draw(self.loader.key, self.epoch, index)
        return index

    def with_lines(self, function: Callable[..., Any], stratum: int = events.FIRST) -> Callable[..., Any]:
        """For the first work of a sampler that the user wrote."""
        is_traced = self.traces_sampler and not self.epoch
        return traced(self.loader.key, "sampler", stratum, function) if is_traced else function

    def timed(self, table: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        """For work that is done once in an epoch."""
        Gauge(self.loader.key, table, self.epoch).call(0, 1, function, *args, **kwargs)

    def open(self, table: str, function: Callable[..., Any], /, *args: Any) -> None:
        """For the outermost call of iter(loader)."""
        started_ns = perf_counter_ns()
        self.timed(table, function, *args)
        journal.table(self.loader.key, "iterators").extend((self.epoch, perf_counter_ns() - started_ns))

    def note_nested_in(self, outer: str) -> None:
        outer_loaders.add(outer)
        if not self.loader.is_nested:
            self.loader.is_nested = journal.batch_log(self.loader.key).is_nested = True
            journal.add(events.Nested(self.loader.key, outer))

    def note_deaths(self, workers: list[Any]) -> None:
        for number, worker in enumerate(workers):
            if number not in self.dead_workers and (worker.exitcode or 0) < 0:
                self.dead_workers.add(number)
                slot = slot_of(self.loader.seats, number)
                if slot.words[PID] == worker.pid:
                    journal.add(slot.progress())
                journal.add_now(events.Death(self.loader.key, number, worker.pid, -worker.exitcode))

    def vacate(self, workers: list[Any]) -> None:
        """After they have been stopped. Slots that stay taken are those of workers that the job's end cut off."""
        for number, worker in enumerate(workers):
            words = slot_of(self.loader.seats, number).words
            if words[PID] == worker.pid:
                words[PID] = -worker.pid if words[STARTED] else 0


def _log_and_tell(log: Callable[[Any], None], listener: Callable[[int, int], None], row: tuple[int, ...]) -> None:
    log(row)
    _, samples, _, delivered_ns = row
    if samples:
        listener(samples, delivered_ns)
