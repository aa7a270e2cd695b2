"""Watch the probed processes, within a budget of our own CPU time."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from loadprof.observe.collector import Collector
from loadprof.observe.gpus import Gpus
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
_SHORT_RUN_S = 8.0  # Its looks are few, and none is spared: on a slow machine a worker could go unmeasured.
# Looks are written at this share of the run's age, until each rank gets one in so many seconds.
_SHARE_OF_AGE, _SECONDS_PER_LOOK = 1 / 30, 8


@dataclass
class Watched:
    process: psutil.Process
    consumer_pid: int | None  # Only for a worker.
    parent: psutil.Process | None
    found_s: float
    seat: tuple[int, str | None, int | None]  # The same for a worker and for its successors in later epochs.
    pss_read_s: float | None = None
    unwritten: events.Usage | None = None  # The latest look, which would tell its memory before a death.


class Sampler:
    """Finds processes by the files that their probes start: cheaper than a scan, and blind to how they began."""

    def __init__(self, folder: Path, writer: Writer) -> None:
        self.watched: dict[int, Watched] = {}
        self._folder, self._writer = folder, writer
        self._known_files: set[str] = set()
        self._first_found_s: float | None = None
        self._pss_cost_s = 0.0
        self._seats_with_pss: set[object] = set()
        self._most_watched = 1
        self._writing_due_s = self._unwritten_cost_s = 0.0
        self._collector, self._gpus = Collector(str(folder)), Gpus()
        self._watchdog = Watchdog(self._consumers, writer)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, name="loadprof sampler", daemon=True)

    def __enter__(self) -> Sampler:
        self._collector.__enter__()
        self._thread.start()
        self._watchdog.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()
        self._collector.__exit__()
        self._find_processes()  # Late workers must be cleaned up too.
        self._writer.write(watched.unwritten for watched in self.watched.values() if watched.unwritten)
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
            self._unwritten_cost_s += time.thread_time() - started_s
            if news:
                self._writer.write([*news, events.Cost(round(self._unwritten_cost_s * 1e9))])
                self._unwritten_cost_s = 0.0
            spent_s += time.thread_time() - started_s - (self._pss_cost_s - pss_before_s)
            debt_s = (spent_s / self._most_watched - _ALLOWANCE_S) / _BUDGET - age_s
            interval_s = max(_SHORTEST_INTERVAL_S, min(age_s / 3, _LONGEST_INTERVAL_S), debt_s * (age_s > _SHORT_RUN_S))

    def _find_processes(self) -> list[Any]:
        news: list[Any] = []
        with contextlib.suppress(OSError):
            for name in set(os.listdir(self._folder)) - self._known_files:
                header = next(read_events(self._folder / name), None)
                if header is None and name.endswith(SUFFIX):
                    continue  # Still being written.
                self._known_files.add(name)
                if isinstance(header, events.Process) and self._watch(header) and header.worker is None:
                    self._first_found_s = self._first_found_s or time.monotonic()
                    machine = describe_machine(header.pid)
                    own = {"launcher_cpus": affinity_cpus(os.getpid()), "free_memory_bytes": available_memory()}
                    news.append(replace(machine, **own))  # type: ignore[arg-type]
        return news

    def _watch(self, header: events.Process) -> bool:
        """A job in a container, or on another host, reports process ids that mean something else here."""
        if header.host != socket.gethostname():
            return False
        try:
            process = psutil.Process(header.pid)
            parents = process.parents()
            is_ours = any(member.pid == os.getpid() for member in (process, *parents))
            if not is_ours and process.environ().get(RECORDING_VARIABLE) != os.path.abspath(self._folder):
                return False
        except psutil.Error:
            return False
        seat = header.consumer_pid or header.pid, header.loader, header.worker
        parent = next(iter(parents), None)
        self.watched[header.pid] = Watched(process, header.consumer_pid, parent, time.monotonic(), seat)
        return True

    def _look(self, age_s: float) -> list[Any]:
        news: list[Any] = []
        now_s = time.monotonic()
        writes = now_s >= self._writing_due_s
        if writes:
            per_rank = len(self.watched) / max(1, len(self._consumers()))
            interval_s = min(_SHARE_OF_AGE * age_s, _SECONDS_PER_LOOK * max(2, per_rank))
            self._writing_due_s = now_s + interval_s * (interval_s > _LONGEST_INTERVAL_S)
        # Longest without a PSS reading first, since the budget may not reach them all.
        for pid, watched in sorted(self.watched.items(), key=lambda item: item[1].pss_read_s or 0):
            lived_s = now_s - watched.found_s
            is_stale = watched.pss_read_s is None or now_s - watched.pss_read_s > _PSS_INTERVAL_S
            is_affordable = (
                watched.seat not in self._seats_with_pss
                or self._pss_cost_s / self._most_watched < _ALLOWANCE_S + _BUDGET * age_s
            )
            # Not at first sight: a worker that has just been forked owns no memory yet.
            with_pss = writes and is_stale and is_affordable and lived_s > _SHORTEST_INTERVAL_S / 2
            started_s = time.thread_time()
            try:
                watched.unwritten, is_over = look_at(watched.process, with_pss), False
            except psutil.Error:
                is_over = True
                del self.watched[pid]
            if watched.unwritten and (writes or is_over):
                news.append(watched.unwritten)
                watched.unwritten = None
            if with_pss:
                watched.pss_read_s = now_s
                self._seats_with_pss.add(watched.seat)
                self._pss_cost_s += time.thread_time() - started_s
        self._most_watched = max(self._most_watched, len(self.watched))
        if writes and (shm := shared_memory()):
            news.append(events.SharedMemory(time.perf_counter_ns(), shm.used))
        if writes:
            news += self._gpus.look(self._collector.gpus)
        return news
