"""Sample a running job for a while, and write what was seen as a recording.

Each process gets a py-spy of its own. Following a whole tree, it would search all processes ten times a second,
and sample every worker and helper, which costs twice as much.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from loadprof.observe.attach import py_spy
from loadprof.observe.attach.members import Member, Members
from loadprof.observe.attach.stacks import stack_events
from loadprof.observe.limits import describe_machine, shared_memory
from loadprof.observe.usage import look_at
from loadprof.recording import events
from loadprof.recording.run_folder import recording_folder
from loadprof.recording.writer import Writer

# A sample takes about 1 ms, so this is under 2% of the job's CPUs.
_SAMPLES_PER_CPU_S = 18
_SLOWEST_RATE, _FASTEST_RATE = 5, 50
_FEWEST_SAMPLES = 30  # Of each process, however short the watch.
_MOST_WORKERS, _MOST_OTHERS = 12, 16  # Sampled at one time. Workers are alike, so some speak for all.
_MOST_ATTEMPTS = 3  # py-spy cannot enter a Python that is only just starting.
_TICK_S = 0.1
_LOOK_EVERY_S = 2.0
_MOST_PSS_READINGS = 6  # Each takes some 10 ms.


class Watch:
    def __init__(
        self, root: psutil.Process, run: Path, launched: events.Launched, rate: int | None, native: bool
    ) -> None:
        self._root, self._rate, self._native = root, rate, native
        self._machine = describe_machine(root.pid)
        self._writer = Writer(str(recording_folder(run)), "attach")
        self._writer.write([launched, self._machine])
        self._began_s, self._cpu_before_s = time.monotonic(), sum(os.times()[:4])
        self._members = Members(root)
        self._failures: list[py_spy.SpyFailed] = []

    def run(self, seconds: float, progress: Callable[[float], None]) -> bool:
        """Adds to what earlier calls saw. False if Ctrl-C or the job's end cut it short, which is just as clean."""
        started_s = time.monotonic()
        self._slowest_rate = max(_SLOWEST_RATE, _FEWEST_SAMPLES / seconds)
        for member in self._members.alive:
            member.attempts = 0
        try:
            notes = self._until(started_s + seconds, lambda left_s: progress(1 - left_s / seconds))
        except KeyboardInterrupt:
            notes = ["Watching was ended early by Ctrl-C."]
        ended_s = time.monotonic()
        members = list(self._members.by_pid.values())
        for member in members:
            if member.recorder:
                member.recorder.ask_to_finish()
        self._look(with_pss=True)
        for member in members:
            self._collect(member)
        before_s, self._cpu_before_s = self._cpu_before_s, sum(os.times()[:4])
        cost = events.Cost(round((self._cpu_before_s - before_s) * 1e9))
        if self._failures and not any(member.threads for member in members):
            failure = max(self._failures, key=lambda failure: len(failure.fixes))
            notes += [f"There are no stacks: {failure}", *failure.fixes]
        stacks = stack_events(self._members, self._root.pid, ended_s)
        watched = events.Watched(ended_s - self._began_s, self._native)
        self._writer.write([watched, cost, *stacks, *map(events.Notice, notes), events.Exited(0)])
        return not notes

    def _until(self, deadline_s: float, progress: Callable[[float], None]) -> list[str]:
        look_s = 0.0
        while (left_s := deadline_s - time.monotonic()) > 0:
            if time.monotonic() > look_s:
                look_s = time.monotonic() + _LOOK_EVERY_S
                self._look(with_pss=False)
            if self._root.pid not in (member.process.pid for member in self._members.alive):
                return ["The job ended while it was being watched."]
            self._start_recorders(left_s)
            progress(left_s)
            time.sleep(min(left_s, _TICK_S))
            self._members.refresh()
        return []

    def _start_recorders(self, left_s: float) -> None:
        for member in self._members.by_pid.values():
            if member.recorder and not member.recorder.is_running:
                self._collect(member)
        alive = [member for member in self._members.alive if not member.is_helper]
        consumers = {member.parent for member in self._members.by_pid.values() if member.is_worker}
        # A consumer's new child may be a worker that is still starting.
        workers = [
            m for m in alive if m.is_worker or (not m.is_original and m.parent in self._members.by_pid and consumers)
        ]
        others = [m for m in alive if m not in workers and (not consumers or m.process.pid in consumers)][:_MOST_OTHERS]
        # Spread over ranks, and over each rank's loaders.
        spread = workers[:: -(-len(workers) // _MOST_WORKERS)] if workers else []
        room = _MOST_WORKERS - sum(member.recorder is not None for member in workers)
        chosen = [*others, *[member for member in spread if not member.recorder][:room]]
        # A consumer gets half the rate, also before its workers are there: they tell more.
        shares = min(_MOST_WORKERS, max(len(workers), self._members.most_workers.total())) + len(others) / 2
        each = _SAMPLES_PER_CPU_S * (self._machine.allowed_cpus or 1) / max(shares, 0.5)
        for member in chosen:
            if not member.recorder and member.attempts < _MOST_ATTEMPTS:
                member.attempts += 1
                rate = round(min(_FASTEST_RATE, max(self._slowest_rate, each if member in workers else each / 2)))
                try:
                    member.recorder = py_spy.Recorder(member.process.pid, self._rate or rate, left_s, self._native)
                except py_spy.SpyFailed as failure:
                    self._failures.append(failure)

    def _collect(self, member: Member) -> None:
        recorder, member.recorder = member.recorder, None
        try:
            if recorder:
                threads = recorder.finish()
                member.threads += threads
                member.rounds += max(thread.stacks.total() for thread in threads)
                member.attempts = _MOST_ATTEMPTS
        except py_spy.SpyFailed as failure:
            self._failures.append(failure)

    def _look(self, with_pss: bool) -> None:
        news: list[Any] = []
        consumers = {member.parent for member in self._members.alive if member.is_worker}
        members = sorted(
            self._members.alive, key=lambda m: (m.process.pid not in consumers, not m.is_worker, m.is_helper)
        )
        for number, member in enumerate(members):
            try:
                news.append(look_at(member.process, with_pss and number < _MOST_PSS_READINGS))
            except psutil.Error:
                self._members.ended(member)
        shm = shared_memory()
        self._writer.write([*news, *([events.SharedMemory(time.perf_counter_ns(), shm.used)] if shm else [])])
