"""Keep track of a job's processes as workers come and go."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from dataclasses import dataclass, field

import psutil

from loadprof.observe.attach import family
from loadprof.observe.attach.py_spy import Recorder, Thread


@dataclass(eq=False)
class Member:
    process: psutil.Process
    parent: int  # Past any fork server.
    rank: int | None
    is_original: bool  # There before the watch began.
    is_helper: bool  # Not Python, or one of multiprocessing's own.
    is_worker: bool
    since_s: float = field(default_factory=time.monotonic)
    until_s: float | None = None
    recorder: Recorder | None = None
    attempts: int = 0
    threads: list[Thread] = field(default_factory=list)
    rounds: int = 0  # How often it has been sampled.


class Members:
    def __init__(self, root: psutil.Process) -> None:
        self.by_pid: dict[int, Member] = {}
        self.most_workers: Counter[int] = Counter()  # At one time, by consumer.
        self._known_pids = set(psutil.pids())
        for process in family.tree_of(root):
            self._add(process, is_original=True)
        self.refresh()

    @property
    def alive(self) -> list[Member]:
        return [member for member in self.by_pid.values() if member.until_s is None]

    def refresh(self) -> None:
        """Looks only at new process ids, which is far cheaper than a search for children."""
        pids = set(psutil.pids())
        for pid in sorted(pids - self._known_pids):
            with contextlib.suppress(psutil.Error):
                parent = self.by_pid.get((process := psutil.Process(pid)).ppid())
                if parent and not parent.is_worker:
                    self._add(process, is_original=False)
        self._known_pids = pids
        for member in self.alive:
            if member.process.pid not in pids:
                self.ended(member)
            elif not (member.is_worker or member.is_helper) and member.parent in self.by_pid:
                member.is_worker = family.is_worker(member.process)  # It names itself only once it has started.
        self.most_workers |= Counter(member.parent for member in self.alive if member.is_worker)

    def ended(self, member: Member) -> None:
        member.until_s = time.monotonic()

    def _add(self, process: psutil.Process, is_original: bool) -> None:
        parent = family.consumer_of(process)
        if parent or not family.is_worker(process):  # What a worker starts is part of its work.
            is_worker = family.is_worker(process)
            is_helper = not is_worker and family.is_helper(process)
            rank = None if is_worker else family.rank_of(process)
            self.by_pid[process.pid] = Member(
                process, parent.pid if parent else 0, rank, is_original, is_helper, is_worker
            )
