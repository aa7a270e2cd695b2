"""This process's events, buffered and written every few seconds, and ever more thinly as a run gets old."""

from __future__ import annotations

import contextlib
import functools
import gc
import multiprocessing.util
import os
import random
import signal
import socket
import sys
import threading
import traceback
from array import array
from collections import Counter, deque
from collections.abc import Callable, Iterator
from time import perf_counter_ns, thread_time_ns
from typing import Any, NamedTuple, ParamSpec, TypeVar

from loadprof.cells import with_cell_names
from loadprof.messages import say
from loadprof.probe.config import ENDED_MARK, session
from loadprof.probe.folding import BatchLog
from loadprof.probe.stopwatch import this_thread
from loadprof.probe.thinning import of_epochs, thinned
from loadprof.recording import events
from loadprof.recording.handover import hand_over
from loadprof.recording.redaction import redact
from loadprof.recording.writer import Writer

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_USUAL_INTERVAL_NS = 2_000_000_000  # With cold caches, a flush takes a millisecond.
# From then on, intervals are this share of the run's age, until what a rank writes is down to these rates.
_OLD_NS = 60_000_000_000
_SHARE_OF_AGE = _USUAL_INTERVAL_NS / _OLD_NS
_BATCH_BYTES_PER_S, _OTHER_BYTES_PER_S = 100, 100
_LEAST_BATCH_INTERVAL_NS, _LEAST_OTHER_INTERVAL_NS = 10_000_000_000, 60_000_000_000
_ROW_BYTES, _VALUE_BYTES = 70, 9
# Before multiprocessing's own exit handler ends the workers.
_EXIT_PRIORITY = 100

# Ours alone, so that the job's random streams do not move.
dice = random.Random()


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


class Origin(NamedTuple):
    """What a worker's journal takes from its consumer's."""

    began_ns: int
    workers: int
    silent_ns: int  # A worker that ends sooner, and well, leaves no file.


