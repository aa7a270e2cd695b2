"""What each thread of a loader is doing, from torch's and multiprocessing's own frames in its stack."""

from __future__ import annotations

from typing import NamedTuple

from loadprof.observe.attach.labelling import Sources, module_of
from loadprof.observe.attach.py_spy import Frame
from loadprof.recording import events

Stack = tuple[Frame, ...]

_LOADER, _WORKER = "torch.utils.data.dataloader", "torch.utils.data._utils.worker"
_FETCH, _PIN = "torch.utils.data._utils.fetch", "torch.utils.data._utils.pin_memory"
_ITERATING = ("__next__", "__iter__", "__del__", "_shutdown_workers")


class Doing(NamedTuple):
    part: str
    frames: Stack = ()  # Those that belong to the part.
    site: Frame | None = None  # The user's line that iterates the loader.


def in_worker_loop(stack: Stack) -> bool:
    return _find(stack, _WORKER, "_worker_loop") is not None


def is_starting(stack: Stack) -> bool:
    """A spawned process that is still importing or unpickling."""
    is_child = _find(stack, "multiprocessing.spawn", "_main") is not None
    return is_child and _find(stack, "multiprocessing.process", "_bootstrap") is None


def is_iterating(stack: Stack) -> bool:
    return _find(own_frames(stack), _LOADER, *_ITERATING) is not None and not in_worker_loop(stack)


def own_frames(stack: Stack) -> Stack:
    """A forked process's outer frames are its parent's."""
    while (fork := _find(stack, "multiprocessing.popen_fork", "_launch")) is not None:
        if _find(stack[fork:], "multiprocessing.process", "_bootstrap") is None:
            break
        stack = stack[fork + 1 :]
    return stack[_find(stack, _WORKER, "_worker_loop") or 0 :]


def worker_doing(stack: Stack, sources: Sources) -> Doing | None:
    """None for a thread that has no part in loading."""
    if (loop := _find(stack, _WORKER, "_worker_loop")) is not None:
        own, line = stack[loop + 1 :], sources.line(stack[loop])
        if fetching := _fetching(own, sources):
            return fetching
        if _find(own, _LOADER, "create_fetcher") is not None:
            return Doing(events.FETCH, own)
        if _find(own[:1], "multiprocessing.queues", "put") is not None:
            return Doing(events.PICKLE, own)
        return Doing(events.START, own) if "init_fn" in line or "seed" in line else Doing(events.IDLE)
    if is_starting(stack):
        return Doing(events.START, stack)
    if (feed := _find(stack, "multiprocessing.queues", "_feed")) is not None:
        if _find(stack, "importlib._bootstrap") is not None:  # Older torch imports much at a worker's first pickle.
            return Doing(events.START, stack[feed:])
        return None if _find(stack[feed:], "threading", "wait") is not None else Doing(events.PICKLE, stack[feed:])
    if (serve := _find(stack, "multiprocessing.resource_sharer", "_serve")) is not None:
        return None if _find(stack[serve:], "socket", "accept") is not None else Doing(events.PICKLE, stack[serve:])
    return _in_pool(stack)


def _in_pool(stack: Stack) -> Doing | None:
    task = _find(stack, "concurrent.futures.thread", "run")
    return None if task is None else Doing(events.POOL, stack[task + 1 :])


def consumer_doing(stack: Stack, sources: Sources) -> Doing | None:
    stack = own_frames(stack)
    if (pinning := _find(stack, _PIN, "_pin_memory_loop")) is not None:
        own = stack[pinning + 1 :]
        if _find(own, _PIN, "pin_memory") is not None:
            return Doing(events.PIN, own)
        return Doing(events.PIN_RECEIVE, own) if _is_receiving(own) else None
    entry = _find(stack, _LOADER, *_ITERATING)
    if entry is None:
        is_taking = _find(stack, "queue", "get") or _find(stack, "concurrent.futures._base", "result")
        is_main = _find(stack[:1], "threading") is None
        return Doing(events.RELAYED, (), _users_line(stack)) if is_taking and is_main else _in_pool(stack)
    own, site = stack[entry:], _users_line(stack[:entry])
    if fetching := _fetching(own, sources):
        # Its dataset may iterate another loader, whose work it then is.
        inner = consumer_doing(fetching.frames, sources) if is_iterating(fetching.frames) else None
        return (inner or fetching)._replace(site=site)
    if (draw := _find(own, _LOADER, "_next_index")) is not None or _find(own, "torch.utils.data.sampler") is not None:
        return Doing(events.SAMPLER, own[draw or 0 :], site)
    if _find(own, _PIN, "pin_memory") is not None:
        return Doing(events.PIN, own, site)
    if _find(own[:1], _LOADER, "__next__") is None or _find(own, _LOADER, "_shutdown_workers") is not None:
        return Doing(events.START, own, site)
    return Doing(events.RECEIVE, own, site) if _is_receiving(own) else Doing(events.NEXT, (), site)


def _users_line(stack: Stack) -> Frame | None:
    return next((frame for frame in reversed(stack) if module_of(frame.file) is None), None)


def _is_receiving(stack: Stack) -> bool:
    get = _find(stack, "multiprocessing.queues", "get")
    return get is not None and _find(stack[get : get + 2], "multiprocessing.connection", "poll") is None


def _fetching(stack: Stack, sources: Sources) -> Doing | None:
    fetch = _find(stack, _FETCH, "fetch")
    if fetch is None:
        return None
    own = stack[fetch + 1 :]
    # Without the source, the default collate function is still known by its module.
    is_collating = "collate_fn" in sources.line(stack[fetch]) or _find(own[:1], "torch.utils.data._utils.collate") == 0
    return Doing(events.COLLATE if is_collating else events.FETCH, stack[fetch:])


def _find(stack: Stack, module: str, *functions: str) -> int | None:
    for position, frame in enumerate(stack):
        if module_of(frame.file) == module and (not functions or frame.function.rpartition(".")[2] in functions):
            return position
    return None
