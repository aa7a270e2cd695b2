"""Every private name of MXNet's Gluon DataLoader that the probe relies on.

Each epoch's iterator is wrapped in one that has the attributes of torch's, so the same code measures both.
MXNet computes in its own threads, so a call is timed until its arrays are ready.
"""

from __future__ import annotations

import functools
import inspect
import multiprocessing
import os
import pickle
import sys
import threading
from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter_ns
from types import ModuleType, SimpleNamespace
from typing import Any

from loadprof.probe import patches, spans
from loadprof.probe.config import session
from loadprof.probe.consuming import Pass
from loadprof.probe.deep.fetching import meter_class
from loadprof.probe.deep.inspector import inspected, inspector
from loadprof.probe.deep.marks import Mark, unmarked
from loadprof.probe.fetching import metered
from loadprof.probe.gauge import Gauge
from loadprof.probe.hooks import Function
from loadprof.probe.identity import registry
from loadprof.probe.journal import guarded, journal, notify
from loadprof.probe.tag import Tag
from loadprof.probe.torch_seams import batches, loaders, windows
from loadprof.probe.transport import DirectLink
from loadprof.recording import events

_MODULE = "mxnet.gluon.data.dataloader"


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.fetchers: dict[str, _Fetcher] = {}
        self.receiving: _Iterator | None = None


_state = _ThreadState()


def install(dataloader: ModuleType) -> None:
    if not all(hasattr(dataloader, name) for name in ("_MultiWorkerIter", "_worker_fn", "pickle")) or not hasattr(
        dataloader.DataLoader, "_prefetch_iter"
    ):
        notify("this MXNet has a DataLoader that loadprof does not know; it knows 1.9. Nothing is recorded.")
        return
    loader = dataloader.DataLoader
    patches.replace(loader, "__init__", functools.wraps(loader.__init__)(_init(loader.__init__)))
    patches.replace(loader, "_prefetch_iter", _prefetch_iter(loader._prefetch_iter))
    patches.replace(dataloader, "pickle", SimpleNamespace(**{**vars(pickle), "loads": _loads}))
    spans.timeline.settle = wait_for


def wait_for(value: Any) -> None:
    for array in _arrays_in(value):
        array.wait_to_read()


def _arrays_in(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple):
        for item in value:
            yield from _arrays_in(item)
    elif isinstance(value, sys.modules["mxnet.ndarray.ndarray"].NDArray):
        yield value


def _init(original: Function) -> Function:
    signature = inspect.signature(original)

    def init(loader: Any, /, *args: Any, **kwargs: Any) -> None:
        bound, overrides = signature.bind(loader, *args, **kwargs), session.options.overrides
        bound.arguments.update({name: overrides[name] for name in ("num_workers", "pin_memory") if name in overrides})
        if "prefetch_factor" in overrides:
            bound.arguments["prefetch"] = overrides["prefetch_factor"] * bound.arguments.get("num_workers", 0)
        loaders.note_built(loader)
        original(*bound.args, **bound.kwargs)

    return init


def _prefetch_iter(original: Function) -> Function:
    def prefetch_iter(loader: Any) -> Any:
        current = _begin_pass(loader)
        return _Iterator(loader, current, original) if current else original(loader)

    return prefetch_iter


