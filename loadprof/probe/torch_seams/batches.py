"""The consumer's `next()`, and the draw from the sampler."""

from __future__ import annotations

import functools
from time import perf_counter_ns
from typing import Any

from loadprof.probe.config import session
from loadprof.probe.consuming import Pass
from loadprof.probe.failures import hide_own_frames
from loadprof.probe.gpu.starving import gpu_watch
from loadprof.probe.gpu.stream import uses_cuda
from loadprof.probe.hooks import Function
from loadprof.probe.journal import journal
from loadprof.probe.relay import note_iterating
from loadprof.probe.stopping import stop_command
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.probe.takeover import Takeover
from loadprof.probe.torch_seams import coasting, peers, windows
from loadprof.probe.torch_seams.limit import Limit
from loadprof.probe.torch_seams.running import delivered_task, note_deaths, stop_all_workers
from loadprof.recording import events

_limit = Limit(session.options)


def next_batch(original: Function) -> Function:
    def deliver(iterator: Any) -> Any:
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
            current.log_batch((current.epoch, current.coasting_samples, asked_ns, delivered_ns))
            return batch
        if receiver := current.receiver:
            samples = receiver.usual_samples
            if receiver.unusual:
                samples = receiver.take_samples(delivered_task(iterator, receiver))
        else:
            samples = _samples_fetched_here(iterator, current, asked_ns)
        current.loader.batches += 1
        current.log_batch((current.epoch, samples, asked_ns, delivered_ns))
        if asked_ns > journal.flush_due_ns:
            current.needs_care |= uses_cuda()  # By now the GPU's watch has a budget again.
            journal.flush()
        return batch

    return deliver


def next_index(original: Function) -> Function:
    def draw(iterator: Any) -> Any:
        current = iterator._loadprof
        if current is None:
            return original(iterator)
        pacer = current.sampler_pacer
        if not pacer.skip:
            if window := current.loader.window:
                return windows.draw(original, iterator, current, window)
            return current.draw(original, iterator)
        pacer.skip -= 1
        started_ns = perf_counter_ns()
        index = original(iterator)
        if perf_counter_ns() - started_ns > current.sampler.slow_ns:
            current.sampler.record_stall(started_ns, 1)
        return index

    return draw


def _no_batch(iterator: Any, current: Pass, asked_ns: int, error: BaseException) -> None:
    if isinstance(error, StopIteration):
        current.log_batch((current.epoch, 0, asked_ns, perf_counter_ns()))
    else:
        note_deaths(iterator)
    if current.coast:
        coasting.end(iterator, current).failed(error, iterator._dataset)
    current.may_coast = False  # A failed batch is not counted, so the epoch's short last one could be taken for full.
    hide_own_frames(error)
    journal.flush()  # The job may now be away for long, or end without exit handlers.


def _samples_fetched_here(iterator: Any, current: Pass, asked_ns: int) -> int:
    meter = current.tag.meter if current.tag else None
    if meter is None:
        return events.UNKNOWN
    if current.coast:
        coasting.end(iterator, current).coasted(current.sampler, asked_ns)
    elif (
        meter.pacer.skip > coasting.SHORTEST_COAST
        and current.may_coast
        and not current.needs_care
        and not meter.stamps
        and not meter.opening
    ):
        coasting.begin(iterator, current, meter)
    return meter.samples


def _next_until_takeover(original: Function, iterator: Any, takeover: Takeover) -> Any:
    if not takeover.asked():
        try:
            batch = original(iterator)
        except StopIteration:  # After a first epoch, the script might save a barely trained model.
            if not iterator._num_yielded:
                raise
        else:
            takeover.delivered()
            return batch
    return stop_command(takeover.reason(), stop_all_workers, takeover.tune)


def _meet() -> int:
    peers.meet()
    return 0


def _next_with_care(original: Function, iterator: Any, current: Pass) -> Any:
    if _limit and (reason := _limit.reason(current.loader, perf_counter_ns())):
        stop_command(reason, stop_all_workers, _meet)
    if window := current.loader.window:
        if window.is_over and not session.options.driven:
            stop_command("now that the profile is complete", windows.finish, _meet)
        original = functools.partial(windows.next_batch, original, current=current, window=window)
    if current.takeover:
        original = functools.partial(_next_until_takeover, original, takeover=current.takeover)
    note_iterating(current.loader.key)
    stopwatch = this_thread.stopwatch
    outer = stopwatch.account
    # A peek from the main thread may come before a prefetching thread takes over.
    current.needs_care = bool(_limit or outer.loader or window or current.takeover) or iterator._num_yielded < 2
    if outer.loader:
        current.note_nested_in(outer.loader)
    if outer.loader or not iterator._num_yielded:
        stopwatch.switch(Account())  # What the thread did before this epoch is no guide to it.
    watches_gpu = session.options.verb == "run" and not outer.loader and bool(gpu_watch.asked(current.loader.key))
    current.needs_care |= watches_gpu
    try:
        batch = original(iterator)
        if watches_gpu:
            gpu_watch.delivered(current.loader.key, current.epoch)
        return batch
    finally:
        if outer.loader:
            stopwatch.switch(outer)
        if current.offsets:
            current.offsets.check()
            current.offsets = None
