"""Where a deep verb's window meets the iterator: marking draws, and noting deliveries."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from time import perf_counter_ns
from typing import Any

from loadprof.messages import say
from loadprof.probe.config import session
from loadprof.probe.consuming import Pass
from loadprof.probe.deep.inspector import inspected, inspector
from loadprof.probe.deep.marks import Mark, marked
from loadprof.probe.deep.window import Window
from loadprof.probe.fetching import outer_loaders
from loadprof.probe.hooks import Function
from loadprof.probe.journal import at_exit, guarded
from loadprof.probe.torch_seams.peers import has_peers
from loadprof.probe.torch_seams.running import delivered_task, stop_all_workers
from loadprof.recording import events

_SAVING_S = 60.0


@guarded("profiling")
def open_window(
    current: Pass,
    names: list[str],
    workers: int,
    batch_size: int | None,
    batches: int | None,
    draws_ahead: bool = False,
) -> None:
    """`batches` are those of an epoch."""
    if is_wanted(names) and current.loader.window is None:
        inspector()
        _finish_at_exit(os.getpid())
        current.loader.window = Window(session.options, workers, batch_size or 1, batches, has_peers() or draws_ahead)


def is_wanted(names: list[str]) -> bool:
    """`names` are a loader's dataset's class and the lines that built it."""
    wanted = session.options.only_loader
    if wanted and not any(f"{os.sep}{name.lower()}".endswith(os.sep + wanted.lower()) for name in names):
        _pass_over(" at ".join(map(os.path.basename, names[:2])))
        return False
    return True


@functools.cache
def _pass_over(name: str) -> None:
    """At once, since a misspelt name would otherwise show only when the job ends."""
    say(f"not profiling the loader over {name}, which --loader {session.options.only_loader} does not name.")


def draw(original: Function, iterator: Any, current: Pass, window: Window) -> Any:
    task = iterator._send_idx if iterator._num_workers else iterator._num_yielded
    # Of a loader that only iterates another, the work is the inner one's.
    is_marked = window.is_next and current.loader.key not in outer_loaders
    mark = Mark(current.loader.key, current.epoch, task)
    index = inspected(events.SAMPLER, mark if is_marked else None, original)(iterator)
    window.drew(mark.task, is_marked)
    return marked(index, mark) if is_marked else index


def next_batch(original: Function, iterator: Any, current: Pass, window: Window) -> Any:
    asked_ns = perf_counter_ns()
    batch = original(iterator)
    task = delivered_task(iterator, current.receiver) if current.receiver else iterator._num_yielded - 1
    was_open = window.is_open
    was_marked = window.delivered(task, getattr(iterator, "_task_info", ()))
    if was_open and (chosen := inspector()):
        chosen.waited(Mark(current.loader.key, current.epoch, task) if was_marked else None, asked_ns)
        if window.is_over:
            chosen.rest()
        else:
            chosen.save_if_due()
    return batch


def finish() -> None:
    """Workers save their profiles as they exit, for which torch's five seconds may not do."""
    if chosen := inspector():
        chosen.rest()
    utils: Any = sys.modules.get("torch.utils.data._utils")
    if utils is None:
        return
    usual_s, utils.MP_STATUS_CHECK_INTERVAL = utils.MP_STATUS_CHECK_INTERVAL, _SAVING_S
    try:
        stop_all_workers()
    finally:
        utils.MP_STATUS_CHECK_INTERVAL = usual_s


@functools.cache
def _finish_at_exit(pid: int) -> None:
    """For a job that ends first. torch would end its persistent workers without warning."""
    atexit.register(finish)
    at_exit(finish)
