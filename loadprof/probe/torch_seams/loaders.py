"""A loader being built, and the start of each pass over it."""

from __future__ import annotations

import inspect
import multiprocessing
import os
import threading
from time import perf_counter_ns
from typing import Any

from loadprof.probe import board
from loadprof.probe.config import session
from loadprof.probe.consuming import Pass
from loadprof.probe.detail import prepare_for_forks
from loadprof.probe.discovery import holdings_of
from loadprof.probe.evidence.beginning import EARLY_EPOCHS, has_users_sampler, record_beginning
from loadprof.probe.evidence.growth import record_largest_container, watch_levels
from loadprof.probe.evidence.handles import Offsets
from loadprof.probe.evidence.pauses import watch_pauses
from loadprof.probe.evidence.starting import Herald
from loadprof.probe.failures import hide_own_frames
from loadprof.probe.frameworks import current_role, is_training
from loadprof.probe.gpu.starving import gpu_watch
from loadprof.probe.hooks import Function
from loadprof.probe.identity import LoaderState, registry
from loadprof.probe.journal import guarded, journal, notify, own_time
from loadprof.probe.overrides import override
from loadprof.probe.stopwatch import this_thread
from loadprof.probe.tag import Tag
from loadprof.probe.takeover import Takeover
from loadprof.probe.torch_seams import running
from loadprof.probe.torch_seams.coasting import full_batches
from loadprof.probe.torch_seams.fetchers import is_iterable, worker_number
from loadprof.probe.torch_seams.peers import has_peers, place
from loadprof.probe.torch_seams.windows import is_wanted, open_window
from loadprof.probe.transport import DirectLink
from loadprof.recording import events

note_built = guarded("naming loaders")(registry.built)


def loader_init(original: Function) -> Function:
    signature = inspect.signature(original)
    overrides = session.options.overrides

    def init(loader: Any, /, *args: Any, **kwargs: Any) -> None:
        try:
            if overrides and worker_number() is None:
                bound = signature.bind(loader, *args, **kwargs)
                override(bound.arguments, overrides)
                args, kwargs = bound.args[1:], bound.kwargs
            original(loader, *args, **kwargs)
        except BaseException as error:
            hide_own_frames(error)
            raise
        note_built(loader)

    return init


def iterator_init(original: Function) -> Function:
    def init(iterator: Any, loader: Any) -> None:
        current = iterator._loadprof or begin_pass(iterator, loader)
        if current is None:
            original(iterator, loader)
        else:
            # An eager sampler does its work in here.
            (current.timed if loader.num_workers else current.open)(
                "sampler", current.with_lines(original), iterator, loader
            )
            tag_collate(iterator, loader, current)
            if session.options.verb == "tune" and not this_thread.stopwatch.account.loader:
                current.takeover = _takeover_of(loader)
            if session.options.is_deep:
                open_window(
                    current,
                    _names(loader),
                    loader.num_workers,
                    loader.batch_size,
                    full_batches(iterator),
                    hasattr(loader, "queue_size"),
                )

    return init


def _names(loader: Any) -> list[str]:
    return [_class_name(loader.dataset), *registry.sites(loader)]


def _takeover_of(loader: Any) -> Takeover | None:
    names = _names(loader)
    name = os.path.basename(names[min(1, len(names) - 1)])
    if session.options.only_loader or is_training(current_role()):
        return Takeover(loader, name, place()[0], has_peers()) if is_wanted(names) else None
    notify(f"not tuning the loader at {name}, which runs without gradients. To do so, add --loader {name}.")
    return None


def iterator_reset(original: Function) -> Function:
    def reset(iterator: Any, *args: Any, **kwargs: Any) -> None:
        if current := iterator._loadprof:
            current.timed("sampler", current.with_lines(original), iterator, *args, **kwargs)
        else:
            original(iterator, *args, **kwargs)

    return reset


@guarded("recording loaders")
def begin_pass(iterator: Any, loader: Any) -> Pass | None:
    if worker_number() is not None or session.folder is None:
        return None  # A loader inside a worker is part of the outer one's dataset.
    gpu_watch.end_step()  # Before any worker is forked.
    settings = _describe(loader)
    state = state_of(loader, loader.dataset, settings, getattr(loader.collate_fn, "__qualname__", None))
    if settings["start_method"] == "fork" and session.options.verb in ("run", "trace"):
        prepare_for_forks()
    current = iterator._loadprof = Pass(state)
    if not session.options.is_deep:
        with own_time():
            _gather_evidence(loader, current, forks=settings["start_method"] == "fork")
    running.add(iterator)
    return current


