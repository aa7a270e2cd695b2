"""`loadprof.span`: the user's own names for parts of their code."""

from __future__ import annotations

import threading
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any, TypeVar

from loadprof.probe.spans import timeline
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.profilers.wrapping import wrap
from loadprof.recording.events import LABELLED, STAGES


class _Open(threading.local):
    def __init__(self) -> None:
        self.spans: list[tuple[Account | None, int]] = []


_open = _Open()
Target = TypeVar("Target")


class span:
    """Report a block or a function as an operation called `name`, in `stage` or else in that of its caller.

    It does next to nothing unless loadprof is recording.
    """

    title = "span"

    def __init__(self, name: str, stage: str | None = None) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError('span needs a name, as in `with loadprof.span("tokenize"):`.')
        if stage is not None and stage not in STAGES:
            raise ValueError(f"there is no stage {stage!r}. Choose from {', '.join(STAGES)}.")
        self._label = f"{LABELLED}{stage or ''}", name

    def __call__(self, target: Target) -> Target:
        wrapped: Target = wrap(self, target)
        return wrapped

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def run(self, function: Callable[..., Target], /, *args: Any, **kwargs: Any) -> Target:
        with self:
            return function(*args, **kwargs)

    def start(self, is_new_call: bool = True) -> None:
        stopwatch = this_thread.stopwatch
        parent = stopwatch.account
        if parent.children is None:
            _open.spans.append((None, perf_counter_ns()))
            return
        account = parent.children.setdefault(self._label, Account(self._label, {}, parent.loader))
        account.calls += 1
        stopwatch.switch(account)
        _open.spans.append((parent, stopwatch.since_ns))

    def stop(self) -> None:
        parent, started_ns = _open.spans.pop() if _open.spans else (None, perf_counter_ns())
        if timeline.is_on:
            timeline.add(self._label, started_ns)
        stopwatch = this_thread.stopwatch
        # Not if a generator was suspended in the block, and its batch has ended since.
        if (
            parent
            and parent.children
            and parent.children.get(self._label) is (stopwatch.account.owner or stopwatch.account)
        ):
            stopwatch.switch(parent)