@guarded("recording loaders")
def _begin_pass(loader: Any) -> Pass:
    workers, batch_size = loader._num_workers, getattr(loader._batch_sampler, "_batch_size", None)
    settings = {
        "dataset": type(loader._dataset).__name__,
        "style": "map",
        "workers": workers,
        "batch_size": batch_size,
        "prefetch": max(1, loader._prefetch // workers) if workers else None,
        "persistent_workers": bool(workers),
        "pin_memory": bool(loader._pin_memory),
        "backend": "mxnet",
        "start_method": ("threads" if loader._thread_pool else loaders.default_start_method()) if workers else None,
    }
    current = Pass(loaders.state_of(loader, loader._dataset, settings))
    current.tag = Tag(
        *(loader._batchify_fn, current.loader.key, current.epoch, os.getpid(), 0),
        usual_samples=None,
        pins=False,
        folder=str(session.folder),
        origin=current.origin,
    )
    if session.options.is_deep:
        windows.open_window(current, [settings["dataset"], *registry.sites(loader)], workers, batch_size, None)
    return current


class _Iterator:
    def __init__(self, loader: Any, current: Pass, begin: Function) -> None:
        self._loadprof, self._num_workers = current, loader._num_workers
        self._num_yielded = self._send_idx = self._rcvd_idx = 0
        # Gluon delivers in order, so each draw tells its batch's size.
        self._sizes = current.receiver = DirectLink()  # type: ignore[assignment]
        self._receive = Gauge(current.loader.key, "receive", current.epoch)
        current.open("sampler", self._begin, loader, begin)

    def _begin(self, loader: Any, begin: Function) -> None:
        """Gluon's own iterator does the work, on a view of the loader in which we have a hand."""
        self._sampler_iter, self._loader = iter(loader._batch_sampler), loader
        view = SimpleNamespace(**{**vars(loader), "_batch_sampler": iter(self._draw, None)})
        tag = self._loadprof.tag
        if self._num_workers:
            view._worker_pool = SimpleNamespace(apply_async=self._submit, terminate=loader._worker_pool.terminate)
        elif tag:
            fetcher = _Fetcher(loader._dataset, tag, None)
            view._batch_sampler = ([index] for index in view._batch_sampler)
            view._dataset, view._batchify_fn = fetcher, lambda whole: whole[0]
        self._batches = begin(view)

    def _submit(self, function: Function, arguments: tuple[Any, ...]) -> Any:
        index, _, dataset = arguments
        return self._loader._worker_pool.apply_async(_work, (function, index, self._loadprof.tag, dataset))

    @property
    def _task_info(self) -> range:
        return range(self._rcvd_idx, self._send_idx)

    def _draw(self) -> Any:
        try:
            index = self._next_index()
        except StopIteration:
            return None
        self._sizes.unusual.append(len(unmarked(index)[0]))
        self._send_idx += 1
        return index

    @batches.next_index
    def _next_index(self) -> Any:
        return next(self._sampler_iter)

    def __iter__(self) -> _Iterator:
        return self

    @batches.next_batch
    def __next__(self) -> Any:
        _state.receiving = self
        try:
            batch = next(self._batches)
        finally:
            _state.receiving = None
        self._num_yielded = self._rcvd_idx = self._rcvd_idx + 1
        return batch

    def unpickle(self, payload: bytes) -> Any:
        current = self._loadprof
        is_marked = current.loader.window and self._rcvd_idx in current.loader.window.pending
        mark = Mark(current.loader.key, current.epoch, self._rcvd_idx) if is_marked else None
        return self._receive.call(self._sizes.unusual[0], 1, inspected(events.RECEIVE, mark, pickle.loads), payload)


def _loads(payload: bytes) -> Any:
    return _state.receiving.unpickle(payload) if _state.receiving else pickle.loads(payload)


class _Fetcher:
    def __init__(self, dataset: Any, tag: Tag, worker: int | None) -> None:
        self.dataset, self.epoch = dataset, tag.epoch
        self._loadprof = meter_class()(tag, False, True, worker)
        self._loadprof.sender = None  # Gluon pickles a batch itself.
        self._loadprof.collate_function = functools.partial(_collate_fully, tag.collate)
        self.pickling = Gauge(tag.loader, "pickle", tag.epoch)

    @metered
    def __getitem__(self, index: Any) -> Any:
        samples = [self.dataset[position] for position in index]
        wait_for(samples)
        return self._loadprof.collate(samples)


def _collate_fully(collate: Function, samples: Any) -> Any:
    batch = collate(samples)
    wait_for(batch)
    return batch


def _work(original: Function, index: Any, tag: Tag, dataset: Any) -> Any:
    """In the pool. `original` is given no indices, and the finished batch in place of its collate function's."""
    is_process = dataset is None
    fetcher = _state.fetchers.get(tag.loader)
    if fetcher is None or fetcher.epoch != tag.epoch:
        number = multiprocessing.current_process()._identity[-1] - 1 if is_process else None
        own = replace(tag, meter=None, batches_before=fetcher._loadprof.schedule.batches if fetcher else 0)
        fetcher = _state.fetchers[tag.loader] = _Fetcher(
            sys.modules[_MODULE]._worker_dataset if is_process else dataset, own, number
        )
    batch, (indices, mark) = fetcher[index], unmarked(index)
    if not is_process:
        return batch
    payload = fetcher.pickling.call(len(indices), 1, inspected(events.PICKLE, mark, original), [], lambda _: batch)
    sizes = [array.size * array.dtype(0).itemsize for array in _arrays_in(batch) if callable(array.dtype)]
    journal.table(tag.loader, "payloads").extend((1, len(indices), len(payload), int(sum(sizes)), len(sizes)))
    # The pool is ended without warning.
    if mark and (chosen := inspector()):
        chosen.rest()
    elif perf_counter_ns() > journal.flush_due_ns:
        journal.flush()
    return payload


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_state.__init__)  # type: ignore[misc]
