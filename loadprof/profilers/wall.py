"""Wall time."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from itertools import accumulate
from time import perf_counter_ns

from loadprof.profilers.profiler import Profiler
from loadprof.profilers.tally import Tally
from loadprof.units import count, duration

_CALLS = ("calls",)
_LEADING_BITS = 6  # Durations that share these are counted together, which is within 3%.


@dataclass(frozen=True)
class Timing:
    """For a generator, the percentiles are of its steps from one item to the next."""

    calls: int
    total_s: float | None
    mean_s: float | None
    p50_s: float | None
    p95_s: float | None
    max_s: float | None

    def __str__(self) -> str:
        if self.calls < 2:
            return duration(self.total_s) if self.calls else "never ran"
        spread = ", ".join(f"{name} {duration(vars(self)[f'{name}_s'])}" for name in ("mean", "p50", "p95", "max"))
        return f"{count(self.calls, 'call')} in {duration(self.total_s)}; {spread}"


class WallProfiler(Profiler[Timing]):
    title = "timed"

    def tally(self) -> Tally:
        return Tally().merge(self._tally)

    @staticmethod
    def result_of(tally: Tally) -> Timing:
        calls = tally.get(_CALLS, [0])[0]
        buckets = [tally[key] for key in sorted(tally.keys() - {_CALLS})]
        if not buckets:
            return Timing(calls, None, None, None, None, None)
        ranks = list(accumulate(runs for runs, _ in buckets))

        def at(share: float) -> float:
            runs, ns = next(bucket for bucket, rank in zip(buckets, ranks, strict=True) if rank >= share * ranks[-1])
            return ns / runs / 1e9

        total_s = sum(ns for _, ns in buckets) / 1e9
        return Timing(calls, total_s, total_s / max(1, calls), at(0.5), at(0.95), at(1))

    def _clear(self) -> None:
        self._tally, self._lock = Tally(), threading.RLock()

    def _count_call(self) -> None:
        with self._lock:
            self._tally.count(_CALLS, 1)

    def _start(self) -> int:
        return perf_counter_ns()

    def _stop(self, started_ns: int) -> None:
        wall_ns = perf_counter_ns() - started_ns
        with self._lock:
            self.count_run(self._tally, wall_ns)

    @staticmethod
    def count_run(tally: Tally, wall_ns: int) -> None:
        shift = max(0, wall_ns.bit_length() - _LEADING_BITS)
        tally.count((wall_ns >> shift << shift,), 1, wall_ns)
