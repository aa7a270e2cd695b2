"""Run trials interleaved, so that a machine that drifts favours no variant, and within its memory."""

from __future__ import annotations

import contextlib
import multiprocessing
import random
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import psutil

from loadprof.observe.limits import available_memory, shared_memory
from loadprof.recording.redaction import redact
from loadprof.units import size
from loadprof.workloads.driver import message_of
from loadprof.workloads.progress import Status

Variant = TypeVar("Variant")

_SHORTEST_FOR_CPU_S = 0.15  # The kernel counts CPU time in hundredths of a second.
_FORKED_WORKER_BYTES = 50_000_000
_LONGEST_REASON = 300


def interleaved(variants: Sequence[Variant], repeats: int, status: Status) -> Iterator[tuple[int, Variant]]:
    """Each round has every variant once, in an order of its own. Gives the round's number too."""
    dice, total = random.Random(0), repeats * len(variants)
    for repeat in range(repeats):
        for number, variant in enumerate(dice.sample(variants, len(variants)), repeat * len(variants)):
            status.show(f"Trial {number + 1} of {total}", number / total)
            yield repeat, variant


def reason_of(error: Exception) -> str:
    last_line = "".join(traceback.format_exception_only(error)).strip().splitlines()[-1]
    return redact(message_of(error) or last_line)[:_LONGEST_REASON]


def lack_of_room(batch_bytes: float, workers: int, prefetch: int | None, start_method: str | None) -> str | None:
    shared = batch_bytes * (workers * (prefetch or 0) + 1) if workers else 0
    forks = (start_method or multiprocessing.get_start_method()) == "fork"
    each_worker = _FORKED_WORKER_BYTES if forks else psutil.Process().memory_info().rss
    # While a batch is stacked, its samples exist too.
    needed = shared + workers * each_worker + batch_bytes * (workers or 3)
    shm, free = shared_memory(), available_memory()
    if needed > free:
        return f"it needs about {size(needed)} of memory, and {size(free)} is available"
    if shm and shared > shm.free:
        return f"it needs about {size(shared)} in /dev/shm, and {size(shm.free)} is free"
    return None


class Meter:
    """CPUs in use from a trial's first batch to its last, and memory at its last, when it has grown the most."""

    def __init__(self) -> None:
        self.usage: tuple[float | None, int | None] | None = None
        self._shm = shared_memory()

    def start(self, batch: Any) -> None:
        self._before = time.monotonic(), self._each(lambda process: sum(process.cpu_times()[:2]))

    def stop(self, batch: Any) -> None:
        (since_s, before), now_s = self._before, time.monotonic()
        after = self._each(lambda process: sum(process.cpu_times()[:2]))
        cpu_s = sum(after[pid] - before[pid] for pid in after.keys() & before.keys())
        is_long = now_s - since_s > _SHORTEST_FOR_CPU_S
        self.usage = cpu_s / (now_s - since_s) if is_long else None, self._pss_bytes()

    def memory_bytes(self) -> int | None:
        """Now, with the batches that are on their way."""
        pss, shm = self._pss_bytes(), shared_memory()
        return pss and pss + (max(0, shm.used - self._shm.used) if shm and self._shm else 0)

    def _pss_bytes(self) -> int | None:
        each = self._each(lambda process: getattr(info := process.memory_full_info(), "pss", info.uss))
        return round(sum(each.values())) or None

    def _each(self, read: Callable[[psutil.Process], float]) -> dict[int, float]:
        readings = {}
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                readings[process.pid] = read(process)
        return readings
