"""What a process holds as time goes on, and which of the dataset's containers may be behind it."""

from __future__ import annotations

import contextlib
import functools
import mmap
import os
import re
import sys
from collections import deque
from itertools import islice
from time import perf_counter_ns, thread_time_ns
from typing import Any

from loadprof.probe.discovery import Holding
from loadprof.probe.evidence.arrays import is_ndarray
from loadprof.probe.evidence.sites import site_at, where_assigned, where_filled
from loadprof.probe.journal import guarded, journal
from loadprof.probe.user_code import is_user_file
from loadprof.recording.evidence_events import Container, Levels

if sys.platform == "linux":
    import resource

_CONTAINERS = (list, tuple, dict, set, deque)
_CACHE = type(functools.cache(len))
_LARGE_BYTES = 32_000_000
_FEWEST_ITEMS = 10_000
_LEAST_GROWTH = 4
_FIRST_LOOK_NS = 200_000_000


def watch_levels() -> None:
    if sys.platform == "linux" and _record_levels not in journal.before_flush:
        journal.before_flush.append(_record_levels)


def _record_levels() -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):
            with open("/proc/self/statm", "rb", buffering=0) as file:
                resident, of_files = (int(pages) * mmap.PAGESIZE for pages in file.read().split()[1:3])
            # Recent kernels give the count as the folder's size.
            descriptors = os.stat("/proc/self/fd").st_size or len(os.listdir("/proc/self/fd"))
            limit, cpus = resource.getrlimit(resource.RLIMIT_NOFILE)[0], os.sched_getaffinity(0)
            anonymous = max(0, resident - of_files)
            journal.add(Levels(perf_counter_ns(), resident, anonymous, descriptors, limit, min(cpus), len(cpus)))


def record_largest_container(loader: str, holdings: list[Holding]) -> bool:
    """Reading a Python object writes its reference count, so each forked worker ends up with its own copy."""
    sizes = [(_bytes_in(held.value), held) for held in holdings if _length(held.value) >= _FEWEST_ITEMS]
    size, held = max(sizes, key=lambda item: item[0], default=(0, None))
    if held and size >= _LARGE_BYTES:
        journal.add(Container(loader, held.path, _length(held.value), size, False, where_assigned(held)))
    return size >= _LARGE_BYTES


class Copying:
    """Follows how much of its parent's memory a forked worker still shares. A look takes milliseconds."""

    def __init__(self, loader: str, epoch: int) -> None:
        self._rows, self._epoch = journal.table(loader, "sharing"), epoch
        self._born_ns = self._due_ns = perf_counter_ns()

    def look_if_due(self) -> None:
        now_ns, started_ns = perf_counter_ns(), thread_time_ns()
        if now_ns < self._due_ns:
            return
        self._due_ns = now_ns + max(_FIRST_LOOK_NS, (now_ns - self._born_ns) // 2)
        with contextlib.suppress(OSError, KeyError), open("/proc/self/smaps_rollup") as file:
            sizes = {name: int(value) * 1024 for name, value in re.findall(r"(\w+): +(\d+) kB", file.read())}
            self._rows.extend((self._epoch, now_ns, max(0, sizes["Anonymous"] - sizes["Pss_Anon"])))
        journal.own_ns += thread_time_ns() - started_ns


class Lengths:
    """Of the dataset's containers, from one examined batch to the next."""

    def __init__(self) -> None:
        self._lengths: dict[str, int] = {}

    @guarded("watching caches")
    def compare(self, loader: str, holdings: list[Holding]) -> None:
        current = {held.path: held for held in holdings if _length(held.value)}
        before, self._lengths = self._lengths, {path: _length(held.value) for path, held in current.items()}
        added = {path: length - before[path] for path, length in self._lengths.items() if path in before}
        path = max(added, key=added.__getitem__, default=None)
        if path is not None and added[path] >= _LEAST_GROWTH:
            held = current[path]
            code = getattr(getattr(held.value, "__wrapped__", None), "__code__", None)
            is_decorated = code and is_user_file(code.co_filename)
            site = site_at(code.co_filename, code.co_firstlineno) if code and is_decorated else where_filled(held)
            journal.add(Container(loader, path, self._lengths[path], None, True, site))


def _is_object_array(value: Any) -> bool:
    return is_ndarray(value) and value.dtype.kind == "O"


def _length(value: Any) -> int:
    if type(value) is _CACHE:
        return int(value.cache_info().currsize)
    if _is_object_array(value):
        return int(value.size)
    return next((kind.__len__(value) for kind in _CONTAINERS if issubclass(type(value), kind)), 0)


def _bytes_in(value: Any, depth: int = 0) -> int:
    """Going by its first few items. An array's buffer is not written to, so it stays shared."""
    if _is_object_array(value) and value.size and not depth:
        return _bytes_in(value.flat[0], 1) * int(value.size)
    kind = next((kind for kind in _CONTAINERS if issubclass(type(value), kind)), None)
    if kind is None:
        is_plain = type(value) in (str, bytes, int, float)
        attributes = None if is_plain or depth > 2 else getattr(value, "__dict__", None)
        own = min(sys.getsizeof(value), mmap.PAGESIZE) if is_plain else type(value).__basicsize__
        return own + (_bytes_in(attributes, depth + 1) if attributes else 0)
    items = list(islice(dict.values(value) if kind is dict else kind.__iter__(value), 8))
    each = sum(_bytes_in(item, depth + 1) for item in items) // len(items) if items and depth < 3 else 0
    return sys.getsizeof(value) * (depth > 0) + (each + 64 * (kind is dict and not depth)) * _length(value)
