"""A plain multiprocessing loader: each process builds the batches of its own slice, and puts them on one queue.

It has torch's iterator for a base, and borrows its attributes' names, so that the probe sees into it as it is.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import queue
import random
import traceback
from typing import Any

import numpy as np
import torch
from torch._utils import ExceptionWrapper
from torch.utils.data import DataLoader, IterableDataset, _DatasetKind, _utils
from torch.utils.data.dataloader import _BaseDataLoaderIter

from loadprof.errors import BadUsage
from loadprof.probe.identity import registry
from loadprof.probe.torch_seams import workers as seams

_LOOK_EVERY_S = 0.2
_JOIN_S = 5.0
_signals: Any = _utils.signal_handling


class QueueLoader(DataLoader[Any]):
    """Batches come in the order in which they are finished. At most `queue_size` wait, and one more in each worker."""

    backend = "queue"
    queue_size: int

    @staticmethod
    def like(loader: DataLoader[Any], queue_size: int | None) -> QueueLoader:
        if isinstance(loader.dataset, IterableDataset):
            raise BadUsage(
                "the queue back end slices a list of indices, which an iterable dataset has not. Use torch's."
            )
        if not loader.num_workers:
            raise BadUsage("the queue back end needs workers. Give -j 1 or more.")
        result = object.__new__(QueueLoader)
        size = queue_size or loader.num_workers * (loader.prefetch_factor or 2)
        changes = {"queue_size": size, "prefetch_factor": -(-size // loader.num_workers), "in_order": False}
        vars(result).update({**vars(loader), **changes, "persistent_workers": False, "_iterator": None})
        registry.name(result, *registry.sites(loader))
        return result

    def _get_iterator(self) -> _BaseDataLoaderIter:
        return _QueueIterator(self)


class _QueueIterator(_BaseDataLoaderIter):
    _loadprof = None
    _in_order = False
    _shutdown = True

    @seams.iterator_init
    def __init__(self, loader: QueueLoader) -> None:
        super().__init__(loader)
        self._context = loader.multiprocessing_context or multiprocessing.get_context()
        self._worker_result_queue = self._context.Queue(loader.queue_size)
        self._reset(loader, first_iter=True)

    @seams.iterator_reset
    def _reset(self, loader: QueueLoader, first_iter: bool = False) -> None:
        self._task_info: dict[int, Any] = {}  # Those that are not delivered yet.
        self._send_idx = 0
        with contextlib.suppress(StopIteration):
            while True:
                self._task_info[self._send_idx] = self._next_index()
                self._send_idx += 1
        tasks = list(self._task_info.items())
        self._done, self._workers, self._shutdown = self._context.Event(), [], False
        fetching = (self._dataset_kind, self._dataset, self._auto_collation, self._collate_fn, self._drop_last)
        for number in range(self._num_workers):
            info = {"id": number, "num_workers": self._num_workers, "seed": self._base_seed + number}
            own = tasks[number :: self._num_workers]
            arguments = (fetching, own, info, loader.worker_init_fn, self._worker_result_queue, self._done)
            worker = self._context.Process(target=_work, args=arguments, daemon=True)
            worker.start()
            self._workers.append(worker)
        # A worker that dies in the middle of a long message leaves the consumer in a read that only a signal ends.
        _signals._set_worker_pids(id(self), tuple(worker.pid for worker in self._workers))
        _signals._set_SIGCHLD_handler()

    def _next_data(self) -> Any:
        while self._task_info:
            try:
                task, batch = self._worker_result_queue.get(timeout=_LOOK_EVERY_S)
            except queue.Empty:
                self._raise_if_a_worker_died()
                continue
            except Exception:
                self._shutdown_workers()
                raise
            if isinstance(batch, ExceptionWrapper):
                self._shutdown_workers()
                batch.reraise()
            del self._task_info[task]
            return _utils.pin_memory.pin_memory(batch, self._pin_memory_device) if self._pin_memory else batch
        self._shutdown_workers()
        raise StopIteration

    def _raise_if_a_worker_died(self) -> None:
        """None ends before it is told to, since the consumer needs it to hand over its batches' shared memory."""
        for number, worker in enumerate(self._workers):
            if not worker.is_alive():
                self._shutdown_workers()
                raise RuntimeError(f"worker {number} exited unexpectedly, with status {worker.exitcode}")

    @seams.shutdown_workers
    def _shutdown_workers(self) -> None:
        if self._shutdown:
            return
        self._shutdown, self._task_info = True, {}
        with contextlib.suppress(ValueError):  # Starting them may have failed.
            _signals._remove_worker_pids(id(self))
        # A worker that was killed may have taken a lock with it.
        if all(worker.is_alive() for worker in self._workers):
            self._done.set()
            for worker in self._workers:
                worker.join(_JOIN_S)
        for worker in self._workers:
            worker.kill()
            worker.join()
        self._worker_result_queue.close()

    def __del__(self) -> None:
        with contextlib.suppress(AssertionError):  # In a forked process, they are not its children.
            self._shutdown_workers()


def _work(fetching: Any, tasks: Any, info: dict[str, Any], initialise: Any, batches: Any, done: Any) -> None:
    parent = _utils.worker.ManagerWatchdog()

    def send(task: int, batch: Any) -> bool:
        while parent.is_alive() and not done.is_set():
            with contextlib.suppress(queue.Full):
                batches.put((task, batch), timeout=_LOOK_EVERY_S)
                return True
        return False

    def give_up(*_: object) -> None:
        """Python would drop a batch that cannot be pickled, and the consumer would wait for it for ever."""
        traceback.print_exc()
        os._exit(1)

    batches._on_queue_feeder_error = give_up
    _signals._set_worker_signal_handlers()
    with contextlib.suppress(KeyboardInterrupt):
        try:
            torch.set_num_threads(1)
            torch.manual_seed(info["seed"])
            random.seed(info["seed"])
            np.random.seed(np.random.SeedSequence(info["seed"]).generate_state(4))
            _utils.worker._worker_info = _utils.worker.WorkerInfo(**info, dataset=fetching[1])
            if initialise:
                initialise(info["id"])
            fetcher = _DatasetKind.create_fetcher(*fetching)
            for task, index in tasks:
                if not send(task, fetcher.fetch(index)):
                    break
        except Exception:
            send(-1, ExceptionWrapper(where=f"in worker {info['id']}"))
        while parent.is_alive() and not done.wait(_LOOK_EVERY_S):
            pass
    batches.cancel_join_thread()
