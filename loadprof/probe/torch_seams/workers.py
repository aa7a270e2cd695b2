"""Starting, resuming and stopping workers, as their consumer sees it."""

from __future__ import annotations

import dataclasses
import functools
import pickle
import sys
from collections.abc import Callable
from typing import Any

from loadprof.probe.consuming import Pass
from loadprof.probe.evidence.beginning import record_beginning
from loadprof.probe.evidence.pickling import record_unpicklable
from loadprof.probe.evidence.starting import start
from loadprof.probe.failures import hide_own_frames
from loadprof.probe.hooks import Function
from loadprof.probe.journal import guarded
from loadprof.probe.tag import Tag
from loadprof.probe.torch_seams.fetchers import Adoption
from loadprof.probe.torch_seams.loaders import begin_pass, tag_collate
from loadprof.probe.torch_seams.running import has_workers_here, note_deaths
from loadprof.probe.transport import Receiver


def iterator_init(original: Function) -> Function:
    def init(iterator: Any, loader: Any, *rest: Any) -> None:
        try:
            if current := begin_pass(iterator, loader):
                _start_workers(original, iterator, loader, current, *rest)
            else:
                original(iterator, loader, *rest)
        except BaseException as error:
            hide_own_frames(error)
            raise

    return init


def _start_workers(original: Function, iterator: Any, loader: Any, current: Pass, *rest: Any) -> None:
    start.forking, start.forks = (current.loader.seats, current.loader.key, current.epoch), 0
    try:
        current.open("start", original, iterator, loader, *rest)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        if "pickle" in str(error).lower() or "local object" in str(error):
            parts = {name: getattr(loader, name) for name in ("dataset", "collate_fn", "worker_init_fn")}
            record_unpicklable(current.loader.key, parts)
        raise
    finally:
        start.forking = None


def iterator_reset(original: Function) -> Function:
    def reset(iterator: Any, loader: Any, first_iter: bool = False, **rest: Any) -> None:
        current = iterator._loadprof
        if not first_iter and current:
            current.begin_epoch()
        elif not first_iter:
            current = _adopt(iterator, loader)
        start.forking = None  # They have all been started, and the sampler may fork too.
        if current and not first_iter:
            record_beginning(loader, current.loader.key, current.epoch)
            current.open("start", original, iterator, loader, first_iter, **rest)
            return
        if current:  # The queue exists by now, and no task has been sent.
            _watch_workers(iterator, current)
        original(iterator, loader, first_iter, **rest)

    return reset


def shutdown_workers(original: Function) -> Function:
    def shutdown(iterator: Any, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if finalizing() or not has_workers_here(iterator):
            original(iterator)
        else:
            note_deaths(iterator)
            iterator._loadprof.timed("stop", original, iterator)
            iterator._loadprof.vacate(iterator._workers)

    return shutdown


@guarded("measuring IPC")
def _watch_workers(iterator: Any, current: Pass) -> None:
    if current.tag and current.tag.threads:
        current.receiver = current.tag.threads  # type: ignore[assignment]
    elif tag := current.tag:
        receiver = Receiver(tag.loader, tag.epoch, iterator._worker_result_queue, tag.usual_samples, tag.pins)
        current.receiver = receiver
        if window := current.loader.window:
            receiver.marked_tasks = window.pending


@guarded("measuring fetches")
def _adopt(iterator: Any, loader: Any) -> Pass | None:
    """Persistent workers that are older than the recording get the probe with the word to begin a new epoch."""
    current = begin_pass(iterator, loader)
    if current:
        tag_collate(iterator, loader, current)
        _watch_workers(iterator, current)
        if current.tag:
            # Each worker has its own collate function, and under fork it need not be picklable.
            tag = dataclasses.replace(current.tag, collate=None)  # type: ignore[arg-type]
            for queue in iterator._index_queues:
                queue.put = functools.partial(_put_with_tag, queue, tag)
    return current


def _put_with_tag(queue: Any, tag: Tag, message: Any) -> None:
    del queue.put
    queue.put(Adoption(tag, message))
