"""Measure a batch's way from a worker to the consumer.

If a batch has an unusual number of samples, the worker appends that number to the pickle. Unpickling ignores it.
"""

from __future__ import annotations

import contextlib
import functools
import io
import multiprocessing.queues
import multiprocessing.resource_sharer
import os
import struct
import threading
from collections import deque
from collections.abc import Callable
from time import perf_counter_ns, process_time_ns, thread_time_ns
from types import SimpleNamespace
from typing import Any

from loadprof.probe import patches
from loadprof.probe.config import session
from loadprof.probe.deep.inspector import inspected
from loadprof.probe.deep.marks import Mark
from loadprof.probe.failures import hide_own_frames, record_failure
from loadprof.probe.gauge import Gauge, Pacer
from loadprof.probe.journal import journal, notify
from loadprof.probe.stopwatch import SchedulerStats
from loadprof.recording.events import PICKLE, RECEIVE, UNKNOWN

_TRAILER = struct.Struct("<qqq8s")  # Epoch, task, samples, and the magic word.
_MAGIC = b"loadprof"


class Sender:
    """A worker's side. Pickling runs in the queue's feeder thread, beside the next fetch."""

    def __init__(self, loader: str, worker: int, usual_samples: int | None) -> None:
        self.usual_samples = usual_samples
        self.samples = self.epoch = 0
        self.expected: deque[tuple[int, int, int, int, Mark | None]] = deque()
        self._loader, self._worker = loader, worker
        self._gauge = Gauge(loader, "pickle", 0)
        self.handoff = Gauge(loader, "handoff", 0)
        self._threads: dict[int, SchedulerStats] = {}
        self._reported: tuple[int, int, int] | None = None
        self._main_thread = threading.get_ident()
        self._helped_ns: int | None = None
        journal.before_flush.append(self._report_threads)

    def expect(self, batch: Any, samples: int, weight: int, mark: Mark | None = None) -> None:
        """With a weight, its pickling and the handoff are timed."""
        self.expected.append((id(batch), self.epoch, samples, weight, mark))
        if weight:
            if perf_counter_ns() > journal.flush_due_ns:
                journal.flush()
            self._handed_off = samples, weight
            self.handoff.start()

    def end_handoff(self) -> None:
        self.handoff.record(self.handoff.stop(), *self._handed_off)

    def is_next(self, message: Any) -> bool:
        """The dataset may use queues of its own."""
        if type(message) is not tuple or len(message) != 2 or type(message[0]) is not int:
            return False
        # torchdata sends the worker's state along with the batch.
        return self.expected[0][0] in map(id, (message[1], *(message[1][:1] if type(message[1]) is tuple else ())))

    def dumps(self, message: tuple[int, Any], pickler_class: Any) -> memoryview:
        _, epoch, samples, weight, mark = self.expected.popleft()
        buffer = io.BytesIO()
        pickler = pickler_class(buffer, None)
        if weight:
            storages = _count_storages(pickler)
            self._gauge.call(samples, weight, pickler.dump, message)
            payload = (weight, samples, buffer.tell(), sum(storages), len(storages))
            journal.table(self._loader, "payloads").extend(payload)
            self._watch_threads()
            # From here on: the first pickle can spend most of a second on imports.
            self._reported = self._reported or self._thread_totals(samples)
        else:
            inspected(PICKLE, mark, pickler.dump)(message)
        if samples != self.usual_samples:
            buffer.write(_TRAILER.pack(epoch, message[0], samples, _MAGIC))
        return buffer.getbuffer()

    def lost_batch(self, error: Exception) -> None:
        record_failure(self._loader, self._worker, error, in_sending=True)
        if session.options.driven:
            notify(f"worker {self._worker} could not send a batch: {error!r}")
            os._exit(1)  # Python drops the batch, and the loader would wait for it for ever.

    def _watch_threads(self) -> None:
        sharer = getattr(vars(multiprocessing.resource_sharer).get("_resource_sharer"), "_thread", None)
        for thread_id in (threading.get_native_id(), getattr(sharer, "native_id", None)):
            if thread_id and thread_id not in self._threads:
                self._threads[thread_id] = SchedulerStats(thread_id)

    def _thread_totals(self, samples: int) -> tuple[int, int, int] | None:
        readings = [thread.read() for thread in list(self._threads.values())]
        counters = [reading for reading in readings if reading]
        if not counters or len(counters) < len(readings):
            return None
        return samples, sum(cpu for cpu, _ in counters), sum(queued for _, queued in counters)

    def _report_threads(self) -> None:
        if self._reported and self.samples > self._reported[0] and (totals := self._thread_totals(self.samples)):
            row = [now - before for now, before in zip(totals, self._reported, strict=True)]
            journal.table(self._loader, "sending").extend(row)
            self._reported = totals
            if threading.get_ident() == self._main_thread:
                self._report_helpers(row[0], process_time_ns() - thread_time_ns() - totals[1])

    def _report_helpers(self, samples: int, helped_ns: int) -> None:
        if self._helped_ns is not None:
            with contextlib.suppress(OSError):
                threads = os.stat("/proc/self/task").st_nlink - 3 - len(self._threads)
                row = samples, max(0, helped_ns - self._helped_ns), max(0, threads)
                journal.table(self._loader, "helping").extend(row)
        self._helped_ns = helped_ns


