"""Which loader is which. One that is built anew for each epoch is still one loader."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from time import perf_counter_ns
from types import FrameType
from typing import Any

from loadprof.probe.board import Seats
from loadprof.probe.deep.window import Window
from loadprof.probe.frameworks import REBUILDERS
from loadprof.probe.user_code import is_own_file, is_user_file

_MOST_SITES = 4
_MOST_SIBLINGS, _MOST_LATER_SIBLINGS, _YOUNG_NS = 1000, 16, 600_000_000_000
_BUILDING_METHODS = ("__init__", "__iter__", "_get_iterator", "refresh")


@dataclass(eq=False)
class LoaderState:
    key: str
    owner: Callable[[], Any]
    dataset: Callable[[], Any]
    epochs: int = 0
    batches: int = 0
    is_nested: bool = False
    window: Window | None = None
    seats: Seats | None = None
    first_used_ns: int = 0
    role: tuple[str, str] | None = None
    line: tuple[str, ...] = ()  # The innermost site.


class Registry:
    """Nothing is stored on the user's loader, so it copies and pickles as before."""

    def __init__(self) -> None:
        self._sites: dict[int, tuple[str, ...]] = {}
        self.built_ns: dict[int, int] = {}
        self._built: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._count = 0
        self.forget_states()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.forget_states)

    def forget_states(self) -> None:
        self._states: dict[int, LoaderState] = {}
        self._by_origin: dict[Hashable, list[LoaderState]] = {}
        self._by_line: dict[Hashable, list[LoaderState]] = {}

    def built(self, loader: Any) -> None:
        if id(loader) not in self._sites:
            weakref.finalize(loader, self._drop, id(loader)).atexit = False
        sites, builder = _call_sites(loader)
        original = self._original_of(loader) if builder in REBUILDERS else None
        self._sites[id(loader)] = sites if original is None else self._sites[id(original)]
        self.built_ns[id(loader)], self._built[id(loader)] = perf_counter_ns(), loader

    def _original_of(self, copy: Any) -> Any:
        """Of the loaders over its dataset, or over the one that it shards, the latest of those most like it."""
        datasets = {id(copy.dataset), id(getattr(copy.dataset, "__dict__", {}).get("dataset", copy.dataset))}
        candidates = [other for other in self._built.values() if other is not copy and id(other.dataset) in datasets]

        def likeness(other: Any) -> int:
            batch_size = copy.batch_size or getattr(copy.batch_sampler, "batch_size", None)
            samplers = {id(copy.sampler), id(getattr(copy.batch_sampler, "sampler", None))}
            alike = other.collate_fn is copy.collate_fn, other.num_workers == copy.num_workers
            return sum((*alike, other.batch_size == batch_size, id(other.sampler) in samplers))

        return max(reversed(candidates), key=likeness, default=None)

    def name(self, loader: Any, *sites: str) -> None:
        self.built(loader)
        self._sites[id(loader)] = sites

    def _drop(self, loader_id: int) -> None:
        self._sites.pop(loader_id, None)
        self._states.pop(loader_id, None)
        self.built_ns.pop(loader_id, None)

    def sites(self, loader: Any) -> tuple[str, ...]:
        if id(loader) not in self._sites:  # A copy, or one that came from another process.
            self.built(loader)
        return self._sites[id(loader)]

    def state_of(
        self, loader: Any, dataset: Any, settings: Hashable, age_ns: int, kind: Hashable = None
    ) -> LoaderState:
        """Asked at `iter()`, when the loader that it replaces is gone. Those of one `kind` always count as one."""
        dataset = _innermost(dataset)
        origin = self.sites(loader), settings, kind or id(dataset)
        lineage, siblings = self._by_origin.setdefault(origin, []), self._by_line.setdefault(origin[:2], [])
        state = lineage[0] if kind and lineage else self._states.get(id(loader))
        if state not in lineage:  # New, or its settings were changed.
            lineage[:] = [known for known in lineage if known.dataset() is dataset or known.owner() is not None]
            state = next((known for known in lineage if known.owner() is None), None)
        # A job that builds a loader for each shard would otherwise have no end of them.
        if state is None and len(siblings) >= (_MOST_SIBLINGS if age_ns < _YOUNG_NS else _MOST_LATER_SIBLINGS):
            state = next((known for known in reversed(siblings) if known.owner() is None), None)
            if state:
                self._by_origin = {key: known for key, known in self._by_origin.items() if state not in known}
                state.dataset = _weak(dataset)
                lineage.append(state)
        if state is None:
            self._count += 1
            state = LoaderState(f"{os.getpid()}-{_PROCESS_NONCE}-{self._count}", _weak(loader), _weak(dataset))
            state.line = self.sites(loader)[:1]
            lineage.append(state)
            siblings.append(state)
        state.owner = weakref.ref(loader)
        self._states[id(loader)] = state
        return state


# Process ids repeat over hosts and over time.
_PROCESS_NONCE = os.urandom(3).hex()
registry = Registry()


def _weak(value: Any) -> Callable[[], Any]:
    try:
        return weakref.ref(value)
    except TypeError:  # A plain list. Not worth keeping alive, so each of its loaders counts as new.
        return lambda: None


def _innermost(dataset: Any) -> Any:
    """A fresh Subset of the same data in each epoch is no new loader."""
    while type(dataset).__name__ == "Subset" and hasattr(dataset, "dataset"):
        dataset = dataset.dataset
    return dataset


def _call_sites(loader: Any) -> tuple[tuple[str, ...], str | None]:
    """The user's lines on the stack, or else the line in the installed package that built it. Then that package."""
    builder = None
    users: list[str] = []
    others: list[str] = []
    own_methods = {
        getattr(vars(base).get(name), "__code__", None) for base in type(loader).__mro__ for name in _BUILDING_METHODS
    }
    frame: FrameType | None = sys._getframe()
    while frame and len(users) < _MOST_SITES:
        code = frame.f_code
        if frame.f_globals.get("__package__") == "loadprof.workloads":
            break
        if code not in own_methods and not is_own_file(code.co_filename):
            site = f"{code.co_filename}:{frame.f_lineno}"
            if is_user_file(code.co_filename):
                users.append(site)
            elif frame.f_globals.get("__package__") not in ("torch.utils.data", "mxnet.gluon.data"):
                others.append(site)
                builder = builder or (None if users else str(frame.f_globals.get("__name__")).partition(".")[0])
        frame = frame.f_back
    return tuple(users or others[:1]), builder
