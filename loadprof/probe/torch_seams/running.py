"""The iterators that this process is recording."""

from __future__ import annotations

import functools
import os
import weakref
from typing import Any

from loadprof.probe.identity import LoaderState, registry
from loadprof.probe.journal import at_exit, guarded, journal
from loadprof.probe.transport import Receiver
from loadprof.recording.evidence_events import StillAlive

_MOST_NAMED = 8

iterators: weakref.WeakSet[Any] = weakref.WeakSet()


def add(iterator: Any) -> None:
    iterators.add(iterator)
    _note_deaths_at_exit(os.getpid())


def has_workers_here(iterator: Any) -> bool:
    """A forked process inherits iterators whose workers are not its own."""
    current = getattr(iterator, "_loadprof", None)
    is_ours = bool(current and current.tag and current.tag.consumer_pid == os.getpid())
    return is_ours and not getattr(iterator, "_shutdown", True)


def note_others_alive(loader: Any, state: LoaderState) -> None:
    """Loaders that were all built before any was used are meant to live side by side."""
    built_ns, line = registry.built_ns.get(id(loader), 0), registry.sites(loader)[:1]
    others = [
        (iterator._loadprof.loader, iterator._num_workers) for iterator in list(iterators) if has_workers_here(iterator)
    ]
    earlier = [(other, workers) for other, workers in others if other.line == line and other.first_used_ns < built_ns]
    if len(earlier) > 1 and state.epochs == 1:
        latest = sorted((other for other, _ in earlier), key=lambda other: -other.first_used_ns)[:_MOST_NAMED]
        workers = sum(workers for _, workers in earlier)
        journal.add(StillAlive(state.key, len(earlier), workers, [other.key for other in latest]))


def delivered_task(iterator: Any, receiver: Receiver) -> int:
    """After `next()` has returned."""
    return int(iterator._rcvd_idx - 1) if getattr(iterator, "_in_order", True) else receiver.oldest_task()


def stop_all_workers() -> None:
    for iterator in list(iterators):
        if has_workers_here(iterator):
            iterator._shutdown_workers()


@guarded("watching for dead workers")
def note_deaths(iterator: Any) -> None:
    if has_workers_here(iterator) and not iterator._loadprof.tag.threads:
        iterator._loadprof.note_deaths(iterator._workers)


@functools.cache
def _note_deaths_at_exit(pid: int) -> None:
    def note_all() -> None:
        for iterator in list(iterators):
            note_deaths(iterator)

    at_exit(note_all)
