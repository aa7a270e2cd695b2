"""Run pretend threads on a limited number of CPUs, which those that can run share equally."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator
from heapq import heappop, heappush
from math import inf
from typing import Any

# A time, and the number of threads that each work that long. With none, it is spent blocked.
Spend = tuple[float, float]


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


# A thread yields time to spend, or a queue, whose next item it is then sent.
Thread = Generator[Spend | Queue, Any, None]


class Scheduler:
    def __init__(self, cpus: float) -> None:
        self.now_ns = self.cpu_ns = 0.0
        self._cpus = cpus
        self._ready: deque[tuple[Thread, Any]] = deque()

    def queue(self) -> Queue:
        return Queue(self._ready)

    def run(self, main: Thread, *others: Thread) -> None:
        """Until `main` ends."""
        ready, cpus = self._ready, self._cpus
        ready.extend((thread, None) for thread in (main, *others))
        # All running threads gain CPU time at one rate, so one counter of it orders their ends.
        served_ns = running = 0.0
        order = 0
        computing: list[tuple[float, int, Any, float]] = [(inf, 0, None, 0)]
        sleeping = computing.copy()
        while True:
            if ready:
                thread, item = ready.popleft()
            else:
                speed = cpus / running if running > cpus else 1.0
                until_computed_ns, elapsed_ns = (computing[0][0] - served_ns) / speed, sleeping[0][0] - self.now_ns
                ending = sleeping
                if until_computed_ns <= elapsed_ns:
                    ending, elapsed_ns = computing, until_computed_ns
                self.now_ns += elapsed_ns
                served_ns += elapsed_ns * speed
                self.cpu_ns += elapsed_ns * speed * running
                _, _, thread, threads = heappop(ending)
                running, item = running - threads, None
            try:
                need: Any = thread.send(item)
            except StopIteration:
                return
            if type(need) is tuple:
                ns, threads = need
                order += 1
                running += threads
                if threads:
                    heappush(computing, (served_ns + ns, order, thread, threads))
                else:
                    heappush(sleeping, (self.now_ns + ns, order, thread, 0))
            elif need.items:
                ready.append((thread, need.items.popleft()))
            else:
                need.reader = thread
