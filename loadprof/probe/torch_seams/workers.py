"""Starting, resuming and stopping workers, as their consumer sees it."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

from loadprof.probe.consuming import Pass
from loadprof.probe.failures import hide_own_frames
from loadprof.probe.hooks import Function
from loadprof.probe.journal import at_exit, guarded
from loadprof.probe.torch_seams.loaders import begin_pass
from loadprof.probe.transport import Receiver

_with_workers: weakref.WeakSet[Any] = weakref.WeakSet()


def iterator_init(original: Function) -> Function:
    def init(iterator: Any, loader: Any) -> None:
        try:
            if current := begin_pass(iterator, loader):
                current.open("start", original, iterator, loader)
            else:
                original(iterator, loader)
        except BaseException as error:
            hide_own_frames(error)
            raise

    return init


def iterator_reset(original: Function) -> Function:
    def reset(iterator: Any, loader: Any, first_iter: bool = False) -> None:
        current = iterator._loadprof
        if current and not first_iter:
            current.begin_epoch()
            current.open("start", original, iterator, loader, first_iter)
            return
        if current:  # The queue exists by now, and no task has been sent.
            _watch_workers(iterator, current)
        original(iterator, loader, first_iter)

    return reset


def shutdown_workers(original: Function) -> Function:
    def shutdown(iterator: Any, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if finalizing() or not _is_running_here(iterator):
            original(iterator)
        else:
            note_deaths(iterator)
            iterator._loadprof.timed("stop", original, iterator)

    return shutdown


def stop_all_workers() -> None:
    for iterator in list(_with_workers):
        if _is_running_here(iterator):
            iterator._shutdown_workers()


@guarded("watching for dead workers")
def note_deaths(iterator: Any) -> None:
    if _is_running_here(iterator):
        iterator._loadprof.note_deaths(iterator._workers)


@guarded("measuring IPC")
def _watch_workers(iterator: Any, current: Pass) -> None:
    _note_deaths_at_exit(os.getpid())
    _with_workers.add(iterator)
    if tag := current.tag:
        current.receiver = Receiver(tag.loader, tag.epoch, iterator._worker_result_queue, tag.usual_samples, tag.pins)


@functools.cache
def _note_deaths_at_exit(pid: int) -> None:
    def note_all() -> None:
        for iterator in list(_with_workers):
            note_deaths(iterator)

    at_exit(note_all)


def _is_running_here(iterator: Any) -> bool:
    """A forked process inherits iterators whose workers are not its own."""
    current = iterator._loadprof
    return bool(current and current.tag and current.tag.consumer_pid == os.getpid()) and not getattr(
        iterator, "_shutdown", True
    )
