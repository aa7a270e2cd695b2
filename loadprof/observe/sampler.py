"""Watch the probed processes, within a budget of our own CPU time."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from loadprof.observe.limits import affinity_cpus, available_memory, describe_machine, shared_memory
from loadprof.observe.usage import look_at
from loadprof.observe.watchdog import Watchdog
from loadprof.probe.config import RECORDING_VARIABLE
from loadprof.recording import events
from loadprof.recording.reader import read_events
from loadprof.recording.writer import SUFFIX, Writer

_SHORTEST_INTERVAL_S = 0.1
_LONGEST_INTERVAL_S = 2.0
# For each live process: a share of one CPU, and an allowance so that a short run is seen too.
# The counters get this much, and the far slower PSS and USS as much again.
_BUDGET = 0.0002
_ALLOWANCE_S = 0.012
_PSS_INTERVAL_S = 2.0


@dataclass
class Watched:
    process: psutil.Process
    consumer_pid: int | None  # Only for a worker.
    parent: psutil.Process | None
    found_s: float
    pss_read_s: float | None = None


class Sampler:
    """Finds processes by the files that their probes start: cheaper than a scan, and blind to how they began."""

    def __init__(self, folder: Path, writer: Writer) -> None:
        self.watched: dict[int, Watched] = {}
        self._folder, self._writer = folder, writer
        self._known_files: set[str] = set()
        self._first_found_s: float | None = None
        self._pss_cost_s = 0.0
        self._most_watched = 1
        self._watchdog = Watchdog(self._consumers, writer)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, name="loadprof sampler", daemon=True)

    def __enter__(self) -> Sampler:
        self._thread.start()
        self._watchdog.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()
        self._find_processes()  # Late workers must be cleaned up too.
        self._watchdog.__exit__()

    def _consumers(self) -> list[int]:
        return [pid for pid, watched in self.watched.copy().items() if watched.consumer_pid is None]

    def _run(self) -> None:
        interval_s, spent_s = _SHORTEST_INTERVAL_S, 0.0
        while not self._done.wait(interval_s):
            started_s, pss_before_s = time.thread_time(), self._pss_cost_s
            news = self._find_processes()
            if self._first_found_s is None:
                continue
            age_s = time.monotonic() - self._first_found_s
            news += self._look(age_s)
            cost_s = time.thread_time() - started_s
            self._writer.write([*news, events.Cost(round(cost_s * 1e9))])
            spent_s += time.thread_time() - started_s - (self._pss_cost_s - pss_before_s)
            debt_s = (spent_s / self._most_watched - _ALLOWANCE_S) / _BUDGET - age_s
            interval_s = max(_SHORTEST_INTERVAL_S, min(age_s / 3, _LONGEST_INTERVAL_S), debt_s)

    def _find_processes(self) -> list[Any]:
        news: list[Any] = []
        with contextlib.suppress(OSError):
            for name in set(os.listdir(self._folder)) - self._known_files:
                header = next(read_events(self._folder / name), None)
                if header is None and name.endswith(SUFFIX):
                    continue  # Still being written.
                self._known_files.add(name)
                if isinstance(header, events.Process) and self._watch(header) and self._first_found_s is None:
                    self._first_found_s = time.monotonic()
                    machine = describe_machine(header.consumer_pid or header.pid)
                    own = {"launcher_cpus": affinity_cpus(os.getpid()), "free_memory_bytes": available_memory()}
                    news.append(replace(machine, **own))  # type: ignore[arg-type]
        return news

    def _watch(self, header: events.Process) -> bool:
        """A job in a container, or on another host, reports process ids that mean something else here."""
        try:
            process = psutil.Process(header.pid)
            parents = process.parents()
            is_ours = any(member.pid == os.getpid() for member in (process, *parents))
            if not is_ours and process.environ().get(RECORDING_VARIABLE) != os.path.abspath(self._folder):
                return False
        except psutil.Error:
            return False
        self.watched[header.pid] = Watched(process, header.consumer_pid, next(iter(parents), None), time.monotonic())
        return True

    def _look(self, age_s: float) -> list[Any]:
        news: list[Any] = []
        now_s = time.monotonic()
        # Longest without a PSS reading first, since the budget may not reach them all.
        for pid, watched in sorted(self.watched.items(), key=lambda item: item[1].pss_read_s or 0):
            lived_s = now_s - watched.found_s
            is_stale = watched.pss_read_s is None or now_s - watched.pss_read_s > _PSS_INTERVAL_S
            is_affordable = self._pss_cost_s / self._most_watched < _ALLOWANCE_S + _BUDGET * age_s
            # Not at first sight: a worker that has just been forked owns no memory yet.
            with_pss = is_stale and is_affordable and lived_s > _SHORTEST_INTERVAL_S / 2
            started_s = time.thread_time()
            try:
                news.append(look_at(watched.process, with_pss))
            except psutil.Error:
                del self.watched[pid]
            if with_pss:
                watched.pss_read_s = now_s
                self._pss_cost_s += time.thread_time() - started_s
        self._most_watched = max(self._most_watched, len(self.watched))
        if shm := shared_memory():
            news.append(events.SharedMemory(time.perf_counter_ns(), shm.used))
        return news
