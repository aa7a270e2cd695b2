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
from loadprof.probe.user_code import is_own_file, is_user_file

_MOST_SITES = 4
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
    line: tuple[str, ...] = ()  # The innermost site.


class Registry:
    """Nothing is stored on the user's loader, so it copies and pickles as before."""

    def __init__(self) -> None:
        self._sites: dict[int, tuple[str, ...]] = {}
        self.built_ns: dict[int, int] = {}
        self._count = 0
        self.forget_states()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.forget_states)

    def forget_states(self) -> None:
        self._states: dict[int, LoaderState] = {}
        self._by_origin: dict[Hashable, list[LoaderState]] = {}

    def built(self, loader: Any) -> None:
        if id(loader) not in self._sites:
            weakref.finalize(loader, self._drop, id(loader)).atexit = False
        self._sites[id(loader)], self.built_ns[id(loader)] = _call_sites(loader), perf_counter_ns()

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

    def state_of(self, loader: Any, dataset: Any, settings: Hashable) -> LoaderState:
        """Asked at `iter()`, when the loader that this one replaces is gone."""
        dataset = _innermost(dataset)
        lineage = self._by_origin.setdefault((self.sites(loader), settings, id(dataset)), [])
        state = self._states.get(id(loader))
        if state not in lineage:  # New, or its settings were changed.
            lineage[:] = [known for known in lineage if known.dataset() is dataset or known.owner() is not None]
            state = next((known for known in lineage if known.owner() is None), None)
        if state is None:
            self._count += 1
            state = LoaderState(f"{os.getpid()}-{_PROCESS_NONCE}-{self._count}", _weak(loader), _weak(dataset))
            state.line = self.sites(loader)[:1]
            lineage.append(state)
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


def _call_sites(loader: Any) -> tuple[str, ...]:
    """The user's lines on the stack, or else the line in the installed package that built the loader."""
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
        frame = frame.f_back
    return tuple(users or others[:1])
