"""What runs a profiler around each part of a marked batch's work, and saves what it saw."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter_ns
from typing import Any

from loadprof.probe.config import session
from loadprof.probe.deep.marks import Mark
from loadprof.probe.hooks import Function, hook_attribute, switchboard
from loadprof.probe.journal import at_exit, guarded, journal
from loadprof.recording import events

_SHORTEST_SAVE_INTERVAL_NS = 1_000_000_000


@dataclass
class Fetched:
    batches: int = 0
    samples: int = 0
    work_ns: int = 0
    plain_samples: int = 0
    plain_work_ns: int = 0


class Inspector:
    def __init__(self) -> None:
        self._fetched: dict[str, Fetched] = {}
        self._born_ns = self._saved_ns = perf_counter_ns()
        self._is_saved = True
        at_exit(self.rest)

    def run(self, part: str, mark: Mark, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._is_saved = False
        return self._run(part, mark, function, *args, **kwargs)

    def fetch(self, mark: Mark, fetch: Function, fetcher: Any, index: Any) -> Any:
        """Also follows the tasks that the dataset gives to a thread pool."""
        pool: Any = importlib.import_module("concurrent.futures.thread")._WorkItem
        hooks = [hook_attribute(pool, "run", lambda task: functools.partial(self.run, events.POOL, mark, task))]
        switchboard.apply(hooks)
        try:
            return self.run(events.FETCH, mark, fetch, fetcher, index)
        finally:
            switchboard.revert(hooks)

    def prepare(self, loader: str, in_worker: bool, *roots: Any) -> None:
        """Before a marked fetch, with the dataset and the collate function."""

    def waited(self, mark: Mark | None, asked_ns: int) -> None:
        """After each `next()` while the window is open."""

    def count(self, loader: str, is_marked: bool, samples: int, work_ns: int) -> None:
        fetched = self._fetched.setdefault(loader, Fetched())
        if is_marked:
            fetched.batches += 1
            fetched.samples += samples
            fetched.work_ns += work_ns
        elif not fetched.batches:  # After the window, a fetch competes with the saving of profiles.
            fetched.plain_samples += samples
            fetched.plain_work_ns += work_ns
            self._is_saved = False

    def save_if_due(self) -> None:
        """Ever more seldom, since each save holds all that came before."""
        now_ns = perf_counter_ns()
        if now_ns - self._saved_ns > max(_SHORTEST_SAVE_INTERVAL_NS, (now_ns - self._born_ns) // 4):
            self._save()

    def rest(self) -> None:
        """When no more marked work is in sight."""
        self._save()

    @guarded("saving the profile")
    def _save(self) -> None:
        if not self._is_saved:
            self._is_saved = True
            counts = [events.Fetches(loader, **vars(fetched)) for loader, fetched in self._fetched.items()]
            for event in (*self._events(), *counts):
                journal.add(event)
            journal.flush()
            self._saved_ns = perf_counter_ns()

    def _run(self, part: str, mark: Mark, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _events(self) -> list[Any]:
        raise NotImplementedError


@functools.cache
@guarded("profiling")
def inspector() -> Inspector:
    """This process's, or None if its profiler cannot be had."""
    make: Callable[[], Inspector] = importlib.import_module(f"loadprof.probe.deep.{session.options.verb}").INSPECTOR
    return make()


def inspected(part: str, mark: Mark | None, function: Function) -> Function:
    chosen = inspector() if mark else None
    return functools.partial(chosen.run, part, mark, function) if chosen and mark else function


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=inspector.cache_clear)