@guarded("looking at the dataset")
def _gather_evidence(loader: Any, current: Pass, forks: bool) -> None:
    key = current.loader.key
    watch_levels()
    watch_pauses(key, in_worker=False)
    record_beginning(loader, key, current.epoch)
    current.traces_sampler = has_users_sampler(loader)
    if loader.num_workers:
        running.note_others_alive(loader, current.loader)
    if forks and current.epoch < EARLY_EPOCHS:
        holdings = holdings_of({"dataset": loader.dataset, "collate_fn": loader.collate_fn})
        current.may_copy_on_read = record_largest_container(key, holdings)
        if loader.num_workers > 1:
            current.offsets = Offsets(key, holdings)
    if not current.epoch:
        journal.flush()  # The first batch may never come.


def _kind(dataset: Any, settings: dict[str, Any]) -> tuple[str, int | None] | None:
    """For each evaluation, Trainer builds a new loader over a new copy of the dataset, and keeps them all."""
    role, framework = current_role() or ("", "")
    if framework != "transformers" or settings["persistent_workers"]:
        return None
    return role, len(dataset) if settings["style"] != "iterable" else None


def state_of(loader: Any, dataset: Any, settings: dict[str, Any], collate_name: str | None = None) -> LoaderState:
    state = registry.state_of(
        loader, dataset, (*settings.values(), collate_name), journal.age_ns, _kind(dataset, settings)
    )
    if state.epochs == 0:
        # Before the process's file begins, since the launcher then looks for the board.
        state.seats, state.first_used_ns = board.reserve(max(1, settings["workers"])), perf_counter_ns()
        rank, ranks = place()
        journal.add_now(events.Loader(state.key, list(registry.sites(loader)), rank, **settings, ranks=ranks))
        journal.batch_log(state.key, settings["workers"], ranks or 1)
    return state


@guarded("measuring fetches")
def tag_collate(iterator: Any, loader: Any, current: Pass) -> None:
    batches_per_worker = current.loader.batches // max(1, iterator._num_workers)
    # Without a usual size, every batch says which task it is.
    usual_samples = loader.batch_size if getattr(loader, "in_order", True) and not session.options.is_deep else None
    current.tag = iterator._collate_fn = Tag(
        collate=iterator._collate_fn,
        loader=current.loader.key,
        epoch=current.epoch,
        consumer_pid=os.getpid(),
        batches_before=batches_per_worker,
        usual_samples=usual_samples,
        pins=bool(iterator._pin_memory),
        folder=str(session.folder),
        origin=current.origin,
        threads=DirectLink() if _start_method(loader) == "threads" else None,
        seats=current.loader.seats,
        compares_samples=has_peers() or (iterator._num_workers > 1 and is_iterable(iterator._dataset_kind)),
        may_copy_on_read=current.may_copy_on_read,
        # Otherwise something such as a JVM may by then be handling SIGSEGV for itself.
        catches_crashes=loader.worker_init_fn is None and not hasattr(iterator, "_workers"),
    )
    if iterator._num_workers:
        iterator._dataset_kind = Herald(iterator._dataset_kind)


def _describe(loader: Any) -> dict[str, Any]:
    dataset, workers = loader.dataset, loader.num_workers
    if is_iterable(loader._dataset_kind):
        style = "iterable"
    else:
        style = "batched map" if hasattr(type(dataset), "__getitems__") else "map"
    batch_size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
    return {
        "dataset": _class_name(dataset),
        "style": style,
        "backend": "queue" if type(loader).__module__ == "loadprof.workloads.queue_loader" else "torch",
        "workers": int(workers),
        "batch_size": batch_size if type(batch_size) is int else None,
        "prefetch": int(loader.prefetch_factor) if workers and loader.prefetch_factor else None,
        "persistent_workers": bool(loader.persistent_workers),
        "pin_memory": bool(loader.pin_memory),
        "start_method": _start_method(loader),
    }


def _start_method(loader: Any) -> str | None:
    context = loader.multiprocessing_context
    if not loader.num_workers:
        return None
    if context and issubclass(context.Process, threading.Thread):  # As MONAI's can be.
        return "threads"
    return str(context.get_start_method()) if context else default_start_method()


def _class_name(dataset: Any) -> str:
    while type(dataset).__module__.startswith("loadprof.remedies"):
        dataset = dataset.__wrapped__
    return type(dataset).__name__


def default_start_method() -> str:
    """Without fixing it, after which the job could no longer set its own."""
    return multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