def _count_storages(pickler: Any) -> list[int]:
    """A list that gets the size of each storage as it is pickled. Views of one storage share it."""
    sizes: list[int] = []
    for kind, reduce in pickler.dispatch_table.items():
        if kind.__name__ == "UntypedStorage":

            def count(storage: Any, reduce: Callable[[Any], Any] = reduce) -> Any:
                if size := storage.nbytes():
                    sizes.append(size)
                return reduce(storage)

            pickler.dispatch_table[kind] = count
    return sizes


class Receiver:
    """The consumer's side, which runs in the pin thread if there is one."""

    def __init__(self, loader: str, epoch: int, queue: Any, usual_samples: int | None, pins: bool) -> None:
        self.usual_samples = usual_samples or UNKNOWN
        self.unusual: dict[int, int] = {}  # Samples by task, until the batch is delivered.
        self.marked_tasks: set[int] | None = None
        self._loader, self._pins = loader, pins
        self._receive_bytes = queue._recv_bytes
        self.begin_epoch(epoch)
        _install_pickler()
        queue._recv_bytes = self._receive

    def begin_epoch(self, epoch: int) -> None:
        self._epoch, self._pacer = epoch, Pacer()
        self.unusual.clear()
        pin = Gauge(self._loader, "pin", epoch) if self._pins else None
        self._gauges = Gauge(self._loader, "receive", epoch), pin

    def detach(self, queue: Any) -> None:
        queue._recv_bytes = self._receive_bytes

    def oldest_task(self) -> int:
        """With `in_order=False`, batches are delivered as they arrive."""
        return next(iter(self.unusual.copy()), UNKNOWN)

    def take_samples(self, task: int) -> int:
        return self.unusual.pop(task, self.usual_samples)

    def _receive(self) -> Any:
        pacer = self._pacer
        if pacer.skip:
            pacer.skip -= 1
            payload = self._receive_bytes()
            if payload[-8:] == _MAGIC:
                self._read_trailer(payload)
            return payload
        receive, pin = self._gauges
        receive.start()
        try:
            payload = self._receive_bytes()
        except BaseException:
            receive.stop()
            raise
        samples, mark = self._read_trailer(payload)
        in_transit.receiving = receive, pin, samples, pacer.advance(may_skip=self.marked_tasks is None), mark
        return payload

    def _read_trailer(self, payload: bytes) -> tuple[int, Mark | None]:
        if not payload.endswith(_MAGIC):
            return max(0, self.usual_samples), None
        epoch, task, samples, _ = _TRAILER.unpack(payload[-_TRAILER.size :])
        if epoch != self._epoch:  # Persistent workers finish what was prefetched for an epoch that was cut short.
            return samples, None
        self.unusual[task] = samples
        return samples, Mark(self._loader, epoch, task) if task in (self.marked_tasks or ()) else None


class DirectLink:
    """Both sides, where no queue of ours lies between them. It passes on only each batch's number of samples."""

    usual_samples, samples = UNKNOWN, 0
    handoff = SimpleNamespace(running=False)

    def __init__(self) -> None:
        self.unusual: deque[int] = deque()

    def expect(self, batch: Any, samples: int, weight: int, mark: Mark | None = None) -> None:
        self.unusual.append(samples)

    def take_samples(self, task: int) -> int:
        return self.unusual.popleft()

    def oldest_task(self) -> int:
        return UNKNOWN

    def detach(self, queue: Any) -> None:
        """It has not touched the queue."""


class _InTransit(threading.local):
    """Gauges, samples, weight and mark of the timed batch that this thread is about to unpickle or to pin."""

    receiving: tuple[Gauge, Gauge | None, int, int, Mark | None] | None = None
    pinning: tuple[Gauge, int, int, Mark | None] | None = None


in_transit = _InTransit()


class _QueuePickler:
    """What `multiprocessing.Queue` pickles with. All but loaders' batches pass straight through."""

    def __init__(self, original: Any) -> None:
        self.original = original
        self.sender: Sender | None = None
        # A worker's batches go out through `dumps`, and the consumer's come in through `loads`.
        self.dumps, self.loads = original.dumps, self._loads

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def attach(self, sender: Sender) -> None:
        self.sender = sender
        self.dumps, self.loads = functools.partial(self._dumps, sender), self.original.loads

    def _dumps(self, sender: Sender, message: Any) -> Any:
        try:
            if sender.expected and sender.is_next(message):
                return sender.dumps(message, self.original)
            return self.original.dumps(message)
        except Exception as error:
            sender.lost_batch(error)
            hide_own_frames(error)
            raise

    def _loads(self, payload: bytes) -> Any:
        if not in_transit.receiving:
            return self.original.loads(payload)
        (receive, pin, samples, weight, mark), in_transit.receiving = in_transit.receiving, None
        try:
            message = inspected(RECEIVE, mark, self.original.loads)(payload)
        finally:
            account = receive.stop()
        if type(message[0]) is not int:  # No batch: a persistent worker confirms a new epoch.
            return message
        receive.record(account, samples, weight)
        if pin:
            in_transit.pinning = pin, samples, weight, mark
        return message


def _install_pickler() -> _QueuePickler:
    pickler = vars(multiprocessing.queues)["_ForkingPickler"]
    if not isinstance(pickler, _QueuePickler):
        pickler = _QueuePickler(pickler)
        patches.replace(multiprocessing.queues, "_ForkingPickler", pickler)
    return pickler


def start_sender(loader: str, worker: int, epoch: int, usual_samples: int | None) -> Sender:
    pickler = _install_pickler()
    sender = pickler.sender or Sender(loader, worker, usual_samples)
    pickler.attach(sender)
    sender.epoch = epoch
    if sender.handoff.running:  # From the last epoch.
        sender.handoff.stop()
    return sender