class Journal:
    def __init__(self) -> None:
        self.when_ended: Callable[[], None] | None = None
        self.forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.forget)
            os.register_at_fork(after_in_child=dice.seed)

    def forget(self) -> None:
        self._writer: Writer | None = None
        self._events: deque[Any] = deque()
        self._counts: Counter[type] = Counter()
        self._tables: dict[tuple[str, str], array[int]] = {}
        self._logs: dict[str, BatchLog] = {}
        self._flushing = threading.Lock()
        self._origin: Origin | None = None
        self._opened_ns = self._batches_due_ns = self._others_due_ns = self._silent_until_ns = self._event_bytes = 0
        self.before_flush: list[Callable[[], None]] = []
        self.flush_due_ns = self.own_ns = 0
        self.thinning_ns = 0  # In an old run, the time that a few rows stand for.

    def open(self, origin: Origin | None = None, **worker: Any) -> None:
        """Start this process's file. Processes that never touch a loader leave none."""
        if self._writer or not session.folder:
            return
        self._writer, self._origin = Writer(session.folder, "worker" if origin else "main"), origin
        self._opened_ns = now_ns = perf_counter_ns()
        process = events.Process(
            host=socket.gethostname(),
            pid=os.getpid(),
            python=sys.version.split()[0],
            torch=str(getattr(sys.modules.get("torch"), "__version__", "")),
            sees_run_queue=this_thread.stopwatch.sees_run_queue,
            opened_ns=now_ns,
            **worker,
        )
        if self.is_old:
            self.thinning_ns = self._interval_ns(0, _LEAST_OTHER_INTERVAL_NS)
            self._others_due_ns = now_ns + self.thinning_ns
        if origin and origin.silent_ns:
            self._silent_until_ns = now_ns + origin.silent_ns
            self._events.appendleft(process)
        else:
            self._write(self._writer, [process])
        at_exit(self.flush_all)

    @property
    def is_consumer(self) -> bool:
        return bool(self._logs)

    @property
    def age_ns(self) -> int:
        return perf_counter_ns() - (self._origin.began_ns if self._origin else self._opened_ns) if self._writer else 0

    @property
    def is_old(self) -> bool:
        return self.age_ns > _OLD_NS and not session.options.is_deep

    def add(self, event: Any) -> None:
        self._events.append(event)

    def add_now(self, event: Any) -> None:
        self.open()
        self.add(event)
        self._silent_until_ns = 0
        self.flush_all()

    def has_room_for(self, event_type: type, most: int) -> bool:
        self._counts[event_type] += 1
        return self._counts[event_type] <= most

    def table(self, loader: str, name: str) -> array[int]:
        """To `extend` with whole rows, which is safe from any thread. Kept integers would scatter the job's heap."""
        return self._tables.setdefault((loader, name), array("q"))

    def batch_log(self, loader: str, workers: int = 0, ranks: int = 1) -> BatchLog:
        return self._logs.get(loader) or self._logs.setdefault(loader, BatchLog(workers, ranks))

    def begin_epoch(self, loader: str, epoch: int) -> Origin:
        log = self.batch_log(loader)
        spacing_ns = 2 * self._spacing_ns(log)
        is_kept = log.begin_epoch(epoch, perf_counter_ns(), spacing_ns, self.is_old)
        return Origin(self._opened_ns, log.burst, 0 if is_kept else 2 * spacing_ns)

    def flush_all(self) -> None:
        self._batches_due_ns = self._others_due_ns = 0
        self.flush()

    @guarded("writing the recording")
    def flush(self) -> None:
        """Writes events, and the tables whose turn it is."""
        # Not blocking: a signal handler or a finaliser can come here in the middle of a flush.
        flushing = self._flushing
        if not flushing.acquire(blocking=False):
            return
        try:
            now_ns, cpu_before_ns = perf_counter_ns(), thread_time_ns()
            # Often at first, so that a short-lived worker that is ended without warning has left something.
            self.flush_due_ns = now_ns + min((now_ns - self._opened_ns) // 3, _USUAL_INTERVAL_NS)
            if now_ns < self._silent_until_ns:
                return
            rows = [*self._take_batches(now_ns), *self._take_others(now_ns)]
            pending = [self._events.popleft() for _ in range(len(self._events))]
            if self._writer and (pending or rows):
                self._event_bytes += self._write(self._writer, [*pending, *rows, events.Cost(self.own_ns)]) - _size(
                    rows
                )
                self.own_ns = thread_time_ns() - cpu_before_ns
        finally:
            flushing.release()

    def _write(self, writer: Writer, pending: list[Any]) -> int:
        data = with_cell_names("".join(map(events.encode, pending))).encode()
        if not hand_over(writer.folder, writer.name, data):
            has_ended = os.path.exists(os.path.join(writer.folder, ENDED_MARK)) or not os.path.exists(writer.folder)
            if self.when_ended and has_ended:
                self.when_ended()
            else:
                writer.write_bytes(data)
        return len(data)

    def _interval_ns(self, seconds: float, least_ns: int) -> int:
        return round(min(_SHARE_OF_AGE * self.age_ns, max(least_ns, seconds * 1e9))) if self.is_old else 0

    def _spacing_ns(self, log: BatchLog) -> int:
        """Between two stretches of batches that are kept."""
        seconds = 30 * max(4, log.burst) * max(1, len(self._logs) / 2)
        return self._interval_ns(seconds, 0) or _USUAL_INTERVAL_NS

    def _take_batches(self, now_ns: int) -> list[events.Rows]:
        if now_ns < self._batches_due_ns:
            return []
        everyone = list(self._logs.values())
        logs = {loader: log for loader, log in list(self._logs.items()) if log.take()}
        rows = [
            events.Rows(loader, name, values)
            for loader, log in logs.items()
            for name, values in log.fold(everyone, self._spacing_ns(log)).items()
            if values
        ]
        sums = [part for part in rows if part.table == "folded"]
        self._batches_due_ns = now_ns + self._interval_ns(_size(sums) / _BATCH_BYTES_PER_S, _LEAST_BATCH_INTERVAL_NS)
        return rows

    def _take_others(self, now_ns: int) -> list[events.Rows]:
        if now_ns < self._others_due_ns:
            return []
        for collect in self.before_flush:
            collect()
        rows, is_old = [], self.is_old
        for (loader, name), table in list(self._tables.items()):
            if values := table[:].tolist():
                del table[: len(values)]
                log = self._logs.get(loader)
                if log:
                    values = of_epochs(name, values, log.is_kept)
                if values := thinned(name, values, keeps_firsts=log is not None, dice=dice) if is_old else values:
                    rows.append(events.Rows(loader, name, values))
        written, self._event_bytes = self._event_bytes + _size(rows), 0
        seconds = written * (self._origin.workers if self._origin else 2) / _OTHER_BYTES_PER_S
        self.thinning_ns = self._interval_ns(seconds, _LEAST_OTHER_INTERVAL_NS)
        self._others_due_ns = now_ns + self.thinning_ns
        return rows


def _size(rows: list[events.Rows]) -> int:
    """About."""
    return sum(_ROW_BYTES + _VALUE_BYTES * len(part.values) for part in rows)


journal = Journal()


@contextlib.contextmanager
def own_time() -> Iterator[None]:
    """Counts the block's CPU time as loadprof's overhead.

    Its short-lived objects must not bring on a full collection, which takes a forked worker most of a second.
    """
    started_ns, collects = thread_time_ns(), gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()
        journal.own_ns += thread_time_ns() - started_ns


def at_exit(action: Callable[[], None]) -> None:
    """Unlike `atexit`, this also runs in processes that multiprocessing forked."""
    multiprocessing.util.Finalize(None, action, exitpriority=_EXIT_PRIORITY)


@functools.cache
def notify(message: str) -> None:
    say(message)
    journal.add_now(events.Notice(redact(message)))
