"""End the user's command at `--batches` or `--seconds`, from inside `next()`.

Nothing is raised. An exception would run the script's `finally` and exit handlers, which often save the
model, barely trained, over a good one; and in a prefetching thread it would look like the end of an epoch.
"""

from __future__ import annotations

import contextlib
import gc
import io
import multiprocessing.util
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from loadprof.messages import say
from loadprof.probe.journal import journal
from loadprof.recording import events

_PATIENCE_S = 60
_BUFFERED = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}
# A thread whose innermost frame is one of these is waiting for work.
_IDLE_FUNCTIONS = {"wait", "get", "select", "poll", "_worker", "_wait_for_tstate_lock", "join", "accept"}


def stop_command(reason: str, stop_workers: Callable[[], None], then: Callable[[], int] = lambda: 0) -> NoReturn:
    """`then` gives the exit status."""
    status = 0
    say(f"stopping the command {reason}.")
    journal.add_now(events.Stopped(reason))
    try:
        _let_busy_threads_finish()
        stop_workers()
        _flush_open_files()
        status = 1  # If that fails.
        status = then()
        sys.stdout.flush()
        # Releases semaphores and sockets, about which multiprocessing would otherwise warn.
        multiprocessing.util._run_finalizers()  # type: ignore[attr-defined]
    finally:
        os._exit(status)


def _let_busy_threads_finish() -> None:
    """One may be writing a checkpoint. Daemon threads would not outlive a normal exit either."""
    deadline = time.monotonic() + _PATIENCE_S
    calm_looks = 0
    while calm_looks < 3 and time.monotonic() < deadline:
        frames = sys._current_frames()
        busy = any(
            thread.ident in frames and frames[thread.ident].f_code.co_name not in _IDLE_FUNCTIONS
            for thread in threading.enumerate()
            if not thread.daemon and thread is not threading.current_thread() and thread.ident
        )
        calm_looks = 0 if busy else calm_looks + 1
        time.sleep(0.02)


def _flush_open_files() -> None:
    for candidate in [*gc.get_objects(), sys.stdout, sys.stderr]:
        if type(candidate) in _BUFFERED or candidate is sys.stdout or candidate is sys.stderr:
            with contextlib.suppress(OSError, ValueError, AttributeError):
                candidate.flush()
