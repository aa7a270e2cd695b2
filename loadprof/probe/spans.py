"""Wrappers that give a hooked call its own account, under that of its caller."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from time import perf_counter_ns, process_time_ns, thread_time_ns
from typing import Any

from loadprof.probe.hooks import CodeHook, Function, Wrap, switchboard
from loadprof.probe.stopwatch import Account, Label, this_thread
from loadprof.recording import events
from loadprof.recording.events import Span

# Picks a call's label from its arguments and its caller's account, or None to leave its time to the caller.
Labeller = Callable[[tuple[Any, ...], Account], Label | None]

# The trees of the batches being detailed now, to which thread pool tasks add theirs.
open_pools: list[list[Account]] = []


class Timeline:
    """When each span began and ended, for `trace`."""

    is_on = False
    settle: Callable[[Any], None] | None = None  # Waits for a result that is computed in the background.
    intervals: list[tuple[threading.Thread, Label, int, int, Any]]

    def add(self, label: Label, started_ns: int, mark: Any = None) -> None:
        self.intervals.append((threading.current_thread(), label, started_ns, perf_counter_ns(), mark))


timeline = Timeline()


def spanned(label: Label | Labeller) -> Wrap:
    def wrap(function: Function) -> Function:
        def span(*args: Any, **kwargs: Any) -> Any:
            stopwatch = this_thread.stopwatch
            parent = stopwatch.account
            children = parent.children
            if children is None:  # Another thread, which is not in a detailed batch.
                return function(*args, **kwargs)
            chosen = label if isinstance(label, tuple) else label(args, parent)
            if chosen is None or chosen == parent.label:  # Also super().__call__, and recursion.
                return function(*args, **kwargs)
            account = children.get(chosen)
            if account is None:
                account = children[chosen] = Account(chosen, {}, parent.loader)
            account.calls += 1
            stopwatch.switch(account)
            started_ns = stopwatch.since_ns
            try:
                result = function(*args, **kwargs)
                if timeline.settle:
                    timeline.settle(result)
                if stopwatch.witness:
                    stopwatch.switch(Account())
                    stopwatch.witness(account, parent, (*args, *kwargs.values()), result)
                return result
            finally:
                stopwatch.switch(parent)
                if switchboard.is_suspended:
                    switchboard.resume()
                if timeline.is_on:
                    timeline.add(chosen, started_ns)

        return span

    return wrap


def delegating(label: Label) -> Wrap:
    """For a call whose work is done by other threads or a child process: it blocks, but not for storage."""

    def wrap(function: Function) -> Function:
        def measure_helpers(*args: Any, **kwargs: Any) -> Any:
            stopwatch = this_thread.stopwatch
            account = stopwatch.account
            if account.children is None:
                return function(*args, **kwargs)
            inside, helpers_before_ns = Account(), _helpers_cpu_ns()
            stopwatch.switch(inside)  # No spans in here: reading a child's pipe is not reading.
            try:
                return function(*args, **kwargs)
            finally:
                stopwatch.switch(account)
                covered = Account((events.THREADS, ""))
                covered.wall_ns = covered.blocked_ns = max(
                    0, min(inside.blocked_ns, _helpers_cpu_ns() - helpers_before_ns)
                )
                inside.wall_ns -= covered.wall_ns
                inside.blocked_ns -= covered.blocked_ns
                inside.children = {covered.label: covered}
                merge(account, inside)

        return spanned(label)(measure_helpers)

    return wrap


def _helpers_cpu_ns() -> int:
    times = os.times()
    return process_time_ns() - thread_time_ns() + round((times.children_user + times.children_system) * 1e9)


def pooled(function: Function) -> Function:
    """For a thread pool's task, so that a dataset that waits for its pool is charged with what the pool did."""

    def task(*args: Any, **kwargs: Any) -> Any:
        account = Account((events.POOL, ""), {})
        stopwatch = this_thread.stopwatch
        outer = stopwatch.switch(account)
        try:
            return function(*args, **kwargs)
        finally:
            stopwatch.switch(outer)
            for tasks in open_pools[-1:]:
                tasks.append(account)

    return task


def fastest_ns(function: Function, *args: Any) -> int:
    timings = []
    for _ in range(5):
        started_ns = perf_counter_ns()
        for _ in range(10):
            function(*args)
        timings.append(perf_counter_ns() - started_ns)
    return min(timings) // 10


@functools.cache
def lap_costs_ns() -> tuple[int, int]:
    """What a span adds to each of the two laps that it ends, and what reading the CPU clock adds to that."""

    def empty(value: None) -> None:
        pass

    bare_ns = fastest_ns(empty, None)
    CodeHook(empty, spanned(lambda args, parent: (events.CALL, type(args[0]).__name__))).apply()  # type: ignore[arg-type]
    outer = this_thread.stopwatch.switch(Account(children={}))
    hooked_ns = fastest_ns(empty, None)
    this_thread.stopwatch.switch(outer)
    return max(0, hooked_ns - bare_ns) // 2, fastest_ns(thread_time_ns)


def flatten(account: Account, lap_ns: int, spans: list[Span], parent: int = -1, key: Label | None = None) -> list[Span]:
    """Append a tree to `spans`, less the time that its own wrappers took."""
    children = account.children or {}
    laps = account.calls + sum(child.calls for child in children.values())
    wall_ns = max(account.wall_ns - laps * lap_ns, account.queued_ns + account.blocked_ns)
    spans.append((parent, *(key or account.label), account.calls, wall_ns, account.queued_ns, account.blocked_ns))
    position = len(spans) - 1
    for label, child in children.items():
        flatten(child, lap_ns, spans, position, label)
    return spans


def merge(into: Account, other: Account) -> None:
    into.calls += other.calls
    into.wall_ns += other.wall_ns
    into.queued_ns += other.queued_ns
    into.blocked_ns += other.blocked_ns
    if into.children is not None:
        for label, child in (other.children or {}).items():
            merge(into.children.setdefault(label, Account(label, {})), child)


def merge_flat(into: Account, tree: Account) -> None:
    """For an account without children, which takes all of the tree's time."""
    merge(into, tree)
    for child in (tree.children or {}).values():
        merge_flat(into, child)
