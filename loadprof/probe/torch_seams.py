"""Every private name of torch that the probe relies on, and the patches that attach it there."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
import multiprocessing
import os
import sys
import weakref
from collections.abc import Callable
from operator import attrgetter, length_hint
from time import perf_counter_ns
from types import MethodType, ModuleType
from typing import Any

from loadprof.probe.config import options_from_environment
from loadprof.probe.consuming import Pass
from loadprof.probe.detail import prepare_for_forks
from loadprof.probe.failures import hide_own_frames
from loadprof.probe.fetching import FetchMeter, Tag, metered
from loadprof.probe.identity import registry
from loadprof.probe.journal import at_exit, guarded, journal, notify
from loadprof.probe.overrides import override
from loadprof.probe.relay import note_iterating
from loadprof.probe.stopping import Limit, stop_command
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.probe.transport import Receiver, in_transit
from loadprof.recording import events

Function = Callable[..., Any]

_SHORTEST_COAST = 20

_installed: dict[str, Function] = {}
_options = options_from_environment()
_limit = Limit(_options)
_with_workers: weakref.WeakSet[Any] = weakref.WeakSet()


def install(dataloader: ModuleType) -> None:
    """Patch `torch.utils.data.dataloader`, completely or not at all."""
    try:
        originals = {path: attrgetter(path)(dataloader) for path in _PATCHES}
    except AttributeError as error:
        version = getattr(sys.modules.get("torch"), "__version__", "?")
        notify(f"torch {version} has a DataLoader that this loadprof does not know ({error}). Nothing is recorded.")
        return
    dataloader._BaseDataLoaderIter._loadprof = dataloader._utils.fetch._BaseDatasetFetcher._loadprof = None
    for path, patch in _PATCHES.items():
        owner_path, _, name = path.rpartition(".")
        owner = attrgetter(owner_path)(dataloader)
        replacement: Any = functools.wraps(originals[path])(patch(originals[path]))
        _installed[path] = replacement
        is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
        setattr(owner, name, staticmethod(replacement) if is_static else replacement)


def _worker_number() -> int | None:
    info = sys.modules["torch.utils.data._utils.worker"].get_worker_info()
    return None if info is None else int(info.id)


def _is_iterable(kind: Any) -> bool:
    return bool(kind == sys.modules["torch.utils.data.dataloader"]._DatasetKind.Iterable)


def _loader_init(original: Function) -> Function:
    signature = inspect.signature(original)

    def init(loader: Any, /, *args: Any, **kwargs: Any) -> None:
        try:
            if _options.overrides and _worker_number() is None:
                bound = signature.bind(loader, *args, **kwargs)
                override(bound.arguments, _options.overrides)
                args, kwargs = bound.args[1:], bound.kwargs
            original(loader, *args, **kwargs)
        except BaseException as error:
            hide_own_frames(error)
            raise
        _note_built(loader)

    return init


_note_built = guarded("naming loaders")(registry.built)


@guarded("recording loaders")
def _begin_pass(iterator: Any, loader: Any) -> Pass | None:
    if _worker_number() is not None:
        return None  # A loader inside a worker is part of the outer one's dataset.
    journal.open()
    settings = _describe(loader)
    state = registry.state_of(loader, (*settings.values(), getattr(loader.collate_fn, "__qualname__", None)))
    if state.epochs == 0:
        journal.add(events.Loader(state.key, list(registry.sites(loader)), _rank(), **settings))
    if settings["start_method"] == "fork":
        prepare_for_forks()
    current = iterator._loadprof = Pass(state)
    return current


def _describe(loader: Any) -> dict[str, Any]:
    dataset, workers = loader.dataset, loader.num_workers
    if _is_iterable(loader._dataset_kind):
        style = "iterable"
    else:
        style = "batched map" if hasattr(type(dataset), "__getitems__") else "map"
    context = loader.multiprocessing_context
    batch_size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
    return {
        "dataset": type(dataset).__name__,
        "style": style,
        "workers": int(workers),
        "batch_size": batch_size if type(batch_size) is int else None,
        "prefetch": int(loader.prefetch_factor) if workers and loader.prefetch_factor else None,
        "persistent_workers": bool(loader.persistent_workers),
        "pin_memory": bool(loader.pin_memory),
        "start_method": (context.get_start_method() if context else _default_start_method()) if workers else None,
    }


def _default_start_method() -> str:
    """Without fixing it, after which the job could no longer set its own."""
    return multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]


def _rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() else 0


def _base_init(original: Function) -> Function:
    def init(iterator: Any, loader: Any) -> None:
        current = iterator._loadprof or _begin_pass(iterator, loader)
        if current is None:
            original(iterator, loader)
        else:
            # An eager sampler does its work in here.
            (current.timed if loader.num_workers else current.open)("sampler", original, iterator, loader)
            _tag_collate(iterator, loader, current)

    return init


@guarded("measuring fetches")
def _tag_collate(iterator: Any, loader: Any, current: Pass) -> None:
    batches_per_worker = current.loader.batches // max(1, iterator._num_workers)
    usual_samples = loader.batch_size if getattr(loader, "in_order", True) else None
    current.tag = iterator._collate_fn = Tag(
        collate=iterator._collate_fn,
        loader=current.loader.key,
        epoch=current.epoch,
        consumer_pid=os.getpid(),
        batches_before=batches_per_worker,
        usual_samples=usual_samples,
        pins=bool(iterator._pin_memory),
    )


def _base_reset(original: Function) -> Function:
    def reset(iterator: Any, *args: Any, **kwargs: Any) -> None:
        if current := iterator._loadprof:
            current.timed("sampler", original, iterator, *args, **kwargs)
        else:
            original(iterator, *args, **kwargs)

    return reset


def _workers_init(original: Function) -> Function:
    def init(iterator: Any, loader: Any) -> None:
        try:
            if current := _begin_pass(iterator, loader):
                current.open("start", original, iterator, loader)
            else:
                original(iterator, loader)
        except BaseException as error:
            hide_own_frames(error)
            raise

    return init


def _workers_reset(original: Function) -> Function:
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
            _note_deaths(iterator)

    at_exit(note_all)


def _is_running_here(iterator: Any) -> bool:
    """A forked process inherits iterators whose workers are not its own."""
    current = iterator._loadprof
    return bool(current and current.tag and current.tag.consumer_pid == os.getpid()) and not getattr(
        iterator, "_shutdown", True
    )


@guarded("watching for dead workers")
def _note_deaths(iterator: Any) -> None:
    if _is_running_here(iterator):
        iterator._loadprof.note_deaths(iterator._workers)


def _shutdown_workers(original: Function) -> Function:
    def shutdown(iterator: Any, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if finalizing() or not _is_running_here(iterator):
            original(iterator)
        else:
            _note_deaths(iterator)
            iterator._loadprof.timed("stop", original, iterator)

    return shutdown


def _stop_all_workers() -> None:
    for iterator in list(_with_workers):
        if _is_running_here(iterator):
            iterator._shutdown_workers()


def _next(original: Function) -> Function:
    def next_batch(iterator: Any) -> Any:
        current = iterator._loadprof
        if current is None:
            return original(iterator)
        asked_ns = perf_counter_ns()
        try:
            batch = _next_with_care(original, iterator, current) if current.needs_care else original(iterator)
        except BaseException as error:
            _no_batch(iterator, current, asked_ns, error)
            raise
        delivered_ns = perf_counter_ns()
        if current.coast > 1 and delivered_ns - asked_ns < current.coasting_slow_ns:
            current.coast -= 1
            current.log_batch((current.epoch, next(current.coasting_sizes), asked_ns, delivered_ns))
            return batch
        if current.receiver:
            receiver = current.receiver
            samples = _samples_received(iterator, receiver) if receiver.unusual else receiver.usual_samples
        else:
            samples = _samples_fetched_here(iterator, current, asked_ns)
        current.loader.batches += 1
        current.log_batch((current.epoch, samples, asked_ns, delivered_ns))
        if asked_ns > journal.flush_due_ns:
            journal.flush()
        return batch

    return next_batch


def _no_batch(iterator: Any, current: Pass, asked_ns: int, error: BaseException) -> None:
    if isinstance(error, StopIteration):
        current.log_batch((current.epoch, 0, asked_ns, perf_counter_ns()))
    else:
        _note_deaths(iterator)
    if current.coast:
        _end_coast(iterator, current).failed(error)
    hide_own_frames(error)
    journal.flush()  # The job may now be away for long, or end without exit handlers.


def _samples_received(iterator: Any, receiver: Receiver) -> int:
    return receiver.take_samples(iterator._rcvd_idx - 1 if getattr(iterator, "_in_order", True) else None)


def _samples_fetched_here(iterator: Any, current: Pass, asked_ns: int) -> int:
    meter = current.tag.meter if current.tag else None
    if meter is None:
        return events.UNKNOWN
    if current.coast:
        samples = next(current.coasting_sizes)
        current.coast -= 1
        _end_coast(iterator, current).coasted(current.sampler, asked_ns, samples)
        return samples
    if meter.pacer.skip > _SHORTEST_COAST and current.may_coast:
        _begin_coast(iterator, current, meter)
    return meter.samples


def _next_with_care(original: Function, iterator: Any, current: Pass) -> Any:
    if _limit and (reason := _limit.reason(current.loader.batches, perf_counter_ns())):
        stop_command(reason, _stop_all_workers)
    note_iterating(current.loader.key)
    stopwatch = this_thread.stopwatch
    outer = stopwatch.account
    # A peek from the main thread may come before a prefetching thread takes over.
    current.needs_care = bool(_limit or outer.loader) or iterator._num_yielded < 2
    # Where a batch is a list of indices and nothing else, in torch's own iterator.
    is_plain = type(iterator).__module__ == "torch.utils.data.dataloader" and iterator._auto_collation
    current.may_coast = is_plain and not current.needs_care and not _is_iterable(iterator._dataset_kind)
    if not outer.loader:
        if not iterator._num_yielded:
            stopwatch.switch(Account())  # What the thread did before this epoch is no guide to it.
        return original(iterator)
    current.note_nested_in(outer.loader)
    stopwatch.switch(Account())
    try:
        return original(iterator)
    finally:
        stopwatch.switch(outer)


def _begin_coast(iterator: Any, current: Pass, meter: FetchMeter) -> None:
    """Go round all wrappers but `next` until a batch is to be timed."""
    fetcher = iterator._dataset_fetcher
    if type(fetcher).fetch is not _installed["_utils.fetch._MapDatasetFetcher.fetch"]:
        current.may_coast = False  # Another tool has wrapped it too, and must not be gone round.
        return
    bare = copy.copy(fetcher)
    bare.collate_fn = meter.collate_function
    theirs, ours = itertools.tee(iterator._sampler_iter)
    current.coasting_sizes = map(length_hint, ours, itertools.repeat(1))
    iterator._next_index = theirs.__next__
    fetcher.fetch = MethodType(type(fetcher).fetch.__wrapped__, bare)
    current.coast, current.coasting_slow_ns = meter.pacer.skip, meter.slow_ns


def _end_coast(iterator: Any, current: Pass) -> FetchMeter:
    del iterator._next_index, iterator._dataset_fetcher.fetch
    meter: FetchMeter = iterator._dataset_fetcher._loadprof
    current.loader.batches += max(0, meter.pacer.skip - current.coast - 1)
    meter.pacer.skip, current.coast = current.coast, 0
    return meter


def _next_index(original: Function) -> Function:
    def next_index(iterator: Any) -> Any:
        current = iterator._loadprof
        if current is None:
            return original(iterator)
        pacer = current.sampler_pacer
        if not pacer.skip:
            return current.sampler.call(1, pacer.advance(), original, iterator)
        pacer.skip -= 1
        started_ns = perf_counter_ns()
        index = original(iterator)
        if perf_counter_ns() - started_ns > current.sampler.slow_ns:
            current.sampler.record_stall(started_ns, 1)
        return index

    return next_index


def _create_fetcher(original: Function) -> Function:
    def create_fetcher(kind: Any, dataset: Any, auto_collation: Any, collate_fn: Any, drop_last: Any) -> Any:
        meter = _meter_for(collate_fn, kind, auto_collation) if type(collate_fn) is Tag else None
        if meter is None:
            return original(kind, dataset, auto_collation, collate_fn, drop_last)
        fetcher = meter.create_fetcher(lambda: original(kind, dataset, auto_collation, meter.collate, drop_last))
        fetcher._loadprof = meter
        return fetcher

    return create_fetcher


@guarded("measuring fetches")
def _meter_for(tag: Tag, kind: Any, auto_collation: bool) -> FetchMeter:
    return FetchMeter(tag, _is_iterable(kind), auto_collation, _worker_number())


def _pin_memory(original: Function) -> Function:
    def pin_memory(*args: Any, **kwargs: Any) -> Any:
        if not in_transit.pinning:
            return original(*args, **kwargs)
        (gauge, samples, weight), in_transit.pinning = in_transit.pinning, None  # It calls itself for each field.
        return gauge.call(samples, weight, original, *args, **kwargs)

    return pin_memory


_PATCHES: dict[str, Callable[[Function], Function]] = {
    "DataLoader.__init__": _loader_init,
    "_BaseDataLoaderIter.__init__": _base_init,
    "_BaseDataLoaderIter._reset": _base_reset,
    "_BaseDataLoaderIter.__next__": _next,
    "_BaseDataLoaderIter._next_index": _next_index,
    "_MultiProcessingDataLoaderIter.__init__": _workers_init,
    "_MultiProcessingDataLoaderIter._reset": _workers_reset,
    "_MultiProcessingDataLoaderIter._shutdown_workers": _shutdown_workers,
    "_DatasetKind.create_fetcher": _create_fetcher,
    "_utils.fetch._MapDatasetFetcher.fetch": metered,
    "_utils.fetch._IterableDatasetFetcher.fetch": metered,
    "_utils.pin_memory.pin_memory": _pin_memory,
}
