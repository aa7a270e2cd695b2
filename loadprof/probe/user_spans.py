"""`loadprof.span`: the user's own names for parts of their code."""

from __future__ import annotations

import contextlib
import threading
from time import perf_counter_ns

from loadprof.probe.spans import timeline
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.recording.events import LABELLED, STAGES


class _Open(threading.local):
    def __init__(self) -> None:
        self.spans: list[tuple[Account | None, int]] = []


_open = _Open()


class span(contextlib.ContextDecorator):
    """Report a block or a function as an operation called `name`, in `stage` or else in that of its caller.

    It does next to nothing unless loadprof is recording.
    """

    def __init__(self, name: str, stage: str | None = None) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError('span needs a name, as in `with loadprof.span("tokenize"):`.')
        if stage is not None and stage not in STAGES:
            raise ValueError(f"there is no stage {stage!r}. Choose from {', '.join(STAGES)}.")
        self._label = f"{LABELLED}{stage or ''}", name

    def __enter__(self) -> None:
        stopwatch = this_thread.stopwatch
        parent = stopwatch.account
        if parent.children is None:
            _open.spans.append((None, perf_counter_ns()))
            return
        account = parent.children.setdefault(self._label, Account(self._label, {}, parent.loader))
        account.calls += 1
        stopwatch.switch(account)
        _open.spans.append((parent, stopwatch.since_ns))

    def __exit__(self, *exception: object) -> None:
        parent, started_ns = _open.spans.pop() if _open.spans else (None, perf_counter_ns())
        if timeline.is_on:
            timeline.add(self._label, started_ns)
        stopwatch = this_thread.stopwatch
        # Not if a generator was suspended in the block, and its batch has ended since.
        if parent and parent.children and parent.children.get(self._label) is stopwatch.account:
            stopwatch.switch(parent)
