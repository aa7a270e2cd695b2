"""Time parts of a loader's work, as often as the overhead budget allows.

Between two batches the probe's code has left the CPU's caches, and each line of it costs about 0.3 µs.
So the wrappers test `Pacer.skip` themselves, and an untimed call runs nothing in this file.
"""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from loadprof.probe.journal import dice, journal
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.recording.events import FIRST, ORDINARY, SLOW

# Calls that come faster than this are sampled. It widens as an epoch goes on.
_FIRST_SPACING_NS, _WIDEST_SPACING_NS, _SPACING_SHARE = 150_000_000, 1_000_000_000, 0.04
_MOST_SKIPPED_SHARE = 0.3  # Of the calls so far, so that a short run has enough timed ones.
_SLOW_NS = 30_000_000
_SLOW_FACTOR = 5
_PREEMPTED_NS = 100_000  # Our own few lines take longer only when another process got the CPU.
_BRIEF_NS, _MANY_CALLS = 500_000, 8


class Pacer:
    """Picks calls to time, at random. Its user counts `skip` down, and calls `advance` when it is zero."""

    __slots__ = ("_calls", "_created_ns", "_skipped", "period_ns", "skip")

    def __init__(self) -> None:
        self.skip = self._skipped = self._calls = self.period_ns = 0
        self._created_ns = perf_counter_ns()

    def advance(self, may_skip: bool = True) -> int:
        """Returns how many calls this one stands for."""
        weight = self._skipped + 1
        age_ns = perf_counter_ns() - self._created_ns
        if self._calls:
            self.period_ns = age_ns // (self._calls + self._skipped)
        self._calls += weight
        spacing_ns = min(max(_FIRST_SPACING_NS, _SPACING_SHARE * age_ns), _WIDEST_SPACING_NS)
        most = min(2 * spacing_ns / (self.period_ns + 1), _MOST_SKIPPED_SHARE * self._calls)
        self.skip = self._skipped = int(dice.random() * most) if may_skip else 0
        return weight

    def hurry(self) -> None:
        """Time the next call."""
        self._skipped -= self.skip
        self.skip = 0


class Gauge:
    """Writes one table's rows for one epoch."""

    def __init__(self, loader: str, table: str, epoch: int) -> None:
        self.table = table
        self.running = False
        self.stratum = FIRST
        self.slow_ns = _SLOW_NS
        self.stalled_ns = 0
        self.left_out = 0  # Calls that the next ordinary one stands for as well.
        self._rows = journal.table(loader, table)
        self._epoch = epoch
        self._idles = table == "handoff"  # Its long calls are no stalls.
        self._is_first = True
        self.typical_ns = 0

    def start(self, account: Account | None = None) -> None:
        self._started_ns = perf_counter_ns()
        self.running = True
        self._stopwatch = this_thread.stopwatch
        self._account = account or Account()
        self._outer = self._stopwatch.switch(self._account)
        journal.own_ns += 2 * min(perf_counter_ns() - self._started_ns, _PREEMPTED_NS)  # `stop` costs as much.

    def stop(self) -> Account:
        self.running = False
        self._stopwatch.switch(self._outer)  # From a span, if a generator was suspended in one.
        return self._account

    def call(self, samples: int, weight: int, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self.start()
        try:
            return function(*args, **kwargs)
        except BaseException:
            samples = 0
            raise
        finally:
            self.record(self.stop(), samples, weight)

    def record(self, account: Account, samples: int, weight: int) -> None:
        now_ns = perf_counter_ns()
        wall_ns = account.wall_ns
        if self._is_first:
            self.stratum, self._is_first = FIRST, False
        elif not self.typical_ns:
            self.stratum, self.typical_ns = ORDINARY, wall_ns
        else:
            # Every slow call is recorded, timed or not, so it stands for itself alone.
            self.stratum, weight = (SLOW, 1) if wall_ns > self.slow_ns and not self._idles else (ORDINARY, weight)
            # Quick to fall and slow to rise, so that an early stall does not hide the next ones.
            change_ns = min(wall_ns, self.slow_ns) - self.typical_ns
            self.typical_ns += change_ns // (8 if change_ns > 0 else 2)
        self.slow_ns = max(_SLOW_NS, _SLOW_FACTOR * self.typical_ns)
        if self.stratum == SLOW:
            self.stalled_ns += wall_ns
        elif self.stratum == ORDINARY:
            weight, self.left_out = weight + self.left_out, 0
        queued_ns = account.queued_ns
        if weight > _MANY_CALLS and wall_ns - queued_ns < min(_BRIEF_NS, queued_ns):
            # Reading the CPU clock invites the scheduler to switch. The untimed calls did not each wait like this.
            wall_ns, queued_ns = wall_ns - queued_ns + queued_ns // weight, queued_ns // weight
        head = (self._epoch, self.stratum, weight, samples, self._started_ns)
        self._rows.extend((*head, wall_ns, queued_ns, account.blocked_ns))
        journal.own_ns += min(perf_counter_ns() - now_ns, _PREEMPTED_NS)

    def record_stall(self, started_ns: int, samples: int) -> int:
        """For an untimed call that has just turned out slow. Returns its wall time.

        The CPU clock costs 4 µs, too much to read before each call. It was last read a little earlier, and
        the time from then until the stall is taken to have been like the thread's other untimed time.
        """
        stopwatch = this_thread.stopwatch
        stall = Account()
        usual, stopwatch.account = stopwatch.account, stall
        stopwatch.switch(usual)
        wall_ns = stopwatch.since_ns - started_ns
        before = (stall.wall_ns - wall_ns) / (usual.wall_ns or 1)
        stall.blocked_ns = max(0, min(wall_ns, stall.blocked_ns - round(before * usual.blocked_ns)))
        stall.queued_ns = max(0, min(wall_ns - stall.blocked_ns, stall.queued_ns - round(before * usual.queued_ns)))
        self._started_ns, stall.wall_ns = started_ns, wall_ns
        self.record(stall, samples, 1)
        return wall_ns
