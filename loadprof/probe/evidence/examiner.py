"""When a fetching process gathers which evidence."""

from __future__ import annotations

import math
from typing import Any

from loadprof.probe.discovery import holdings_of
from loadprof.probe.evidence import fingerprints
from loadprof.probe.evidence.generators import Generators
from loadprof.probe.evidence.growth import Lengths
from loadprof.probe.evidence.tracing import Tracer, event_cost_ns
from loadprof.probe.evidence.witness import Witness
from loadprof.probe.journal import guarded
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.recording import events

_FIRST_EXAMINED = 2  # Then the 4th, the 16th, the 256th and the 65,536th.
_LAST_EXAMINED_BY_ALL = 4
_WORKERS_THAT_EXAMINE = 4
_MOST_HUNTS = 64
_WORKERS_COMPARED = 8


class Calendar:
    """Lives as long as its process serves the loader."""

    def __init__(self, batches_before: int, worker: int | None) -> None:
        self._due = _FIRST_EXAMINED
        self._last = math.inf if not worker else _LAST_EXAMINED_BY_ALL * (worker < _WORKERS_THAT_EXAMINE)
        self._move_past(batches_before)
        self.is_first = self._due == _FIRST_EXAMINED
        self.lengths = Lengths()
        self._hunts = 0

    def is_due(self, batches: int) -> bool:
        if batches < self._due or self._due > self._last:
            return False
        self._move_past(batches)
        return True

    def may_hunt(self) -> bool:
        self._hunts += 1
        return self._hunts <= _MOST_HUNTS

    def _move_past(self, batches: int) -> None:
        while self._due <= batches:
            self._due *= self._due


class Examination:
    """One batch with its lines timed and its calls looked at. It is too slow to count among the timings.

    A hunt only times lines, in case the batch stalls. It does count, or stalls would seem more common than they are.
    """

    def __init__(self, loader: str, calendar: Calendar, worker: int | None, is_hunt: bool) -> None:
        self.is_hunt = is_hunt
        self.stalls: dict[str, int] = {}  # Their time, by table.
        self._loader, self._calendar, self._is_leader = loader, calendar, not worker
        self._witness, self._event_ns = Witness(), event_cost_ns()
        self._tracers: dict[str, Tracer] = {}

    def begin(self, table: str, root: Account) -> None:
        this_thread.stopwatch.witness = None if self.is_hunt else self._witness.saw
        self._tracers[table] = Tracer(root, self._event_ns)

    def pause(self) -> None:
        this_thread.stopwatch.witness = None
        for tracer in self._tracers.values():
            tracer.stop()

    @guarded("examining a batch")
    def record(self, samples: int, batch: Any, dataset: Any) -> None:
        for table, tracer in self._tracers.items():
            if table not in self.stalls and not self.is_hunt:
                tracer.record(self._loader, table, events.ORDINARY)
            elif table in self.stalls and tracer.traced_ns > self.stalls[table] / 2:
                tracer.record(self._loader, table, events.SLOW)
        if self.is_hunt:
            return
        self._witness.record(self._loader, samples, batch, locates=self._is_leader and self._calendar.is_first)
        self._calendar.is_first = False
        if self._is_leader:
            self._calendar.lengths.compare(self._loader, holdings_of({"dataset": dataset}))


class Opening:
    """The first batches of an early epoch, in which streams and generators are compared between workers."""

    def __init__(self, loader: str, worker: int | None, epoch: int, iterable: bool, compares_samples: bool) -> None:
        self._loader, self._worker, self._epoch = loader, worker, epoch
        is_compared = (worker or 0) < _WORKERS_COMPARED
        self._samples_wanted = fingerprints.SAMPLES if compares_samples and is_compared and not epoch else 0
        self._generators: Generators | None = None
        self._watches_generators = worker is not None and is_compared
        # A stream may rightly shuffle its shards alike in all workers, before its first sample.
        self._batches_to_skip = int(iterable)

    @guarded("watching random generators")
    def begin(self, dataset: Any, collate: Any) -> None:
        if self._watches_generators:
            self._generators = Generators(holdings_of({"dataset": dataset, "collate_fn": collate}))
            self._generators.begin()

    def loaded(self, samples: list[Any]) -> None:
        if self._samples_wanted > 0:
            fingerprints.record_fingerprints(self._loader, self._worker, samples[: self._samples_wanted])
            self._samples_wanted -= len(samples)

    def fetched(self) -> bool:
        """True when there is nothing more to do."""
        if self._generators and self._batches_to_skip:
            self._batches_to_skip -= 1
            self._generators.begin()
        elif self._generators:
            self._generators.record(self._loader, self._worker or 0, self._epoch)
            self._generators = None
        return self._generators is None and self._samples_wanted <= 0
