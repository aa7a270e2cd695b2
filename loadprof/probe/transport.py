"""Measure a batch's way from a worker to the consumer.

The worker appends the batch's task number and sample count to the pickle. Unpickling ignores them.
"""

from __future__ import annotations

import io
import multiprocessing.queues
import multiprocessing.resource_sharer
import os
import struct
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from loadprof.probe.config import options_from_environment
from loadprof.probe.failures import hide_own_frames, record_failure
from loadprof.probe.gauge import Gauge
from loadprof.probe.journal import journal, notify
from loadprof.probe.stopwatch import SchedulerStats
from loadprof.recording.events import UNKNOWN

_TRAILER = struct.Struct("<qq8s")
_MAGIC = b"loadprof"


class Sender:
    """A worker's side. Pickling runs in the queue's feeder thread, beside the next fetch."""

    def __init__(self, loader: str, worker: int) -> None:
        self._loader, self._worker = loader, worker
        self._expected: deque[tuple[int, int]] = deque()
        self._gauge = Gauge(loader, "pickle", 0)
        self._threads: dict[int, SchedulerStats] = {}
        self._samples = 0
        self._reported = (0, 0, 0)
        journal.before_flush.append(self._report_threads)

    def expect(self, batch: Any, samples: int) -> None:
        self._expected.append((id(batch), samples))

    def expects(self, message: Any) -> bool:
        """The dataset may use queues of its own."""
        is_task = type(message) is tuple and len(message) == 2 and type(message[0]) is int
        return is_task and bool(self._expected) and self._expected[0][0] == id(message[1])

    def dumps(self, message: tuple[int, Any], pickler_class: Any) -> memoryview:
        _, samples = self._expected.popleft()
        gauge, buffer = self._gauge, io.BytesIO()
        gauge.start()
        pickler = pickler_class(buffer, None)
        storages = _count_storages(pickler) if gauge.account else None
        try:
            pickler.dump(message)
        except Exception as error:
            hide_own_frames(error)
            self._lost_batch(error)
            raise
        finally:
            gauge.finish(samples)
        if storages is not None:
            payload = (gauge.weight, samples, buffer.tell(), sum(storages), len(storages))
            journal.table(self._loader, "payloads").extend(payload)
            self._watch_threads()
        self._samples += samples
        buffer.write(_TRAILER.pack(message[0], samples, _MAGIC))
        return buffer.getbuffer()

    def _lost_batch(self, error: Exception) -> None:
        record_failure(self._loader, self._worker, error)
        if options_from_environment().driven:
            notify(f"worker {self._worker} could not send a batch: {error!r}")
            os._exit(1)  # Python drops the batch, and the loader would wait for it for ever.

    def _watch_threads(self) -> None:
        sharer = getattr(multiprocessing.resource_sharer._resource_sharer, "_thread", None)  # type: ignore[attr-defined]
        for thread_id in (threading.get_native_id(), getattr(sharer, "native_id", None)):
            if thread_id and thread_id not in self._threads:
                self._threads[thread_id] = SchedulerStats(thread_id)

    def _report_threads(self) -> None:
        readings = [thread.read() for thread in list(self._threads.values())]
        counters = [reading for reading in readings if reading]
        if self._samples > self._reported[0] and counters and len(counters) == len(readings):
            totals = (self._samples, sum(cpu for cpu, _ in counters), sum(queued for _, queued in counters))
            row = [now - before for now, before in zip(totals, self._reported, strict=True)]
            journal.table(self._loader, "sending").extend(row)
            self._reported = totals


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

    def __init__(self, loader: str, epoch: int, queue: Any) -> None:
        self._loader = loader
        self._samples_by_task: dict[int, int] = {}
        self._receive_bytes = queue._recv_bytes
        self.begin_epoch(epoch)
        _install_pickler()
        queue._recv_bytes = self._receive

    def begin_epoch(self, epoch: int) -> None:
        self._gauge = Gauge(self._loader, "receive", epoch)
        self._pin = Gauge(self._loader, "pin", epoch)

    def take_samples(self, task: int) -> int:
        """With `in_order=False` the task is not known, but batches are delivered as they arrive."""
        arrived = self._samples_by_task
        if task in arrived:
            return arrived.pop(task)
        return arrived.pop(next(iter(arrived.copy()))) if arrived else UNKNOWN

    def _receive(self) -> Any:
        gauge = self._gauge
        gauge.start()
        try:
            payload = self._receive_bytes()
        except BaseException:
            gauge.finish(0)
            raise
        in_transit.receiving = self, gauge
        return payload

    def loads(self, gauge: Gauge, payload: bytes, loads: Callable[[bytes], Any]) -> Any:
        samples = 0
        in_transit.pinning = None
        if payload.endswith(_MAGIC):
            task, samples, _ = _TRAILER.unpack(payload[-_TRAILER.size :])
            self._samples_by_task[task] = samples
            in_transit.pinning = self._pin, lambda: samples
        try:
            return loads(payload)
        finally:
            gauge.finish(samples)


class _InTransit(threading.local):
    """The batch that this thread has just read from the pipe, or is about to pin."""

    receiving: tuple[Receiver, Gauge] | None = None
    pinning: tuple[Gauge, Callable[[], int]] | None = None


in_transit = _InTransit()


class _QueuePickler:
    """What `multiprocessing.Queue` pickles with. All but loaders' batches pass straight through."""

    def __init__(self, original: Any) -> None:
        self._original = original
        self.sender: Sender | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def dumps(self, message: Any, *args: Any, **kwargs: Any) -> Any:
        if self.sender and self.sender.expects(message):
            return self.sender.dumps(message, self._original)
        return self._original.dumps(message, *args, **kwargs)

    def loads(self, payload: bytes, *args: Any, **kwargs: Any) -> Any:
        if receiving := in_transit.receiving:
            in_transit.receiving = None
            return receiving[0].loads(receiving[1], payload, self._original.loads)
        return self._original.loads(payload, *args, **kwargs)


def _install_pickler() -> _QueuePickler:
    namespace = vars(multiprocessing.queues)
    pickler = namespace["_ForkingPickler"]
    if not isinstance(pickler, _QueuePickler):
        pickler = namespace["_ForkingPickler"] = _QueuePickler(pickler)
    return pickler


def start_sender(loader: str, worker: int) -> Sender:
    pickler = _install_pickler()
    pickler.sender = pickler.sender or Sender(loader, worker)
    return pickler.sender
