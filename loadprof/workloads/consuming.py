"""Iterate a loader until there is enough to go on."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from loadprof.analysis.loader_data import Table
from loadprof.analysis.throughput import batches_for_steady_state, measure, timeline_of
from loadprof.probe.config import session
from loadprof.probe.consuming import Pass
from loadprof.probe.deep.window import Window
from loadprof.probe.torch_seams import windows
from loadprof.workloads.plan import Plan
from loadprof.workloads.progress import Status
from loadprof.workloads.rate_log import RateLog

if TYPE_CHECKING:
    from torch.utils.data import DataLoader

OnBatch = Callable[[Any], None]

# With no limit given. Times run from the first batch.
_SHORTEST_S = 2.5
_USUAL_LONGEST_S = 3.5
_LONGEST_S = 60.0
_LONGEST_WINDOW_NS = 300_000_000_000
_GOOD_MARGIN = 0.03
_FAIR_MARGIN = 0.15
_CHECK_EVERY_NS = 250_000_000


class Consumer:
    def __init__(
        self,
        loader: DataLoader[Any],
        plan: Plan,
        status: Status,
        step: OnBatch | None,
        on_first_batch: Sequence[OnBatch] = (),
        on_last_batch: Sequence[OnBatch] = (),
    ) -> None:
        self._step, self._on_first_batch, self._on_last_batch = step, on_first_batch, on_last_batch
        self.batches = 0
        self.passes = 0
        self._loader, self._plan, self._status = loader, plan, status
        self._rows: list[int] = []
        self._first_batch_ns = self._check_ns = 0
        self._ends_by_itself = not (plan.batches or plan.seconds or plan.epochs or session.options.is_deep)
        self._windows = (Window.made, Window.finished) if session.options.is_deep else None
        self._expected_batches = plan.batches
        if plan.epochs and not plan.batches:
            with contextlib.suppress(TypeError):  # An iterable dataset need not have a length.
                self._expected_batches = plan.epochs * len(loader)

    def run(self, between_passes: Callable[[], None]) -> None:
        log = RateLog(self._plan.log_every, self._status.print) if self._plan.log_every else None
        Pass.listener = log.add if log else None
        try:
            self._run(between_passes)
        finally:
            Pass.listener = None
            if log:
                log.close()

    def _run(self, between_passes: Callable[[], None]) -> None:
        self._status.show("Waiting for the first batch")
        for epoch in range(self._plan.epochs) if self._plan.epochs else itertools.count():
            before = self.batches
            if epoch:
                between_passes()
            if not self._consume(epoch) or self.batches == before:
                return

    def _consume(self, epoch: int) -> bool:
        """True if the epoch ended before we had enough."""
        plan, rows, step = self._plan, self._rows, self._step
        asked_ns = perf_counter_ns()
        for batch in self._loader:
            now_ns = perf_counter_ns()
            if not self.batches:
                for action in self._on_first_batch:
                    action(batch)
            self.passes = epoch + 1
            self.batches += 1
            if self._ends_by_itself:
                rows += (epoch, 1, asked_ns, now_ns)
            if step:
                step(batch)
            if self._windows and self._has_no_window_left(*self._windows):
                windows.finish()
                return False
            if self.batches == plan.batches or (now_ns > self._check_ns and self._has_enough(now_ns)):
                for action in self._on_last_batch:
                    action(batch)
                return False
            asked_ns = perf_counter_ns()
        return True

    def _has_no_window_left(self, made: int, finished: int) -> bool:
        """Under a profiler, the probe's window decides."""
        options = session.options
        is_bounded = options.whole_epochs or options.stop_after_batches or options.stop_after_seconds
        is_overdue = not is_bounded and 0 < self._first_batch_ns < perf_counter_ns() - _LONGEST_WINDOW_NS
        return Window.made == made or Window.finished > finished or is_overdue

    def _has_enough(self, now_ns: int) -> bool:
        plan = self._plan
        self._first_batch_ns = self._first_batch_ns or now_ns
        elapsed_s = (now_ns - self._first_batch_ns) / 1e9
        deadline_ns = self._first_batch_ns + int((plan.seconds or _LONGEST_S) * 1e9)
        self._check_ns = now_ns + _CHECK_EVERY_NS
        if plan.seconds:
            self._check_ns = min(self._check_ns, deadline_ns)
        seconds = plan.seconds if plan.batches or plan.seconds or plan.epochs else _USUAL_LONGEST_S
        done = max(self.batches / (self._expected_batches or float("inf")), elapsed_s / (seconds or float("inf")))
        of = f" of {self._expected_batches:,}" if self._expected_batches else ""
        self._status.update(f"Measuring: {self.batches:,}{of} batches", done)
        if not self._ends_by_itself:
            return bool(plan.seconds) and now_ns >= deadline_ns and self.batches >= plan.fewest_batches
        return now_ns >= deadline_ns or (elapsed_s >= _SHORTEST_S and self._is_steady(elapsed_s))

    def _is_steady(self, elapsed_s: float) -> bool:
        timeline = timeline_of(Table("batches", self._rows))
        workers, prefetch = self._loader.num_workers, self._loader.prefetch_factor
        throughput = measure(timeline, workers, prefetch)
        if throughput.margin is None or (
            self.passes == 1 and self.batches < batches_for_steady_state(workers, prefetch)
        ):
            return False
        # A rate that has not settled by then is noisy for good, and its interval says so.
        return (
            throughput.margin < (_GOOD_MARGIN if elapsed_s < _USUAL_LONGEST_S else _FAIR_MARGIN)
            or elapsed_s > 3 * _USUAL_LONGEST_S
        )
