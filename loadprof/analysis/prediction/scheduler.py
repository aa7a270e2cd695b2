"""Run pretend threads on a limited number of CPUs, which those that can run share equally."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Generator
from heapq import heappop, heappush
from math import inf
from typing import Any, NamedTuple


class Compute(NamedTuple):
    ns: float
    threads: float = 1  # Each of them works that long.


class Queue:
    """With one reader."""

    def __init__(self, ready: deque[tuple[Thread, Any]]) -> None:
        self.items: deque[int] = deque()
        self.reader: Thread | None = None
        self._ready = ready

    def put(self, item: int) -> None:
        if self.reader:
            self._ready.append((self.reader, item))
            self.reader = None
        else:
            self.items.append(item)


# A thread yields work, a time to stay blocked, or a queue, whose next item it is then sent.
Thread = Generator[Compute | float | Queue, Any, None]


class Scheduler:
    def __init__(self, cpus: float) -> None:
        self.now_ns = self.cpu_ns = 0.0
        self._cpus = cpus
        self._ready: deque[tuple[Thread, Any]] = deque()

    def queue(self) -> Queue:
        return Queue(self._ready)

    def run(self, main: Thread, *others: Thread) -> None:
        """Until `main` ends."""
        ready, order = self._ready, itertools.count()
        ready.extend((thread, None) for thread in (main, *others))
        # All running threads gain CPU time at one rate, so one counter of it orders their ends.
        served_ns = running = 0.0
        computing: list[tuple[float, int, Thread, float]] = []
        sleeping: list[tuple[float, int, Thread]] = []
        while True:
            while ready:
                thread, item = ready.popleft()
                try:
                    need = thread.send(item)
                except StopIteration:
                    return
                if isinstance(need, Compute):
                    heappush(computing, (served_ns + need.ns, next(order), thread, need.threads))
                    running += need.threads
                elif not isinstance(need, Queue):
                    heappush(sleeping, (self.now_ns + need, next(order), thread))
                elif need.items:
                    ready.append((thread, need.items.popleft()))
                else:
                    need.reader = thread
            speed = min(1.0, self._cpus / running) if computing else 0.0
            until_computed_ns = (computing[0][0] - served_ns) / speed if computing else inf
            until_woken_ns = sleeping[0][0] - self.now_ns if sleeping else inf
            elapsed_ns = min(until_computed_ns, until_woken_ns)
            self.now_ns += elapsed_ns
            served_ns += elapsed_ns * speed
            self.cpu_ns += elapsed_ns * speed * running
            if until_computed_ns <= until_woken_ns:
                _, _, thread, threads = heappop(computing)
                running -= threads
            else:
                thread = heappop(sleeping)[2]
            ready.append((thread, None))
