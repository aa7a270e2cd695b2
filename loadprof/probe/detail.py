"""Choose the few batches that get nested spans, and hook and unhook around them."""

from __future__ import annotations

import sys
from time import perf_counter_ns, thread_time_ns
from typing import Any

from loadprof.probe import compiler, spans
from loadprof.probe.discovery import discover
from loadprof.probe.evidence.examiner import Calendar
from loadprof.probe.evidence.sites import user_files
from loadprof.probe.evidence.tracing import event_cost_ns
from loadprof.probe.gauge import Gauge
from loadprof.probe.hooks import Hook, switchboard
from loadprof.probe.journal import dice, guarded, journal, own_time
from loadprof.probe.library_hooks import library_hooks
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.recording import events

BUDGET = 0.0005  # Of the time between two batches.
# Batch n is detailed with a chance of at least (this / n)²: short runs need a few, long runs pay nothing.
_EARLY_BATCHES = 4
_EARLY_WORKERS = 2  # Further workers detail half as many early batches.
_EARLY_SAMPLES = 48  # Small batches need more.
_FIRST_COST_NS = 10_000_000
# Wrappers cost about this much more among real work, with cold caches, than in a tight loop.
_COLD_FACTOR = 2
_NEW_PACE, _STREAK, _MOST_FRESH_STARTS = 2, 4, 6
_STALLS_TO_CATCH = 3
_STALL_SHARE_WORTH_CATCHING = 0.15
_HUNTING_BUDGET = 0.1  # Of the time lost to stalls. On a fast loader, details cost several times the batch.


class Schedule:
    """When to detail. Lives as long as its process serves the loader."""

    def __init__(self, batches_before: int, worker: int | None) -> None:
        self._early_share = 1 if (worker or 0) < _EARLY_WORKERS else 0.5
        self.cost_ns = _FIRST_COST_NS
        self.batches = batches_before
        self._born_ns = perf_counter_ns()
        self._stalled_ns = self._stalls_caught = self._hunted_ns = 0
        self.calendar = Calendar(batches_before, worker)
        self._worker = worker
        self.pace_ns = self._streak = self._fresh_starts = 0

    def is_due(self, weight: int, period_ns: int, samples: int) -> bool:
        """For a timed batch, which stands for `weight` batches. `samples` is 0 until one has been seen."""
        self.batches += weight
        early = self._early_share * max(_EARLY_BATCHES, _EARLY_SAMPLES / samples if samples else 0) / self.batches
        usual = period_ns / max(self.cost_ns / BUDGET, journal.thinning_ns)
        return dice.random() < weight * max(early**2, usual) or self.is_hunting()

    def notice_pace(self, wall_ns: int, usual_ns: int) -> None:
        """When batches turn lastingly slower or faster, the early ones no longer tell why. So it starts afresh."""
        if not self.pace_ns:
            self.pace_ns = usual_ns * (self.batches > _EARLY_BATCHES)
            return
        side = (wall_ns > _NEW_PACE * self.pace_ns) - (wall_ns * _NEW_PACE < self.pace_ns)
        self._streak = self._streak + side if self._streak * side > 0 else side
        if abs(self._streak) >= _STREAK and self._fresh_starts < _MOST_FRESH_STARTS and self._early_share == 1:
            self._fresh_starts += 1
            self.batches = self.pace_ns = self._streak = 0
            self.calendar = Calendar(0, self._worker)

    def is_hunting(self) -> bool:
        """Rare stalls can be most of the time, and chance alone would not show what they are."""
        is_affordable = self._hunted_ns < _HUNTING_BUDGET * self._stalled_ns
        return is_affordable and self._stalls_caught < _STALLS_TO_CATCH and self.stalls_matter()

    def paid_for_details(self, cost_ns: int) -> None:
        self.cost_ns = cost_ns
        self._hunted_ns += cost_ns * self.is_hunting()

    def stalls_matter(self) -> bool:
        return self._stalled_ns > 0 and self._stalled_ns > _STALL_SHARE_WORTH_CATCHING * (
            perf_counter_ns() - self._born_ns
        )

    def saw_stall(self, wall_ns: int, caught: bool) -> None:
        self._stalled_ns += wall_ns
        self._stalls_caught += caught


