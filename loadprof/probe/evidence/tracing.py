"""Time the user's own lines for a moment, as accounts in the span tree.

Tracing slows Python code unevenly, so the analysis takes from it only how an operation divides among lines.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from time import perf_counter_ns
from types import CodeType, FrameType
from typing import Any

from loadprof.probe import spans
from loadprof.probe.evidence.sites import site_at
from loadprof.probe.hooks import Function, is_trampoline
from loadprof.probe.journal import guarded, journal
from loadprof.probe.stopwatch import Account, this_thread
from loadprof.probe.user_code import is_user_file
from loadprof.recording import events
from loadprof.recording.evidence_events import Span, Traced

# Past the first, tracing ends with the current sample. Past the second, at once.
_ENOUGH_EVENTS, _MOST_EVENTS = 4_000, 100_000
# These are part of the line that holds them.
_INLINE = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


class _LineAccount(Account):
    """It has its owner's label, so hooks see the same caller as without tracing."""

    __slots__ = ("events", "owner")

    def __init__(self, owner: Account) -> None:
        super().__init__(owner.label, {}, owner.loader)
        self.owner, self.events = owner, 0


class Tracer:
    """For one account of this thread. It does nothing under a debugger or a coverage tool."""

    def __init__(self, root: Account, event_ns: int | None = None) -> None:
        self._root, self._stopwatch = root, this_thread.stopwatch
        self._event_ns = event_cost_ns() if event_ns is None else event_ns
        self._events = 0
        self._wanted: dict[int, tuple[bool, CodeType]] = {}
        self._nodes: dict[tuple[int, str, int], int] = {}  # By the calling node, file and line.
        self._node = -1
        self._returned_at: tuple[str, int] | None = None
        self._spans: list[Span] | None = None
        self._is_on = sys.gettrace() is None
        if self._is_on:
            sys.settrace(self._on_call)

    def stop(self) -> None:
        """The rest of the account's time has no lines, and is left out."""
        if self._is_on:
            self._is_on = False
            if sys.gettrace() == self._on_call:
                sys.settrace(None)
            self._stopwatch.switch(self._stopwatch.account)
            _keep_some_time(self._root, self._event_ns)
            self._spans = spans.flatten(self._root, spans.lap_costs_ns()[0], [])
            journal.own_ns += 3 * self._events * self._event_ns

    @property
    def traced_ns(self) -> int:
        return sum(span[4] for span in self._spans or ())

    @guarded("timing lines")
    def record(self, loader: str, table: str, stratum: int) -> None:
        if self._spans and self._nodes:
            lines = [(caller, site_at(file, line)) for caller, file, line in self._nodes]
            returned_at = self._returned_at and site_at(*self._returned_at)
            journal.add(Traced(loader, table, stratum, self._spans, lines, returned_at, perf_counter_ns()))

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._events += 1
        self._stopwatch.since_ns += self._event_ns
        if type(account := self._stopwatch.account) is _LineAccount:
            account.events += 1
        code = frame.f_code
        known = self._wanted.get(id(code))
        if known is None:
            wanted = is_user_file(code.co_filename) and code.co_name not in _INLINE and not is_trampoline(code)
            # Generated code, such as a dataclass's __init__, has no file to point at.
            known = self._wanted[id(code)] = wanted and code.co_filename != "<string>", code
        if self._events > (_ENOUGH_EVENTS if self._node < 0 else _MOST_EVENTS):
            self.stop()
        return self._follow(frame) if known[0] and self._is_on else None

    def _follow(self, frame: FrameType) -> Any:
        stopwatch, caller, file = self._stopwatch, self._node, frame.f_code.co_filename
        calling_account, nodes = stopwatch.account, self._nodes

        def on_event(frame: FrameType, event: str, argument: Any) -> None:
            if not self._is_on:
                frame.f_trace = None
            elif event == "return":
                stopwatch.switch(calling_account)
                self._node, frame.f_trace = caller, None
                if caller < 0:
                    self._returned_at = file, frame.f_lineno
            else:
                owner = stopwatch.account.owner or stopwatch.account
                stopwatch.switch(stopwatch.account)
                if owner.children is not None:
                    self._node = nodes.setdefault((caller, file, frame.f_lineno or 0), len(nodes))
                    key = events.LINE, str(self._node)
                    stopwatch.account = owner.children.get(key) or owner.children.setdefault(key, _LineAccount(owner))
                self._events += 1
                if self._events > _MOST_EVENTS:
                    self.stop()
                stopwatch.since_ns = perf_counter_ns() + self._event_ns

        on_event(frame, "line", None)  # A generator resumes in the middle of a line.
        return on_event


def _keep_some_time(account: Account, event_ns: int) -> None:
    """Of a line that does little but call, taking off the tracer's estimated cost could leave nothing."""
    if type(account) is _LineAccount:
        account.wall_ns = max(account.wall_ns, account.queued_ns + account.blocked_ns + account.events * event_ns // 10)
    for child in (account.children or {}).values():
        _keep_some_time(child, event_ns)


@functools.cache
def event_cost_ns() -> int:
    """What tracing adds to a call that it does not follow."""

    def empty() -> None:
        pass

    bare_ns = spans.fastest_ns(empty)
    tracer = Tracer(Account(), event_ns=0)
    traced_ns = spans.fastest_ns(empty)
    tracer.stop()
    return max(0, traced_ns - bare_ns)


def traced(loader: str, table: str, stratum: int, function: Function) -> Callable[..., Any]:
    """For work that has no spans. Its time, less the tracer's, goes to the account that it would have had."""

    def call(*args: Any, **kwargs: Any) -> Any:
        stopwatch, root = this_thread.stopwatch, Account((events.ROOT, ""), {})
        event_ns = event_cost_ns()
        outer = stopwatch.switch(root)
        tracer = Tracer(root, event_ns)
        try:
            return function(*args, **kwargs)
        finally:
            tracer.stop()
            stopwatch.switch(Account())
            tracer.record(loader, table, stratum)
            spans.merge_flat(outer, root)
            outer.wall_ns = max(outer.wall_ns, outer.queued_ns + outer.blocked_ns)
            stopwatch.switch(outer)

    return call
