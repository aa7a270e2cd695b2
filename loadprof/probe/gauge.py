"""Time one part of a loader's work, as often as the overhead budget allows."""

from __future__ import annotations

import os
import random
from time import perf_counter_ns

from loadprof.probe.journal import journal
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.recording.events import FIRST, ORDINARY, SLOW

# Calls that come faster than this are sampled: the CPU clocks would cost too large a share of them.
_SPACING_NS = 40_000_000
_ALWAYS_TIMED_CALLS = 4
_SLOW_NS = 40_000_000
_SLOW_FACTOR = 5
_PREEMPTED_NS = 100_000  # Our own few lines take longer only when another process got the CPU.

# Ours alone, so that the job's random streams do not move.
dice = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=dice.seed)


class Gauge:
    """Writes a row for a random share of calls, weighted by the calls it stands for, and for every slow one.

    Each call takes `start`, `stop`, and then `record` if `stop` left an account.
    """

    def __init__(self, loader: str, table: str, epoch: int) -> None:
        self.table = table
        self.account: Account | None = None
        self.running = False
        self.period_ns = 0
        self.stratum = FIRST
        self.weight = 1
        self._rows = journal.table(loader, table)
        self._epoch = epoch
        self._runs_dataset_of = loader if table == "load" else None
        self._idles = table == "handoff"
        self._calls = self._unseen = self._skip = self._typical_ns = 0
        self._slow_ns = _SLOW_NS
        self._created_ns = self._started_ns = perf_counter_ns()

    def start(self, account: Account | None = None) -> None:
        """Passing an account has this call timed for certain."""
        self.running = True
        self._started_ns = perf_counter_ns()
        if self._unseen < self._skip and account is None:
            self._unseen += 1
            self.account = None
            return
        self.account = account or Account(loader=self._runs_dataset_of)
        self._stopwatch = this_thread.stopwatch
        self._outer = self._stopwatch.switch(self.account)
        journal.own_ns += 2 * min(perf_counter_ns() - self._started_ns, _PREEMPTED_NS)  # `stop` costs as much.

    def stop(self) -> None:
        self.running = False
        if self.account is not None:
            self._stopwatch.switch(self._outer)
        elif perf_counter_ns() - self._started_ns > self._slow_ns and not self._idles:
            self.account = self._reconstruct_stall()

    def finish(self, samples: int) -> None:
        self.stop()
        if self.account is not None:
            self.record(self.account, samples)

    def record(self, account: Account, samples: int) -> None:
        now_ns = perf_counter_ns()
        wall_ns = account.wall_ns
        covered, self._unseen, self.account = self._unseen + 1, 0, None
        if self._calls == 0:
            self.stratum, self.weight = FIRST, 1
        elif self._typical_ns and wall_ns > self._slow_ns and not self._idles:
            self.stratum, self.weight = SLOW, 1
        else:
            self.stratum, self.weight = ORDINARY, covered
        head = (self._epoch, self.stratum, self.weight, samples, self._started_ns)
        self._rows.extend((*head, wall_ns, account.queued_ns, account.blocked_ns))
        if self._typical_ns:
            self._typical_ns += (min(wall_ns, self._slow_ns) - self._typical_ns) // 8
        elif self._calls:
            self._typical_ns = wall_ns
        self._slow_ns = max(_SLOW_NS, _SLOW_FACTOR * self._typical_ns)
        self._calls += covered
        self.period_ns = (now_ns - self._created_ns) // self._calls
        if self._calls >= _ALWAYS_TIMED_CALLS:
            self._skip = int(dice.random() * min(2 * _SPACING_NS / (self.period_ns + 1), self._calls / 2))
        journal.own_ns += min(perf_counter_ns() - now_ns, _PREEMPTED_NS)

    def _reconstruct_stall(self) -> Account:
        """An untimed call stalled. That dwarfs all else since the clocks were last read, so they still tell."""
        stopwatch = this_thread.stopwatch
        stall = Account()
        outer, stopwatch.account = stopwatch.account, stall
        stopwatch.switch(outer)
        stall.wall_ns = stopwatch.since_ns - self._started_ns
        stall.blocked_ns = min(stall.blocked_ns, stall.wall_ns)
        stall.queued_ns = min(stall.queued_ns, stall.wall_ns - stall.blocked_ns)
        self._unseen -= 1
        return stall