class Detailer:
    """Spans for one fetcher. It holds the dataset's hooks, and must not outlive the fetcher."""

    def __init__(self, loader: str, epoch: int, schedule: Schedule, in_worker: bool) -> None:
        self._loader, self._epoch, self._schedule, self._in_worker = loader, epoch, schedule, in_worker
        self._own_hooks: list[Hook] = []
        self._applied: list[Hook] = []
        self._tasks: list[Account] = []
        self._batches = self._cost_ns = self._long_laps = self._modules_searched = 0

    @guarded("timing transforms and decoders")
    def open(self, *roots: Any) -> bool:
        if compiler.is_active():
            return False
        self._batches += 1
        with own_time():
            library_hooks.refresh(self._in_worker)
            # Again now and then: datasets build pipelines lazily, and import libraries late.
            if self._batches in (1, 2) or self._batches % 64 == 0 or self._modules_searched != len(sys.modules):
                self._modules_searched = len(sys.modules)
                self._own_hooks = discover(*roots)
            spans.lap_costs_ns()
        prepared_ns = thread_time_ns()
        self._applied = [*library_hooks.hooks.values(), *self._own_hooks, *compiler.entry_hooks()]
        self._tasks = []
        self._long_laps = this_thread.stopwatch.long_laps
        spans.open_pools.append(self._tasks)
        switchboard.apply(self._applied)
        self._cost_ns = thread_time_ns() - prepared_ns
        return True

    def account(self) -> Account:
        return Account((events.ROOT, ""), {}, self._loader)

    def record(self, gauge: Gauge, root: Account, samples: int, weight: int) -> None:
        started_ns = thread_time_ns()
        lap_ns = _COLD_FACTOR * spans.lap_costs_ns()[0]
        tree = spans.flatten(root, lap_ns, [])
        total = Account()
        for _, _, _, calls, wall_ns, queued_ns, blocked_ns in tree:
            self._cost_ns += 2 * calls * lap_ns
            total.wall_ns += wall_ns
            total.queued_ns += queued_ns
            total.blocked_ns += blocked_ns
        gauge.record(total, samples, weight)
        if self._tasks:
            pool = Account((events.POOL, ""), {})
            while self._tasks:
                spans.merge(pool, self._tasks.pop())
            spans.flatten(pool, lap_ns, tree)
        journal.add(
            events.Detail(self._loader, gauge.table, self._epoch, gauge.stratum, samples, tree, perf_counter_ns())
        )
        self._cost_ns += thread_time_ns() - started_ns

    def close(self, was_examined: bool = False) -> None:
        started_ns = thread_time_ns()
        late, library_hooks.applied_late = library_hooks.applied_late, []
        switchboard.revert([*self._applied, *late])
        spans.open_pools[:] = [tasks for tasks in spans.open_pools if tasks is not self._tasks]
        cpu_clocks_ns = (this_thread.stopwatch.long_laps - self._long_laps) * spans.lap_costs_ns()[1]
        cost_ns = 1 + self._cost_ns + _COLD_FACTOR * cpu_clocks_ns + thread_time_ns() - started_ns
        journal.own_ns += cost_ns
        if not was_examined:  # Its spans were not counted.
            self._schedule.paid_for_details(cost_ns)


@guarded("timing transforms and decoders")
def prepare_for_forks() -> None:
    """What each worker would otherwise work out for itself, in every epoch."""
    with own_time():
        library_hooks.refresh(in_worker=False)
        spans.lap_costs_ns()
        event_cost_ns()
        user_files()
