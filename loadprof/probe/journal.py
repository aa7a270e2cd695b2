"""This process's events, buffered and written a few times a second."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing.util
import os
import signal
import socket
import sys
import threading
import traceback
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter_ns, thread_time_ns
from typing import Any, ParamSpec, TypeVar

from loadprof.messages import say
from loadprof.probe.config import ENDED_MARK, session
from loadprof.probe.stopwatch import this_thread
from loadprof.recording import events
from loadprof.recording.writer import Writer

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_LONGEST_FLUSH_INTERVAL_NS = 1_000_000_000
# Before multiprocessing's own exit handler ends the workers.
_EXIT_PRIORITY = 100


class Journal:
    def __init__(self) -> None:
        self.when_ended: Callable[[], None] | None = None
        self.forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        self._writer: Writer | None = None
        self._opened_ns = 0
        self._events: deque[Any] = deque()
        self._tables: dict[tuple[str, str], array[int]] = {}
        self._flushing = threading.Lock()
        self.before_flush: list[Callable[[], None]] = []
        self.flush_due_ns = 0
        self.own_ns = 0

    def open(self, worker: int | None = None, loader: str | None = None, consumer_pid: int | None = None) -> None:
        """Start this process's file. Processes that never touch a loader leave none."""
        if self._writer or not session.folder:
            return
        self._writer = Writer(session.folder, "main" if worker is None else "worker")
        self._opened_ns = perf_counter_ns()
        process = events.Process(
            host=socket.gethostname(),
            pid=os.getpid(),
            python=sys.version.split()[0],
            torch=str(getattr(sys.modules.get("torch"), "__version__", "")),
            sees_run_queue=this_thread.stopwatch.sees_run_queue,
            worker=worker,
            loader=loader,
            consumer_pid=consumer_pid,
        )
        self._writer.write([process])
        at_exit(self.flush)

    def add(self, event: Any) -> None:
        self._events.append(event)

    def add_now(self, event: Any) -> None:
        self.open()
        self.add(event)
        self.flush()

    def table(self, loader: str, name: str) -> array[int]:
        """To `extend` with whole rows, which is safe from any thread. Kept integers would scatter the job's heap."""
        return self._tables.setdefault((loader, name), array("q"))

    def flush(self) -> None:
        if self.when_ended and session.folder and self._has_ended(session.folder):
            self.when_ended()
        # Not blocking: a signal handler or a finaliser can come here in the middle of a flush.
        flushing = self._flushing
        if not flushing.acquire(blocking=False):
            return
        try:
            started_ns, cpu_before_ns = perf_counter_ns(), thread_time_ns()
            # Often at first, so that a short-lived worker that is ended without warning has left something.
            interval_ns = min((started_ns - self._opened_ns) // 3, _LONGEST_FLUSH_INTERVAL_NS)
            self.flush_due_ns = started_ns + interval_ns
            for collect in self.before_flush:
                collect()
            pending = self._take()
            if self._writer and pending:
                self._writer.write([*pending, events.Cost(self.own_ns)])
                self.own_ns = thread_time_ns() - cpu_before_ns
        finally:
            flushing.release()

    @staticmethod
    def _has_ended(folder: str) -> bool:
        return os.path.exists(os.path.join(folder, ENDED_MARK)) or not os.path.exists(folder)

    def _take(self) -> list[Any]:
        pending = [self._events.popleft() for _ in range(len(self._events))]
        for (loader, name), table in list(self._tables.items()):
            if values := table[:]:
                del table[: len(values)]
                pending.append(events.Rows(loader, name, values.tolist()))
        return pending


journal = Journal()


@contextlib.contextmanager
def own_time() -> Iterator[None]:
    """Counts the block's CPU time as loadprof's overhead."""
    started_ns = thread_time_ns()
    yield
    journal.own_ns += thread_time_ns() - started_ns


def at_exit(action: Callable[[], None]) -> None:
    """Unlike `atexit`, this also runs in processes that multiprocessing forked."""
    multiprocessing.util.Finalize(None, action, exitpriority=_EXIT_PRIORITY)


@functools.cache
def notify(message: str) -> None:
    say(message)
    journal.add_now(events.Notice(message))


def guarded(part: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result | None]]:
    """A fault in the decorated function is said once and turns it off. It then returns None."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result | None]:
        broken = False

        @functools.wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result | None:
            nonlocal broken
            if broken:
                return None
            try:
                return function(*args, **kwargs)
            except Exception as error:
                if _came_from_signal_handler(error):
                    raise
                broken = True
                notify(f"{part} failed and is now off ({error!r}). The job goes on.")
                return None

        return call

    return decorate


def _came_from_signal_handler(error: Exception) -> bool:
    """The job's timeouts and torch's report of a dead worker are raised wherever the thread happens to be."""
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))
