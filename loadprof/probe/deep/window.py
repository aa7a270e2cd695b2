"""Which of a loader's batches are profiled, and when that is over."""

from __future__ import annotations

import math
from collections.abc import Container
from time import perf_counter_ns

from loadprof.probe.config import ProbeOptions

# A round is one batch from each worker. The first is cold, and the others show the unprofiled speed.
_WARM_UP_ROUNDS = 3
_WARM_UP_SAMPLES, _LONGEST_WARM_UP_FOR_SAMPLES = 128, 32
_LONG_WARM_UP_NS = 5_000_000_000
_FEWEST_ROUNDS = 2
_SECONDS = 2.0
_MOST_BATCHES = 1000
_MOST_TRACED_SAMPLES = 2000
_COUNTED_BATCHES = 16


class Window:
    made = finished = 0  # Of all loaders in this process.

    def __init__(
        self, options: ProbeOptions, workers: int, batch_size: int, epoch_batches: int | None, is_counted: bool
    ) -> None:
        self.pending: set[int] = set()  # Tasks of this epoch that are marked and not yet delivered.
        self.is_over = False
        self._drawn = self._delivered = 0
        self._opened_ns: int | None = None
        Window.made += 1
        one_round = max(1, workers)
        self._made_ns, self._shortest_warm_up = perf_counter_ns(), options.warm_up or 2 * one_round
        self._warm_up = options.warm_up
        if self._warm_up is None:
            for_samples = min(_LONGEST_WARM_UP_FOR_SAMPLES, math.ceil(_WARM_UP_SAMPLES / batch_size))
            self._warm_up = max(_WARM_UP_ROUNDS * one_round, for_samples)
            if epoch_batches is not None:  # A short job must not end before its window begins.
                self._warm_up = min(self._warm_up, max(epoch_batches // 4, min(2 * one_round, epoch_batches // 2)))
        self._fewest = 1
        self._most = options.stop_after_batches or math.inf
        self._seconds = options.stop_after_seconds or math.inf
        if not (options.stop_after_batches or options.stop_after_seconds or options.whole_epochs):
            most = _MOST_TRACED_SAMPLES // batch_size if options.verb == "trace" else _MOST_BATCHES
            self._fewest = one_round * (_FEWEST_ROUNDS if most else 1)
            # Ranks must stop at the same batch, or those that go on would fail for want of the others. Nor can
            # time decide for a loader that draws all its indices at once.
            self._most = max(self._fewest, min(most, _COUNTED_BATCHES if is_counted else _MOST_BATCHES))
            self._seconds = math.inf if is_counted else _SECONDS

    @property
    def is_open(self) -> bool:
        return self._opened_ns is not None and not self.is_over

    @property
    def is_next(self) -> bool:
        """Whether the next draw is to be marked."""
        is_slow = self._drawn >= self._shortest_warm_up and perf_counter_ns() - self._made_ns > _LONG_WARM_UP_NS
        return (is_slow or self._drawn >= (self._warm_up or 0)) and not self.is_over and not self._has_enough()

    def drew(self, task: int, is_marked: bool) -> None:
        self._drawn += 1
        if is_marked:
            self.pending.add(task)
            self._opened_ns = self._opened_ns or perf_counter_ns()

    def delivered(self, task: int, outstanding: Container[int]) -> bool:
        """True if it was marked. Marks on tasks that gave no batch, as at the end of a stream, are given out anew."""
        was_marked = task in self.pending
        self._delivered += was_marked
        self.pending.intersection_update([other for other in self.pending if other in outstanding])
        if self.is_open and not self.pending and self._has_enough():
            self.is_over = True
            Window.finished += 1
        return was_marked

    def _has_enough(self) -> bool:
        marked = self._delivered + len(self.pending)
        elapsed_s = (perf_counter_ns() - self._opened_ns) / 1e9 if self._opened_ns else 0
        return marked >= self._most or (marked >= self._fewest and elapsed_s >= self._seconds)
