"""See the training loop's own wait when a background thread iterates the loader for it.

Such a thread waits for the loader nearly always, even while its queue is full and the loop never does.
"""

from __future__ import annotations

import concurrent.futures
import functools
import queue
import threading
import weakref
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from loadprof.probe import patches
from loadprof.probe.journal import journal

# How threads hand things over: a class, its giving method, and its taking one.
_CHANNELS = ((queue.Queue, "put", "get"), (concurrent.futures.Future, "set_result", "result"))


class _Iterating(threading.local):
    loader: str | None = None


_iterating = _Iterating()
# By id, since a user's subclass need not be hashable: the loader and the thread that feed each channel.
_fed_by: dict[int, tuple[str, int]] = {}


def note_iterating(loader: str) -> None:
    if threading.current_thread() is not threading.main_thread() and _iterating.loader != loader:
        _iterating.loader = loader
        _watch_channels()


def _watch_channels() -> None:
    for channel, give, take in _CHANNELS:
        patches.replace(channel, give, _giving(getattr(channel, give)))
        patches.replace(channel, take, _taking(getattr(channel, take)))


def _giving(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def give(channel: Any, *args: Any, **kwargs: Any) -> Any:
        if _iterating.loader:
            if id(channel) not in _fed_by:
                weakref.finalize(channel, _fed_by.pop, id(channel), None)
            _fed_by[id(channel)] = _iterating.loader, threading.get_ident()
        return original(channel, *args, **kwargs)

    return give


def _taking(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def take(channel: Any, *args: Any, **kwargs: Any) -> Any:
        asked_ns = perf_counter_ns()
        try:
            return original(channel, *args, **kwargs)
        finally:  # A loop that polls does its waiting in calls that time out.
            loader, feeder = _fed_by.get(id(channel), (None, None))
            if loader and feeder != threading.get_ident():
                journal.table(loader, "relayed").extend((1, asked_ns, perf_counter_ns() - asked_ns))

    return take
