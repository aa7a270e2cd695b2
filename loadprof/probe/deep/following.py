"""Watch calls as they happen, to pick the functions whose lines count and to see who called them.

A function is handed to line_profiler as its first call begins, so even one on a rare branch is counted in full.
line_profiler charges a line with all that it calls; the calls timed here are what turns that into its own time.
"""

from __future__ import annotations

import inspect
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter_ns
from types import CodeType, FrameType
from typing import Any

from loadprof.probe.deep.scopes import DATASET, DECODE, NAMED, TRANSFORMS, Facts, Scopes
from loadprof.probe.hooks import Function
from loadprof.probe.stopwatch import Account
from loadprof.profilers.tally import Tally
from loadprof.recording import events

_IN_TRANSFORM, _ELSEWHERE = Account((events.TRANSFORM, "")), Account()


@dataclass(slots=True)
class _Call:
    frame: FrameType | None
    scope: str
    package: str | None = None  # Of the first function in the scope, whose helpers are followed too.
    operation: str = ""
    is_named: bool = False  # It is, or is under, a function that a target names.
    followed: FrameType | None = None  # The innermost, which may be this one.
    users: FrameType | None = None
    started_ns: int = 0
    small_calls: dict[tuple[int, bool], int] | None = None  # Those of `followed`.


class _Stack(threading.local):
    def __init__(self) -> None:
        self.calls: list[_Call] = []


class Follower:
    def __init__(self, scopes: Scopes, watch: Callable[[CodeType], Any]) -> None:
        self.followed: dict[int, tuple[CodeType, str]] = {}
        self.seen: set[tuple[str, str]] = set()  # Scope and name of all that could be followed.
        self.inner = Tally()  # By calling line: time in followed functions.
        self.routes = Tally()  # By function, transform and the user's calling line: time in it.
        self.decoding = Tally()  # By transform: time in decoders.
        # By followed code, then by instruction and whether the callee is native: calls that were only passed over.
        self._small_calls: dict[int, dict[tuple[int, bool], int]] = defaultdict(lambda: defaultdict(int))
        self._scopes, self._watch = scopes, watch
        self._stack = _Stack()

    def run(self, scope: str, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        calls, displaced = self._stack.calls, sys.getprofile()
        depth = len(calls)
        calls.append(_Call(None, scope))
        if not depth:
            sys.setprofile(self._listener(calls))
        try:
            return function(*args, **kwargs)
        finally:
            if not depth:
                sys.setprofile(displaced if callable(displaced) else None)
            del calls[depth:]

    def small_calls(self) -> Tally:
        """By function and line: how many Python and native calls under it each cost the profilers some time."""
        tally = Tally()
        for key, counts in list(self._small_calls.items()):
            code = self.followed[key][0]
            lines = {offset: line for start, end, line in code.co_lines() for offset in range(start, end)}
            for (offset, is_native), count in list(counts.items()):
                line = code.co_filename, code.co_firstlineno, lines.get(offset)
                tally.count(line, count * (not is_native), count * is_native)
        return tally

    def _listener(self, calls: list[_Call]) -> Callable[[FrameType, str, Any], None]:
        known, describe = self._scopes.facts, self._scopes.describe

        def listen(frame: FrameType, event: str, value: Any) -> None:
            outer = calls[-1]
            if event == "call":
                started_ns = perf_counter_ns()
                facts = known.get(id(frame.f_code)) or describe(frame)
                call = self._enter(frame, facts, outer) if facts.package or facts.labeller or facts.named_by else None
                if call:
                    call.started_ns = started_ns
                    calls.append(call)
                if not call or call.followed is not frame:
                    # The user's own `profile_lines` may want the lines of their functions.
                    frame.f_trace_lines = facts.is_users and bool(facts.package)
                    if outer.followed:
                        outer.small_calls[outer.followed.f_lasti, False] += 1  # type: ignore[index]
            elif event == "c_call":
                if outer.followed:
                    outer.small_calls[outer.followed.f_lasti, True] += 1  # type: ignore[index]
            elif event == "return" and outer.frame is frame:
                self._leave(calls.pop(), calls[-1], frame.f_code)

        return listen

    def _enter(self, frame: FrameType, facts: Facts, outer: _Call) -> _Call | None:
        scope, operation = outer.scope, outer.operation
        if facts.decoder == events.DECODE or (facts.decoder and scope != TRANSFORMS):
            scope = DECODE
        elif facts.labeller and scope != DECODE:
            label = facts.labeller(_arguments(frame), _IN_TRANSFORM if scope == TRANSFORMS else _ELSEWHERE)
            if label and label[0] == events.TRANSFORM:
                scope, operation = TRANSFORMS, label[1]
        is_new = scope != outer.scope or operation != outer.operation
        package = facts.package if is_new or outer.package is None else outer.package
        can_follow = facts.named_by or facts.is_always_followed or (bool(package) and facts.package == package)
        if not can_follow and not is_new and id(facts.code) not in self.followed:
            return None
        is_named = outer.is_named or bool(facts.named_by)
        if can_follow:
            targets = {scope, DECODE if scope == DATASET and facts.names_a_decoder else scope, facts.named_by or scope}
            self.seen.update((target, facts.name) for target in targets)
            if (is_named or targets & self._scopes.wanted) and id(facts.code) not in self.followed:
                self.followed[id(facts.code)] = facts.code, NAMED if facts.named_by else scope
                self._watch(facts.code)
        followed = frame if id(facts.code) in self.followed else outer.followed
        users, small_calls = (
            frame if facts.is_users else outer.users,
            followed and self._small_calls[id(followed.f_code)],
        )
        return _Call(frame, scope, package, operation, is_named, followed, users, 0, small_calls)

    def _leave(self, call: _Call, outer: _Call, code: CodeType) -> None:
        wall_ns = perf_counter_ns() - call.started_ns
        if call.scope == DECODE and outer.scope == TRANSFORMS:
            self.decoding.count((outer.operation, *_place(outer.followed)), wall_ns)
        if call.followed is call.frame:
            self.routes.count((code.co_filename, code.co_firstlineno, call.operation, *_place(outer.users)), wall_ns)
            if caller := outer.followed:
                line = caller.f_code.co_filename, caller.f_code.co_firstlineno, caller.f_lineno
                self.inner.count(line, perf_counter_ns() - call.started_ns)


def _place(frame: FrameType | None) -> tuple[str, int]:
    return (frame.f_code.co_filename, frame.f_lineno or 0) if frame else ("", 0)


def _arguments(frame: FrameType) -> tuple[Any, ...]:
    code, values = frame.f_code, frame.f_locals
    named = [values.get(name) for name in code.co_varnames[: code.co_argcount]]
    has_rest = code.co_flags & inspect.CO_VARARGS
    rest = values.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount]) if has_rest else ()
    return (*named, *(rest if type(rest) is tuple else ()))
