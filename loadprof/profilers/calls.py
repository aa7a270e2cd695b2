"""cProfile, for the calling thread alone."""

from __future__ import annotations

import cProfile
import marshal
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from loadprof.profilers.profiler import GUEST_FOLDERS, Profiler
from loadprof.profilers.tally import Key, Tally
from loadprof.units import duration

KEY_LENGTH = 6  # A function's file, line and name, then its caller's.
_ANY_CALLER = ("", 0, "")
_NATIVE = "~"
_MACHINERY = ("start", "stop", "_stop", "__enter__", "__exit__", "__init__", "__del__")
_DEEPEST_OWN_STACK = 8
_SUMMARY_ROWS = 8


@dataclass(frozen=True)
class FunctionCost:
    file: str | None  # None for a native function.
    line: int | None
    function: str
    calls: int
    ms: float  # Without the functions that it called.
    total_ms: float

    @property
    def where(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}" if self.file else ""


@dataclass(frozen=True)
class Calls:
    functions: list[FunctionCost]  # Costliest first.
    _tally: Tally = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """For pstats and snakeviz."""
        Path(path).write_bytes(prof_bytes(self._tally))

    def __str__(self) -> str:
        rows = [
            f"\n{row.ms:12.1f} {row.total_ms:12.1f} {row.calls:10,}  {row.function} {row.where}".rstrip()
            for row in self.functions[:_SUMMARY_ROWS]
        ]
        total = duration(sum(row.ms for row in self.functions) / 1000)
        return f"{total}\n{'own ms':>12} {'total ms':>12} {'calls':>10}{''.join(rows)}" if rows else "no calls"


class _Running(threading.local):
    profile: cProfile.Profile | None = None


_running = _Running()


class CallsProfiler(Profiler[Calls]):
    title = "profile_calls"

    def tally(self) -> Tally:
        total = Tally().merge(self._within_others)
        for profile in list(self._profiles.values()):
            total.merge(_tally_of(profile.getstats()))
        return total

    @staticmethod
    def result_of(tally: Tally) -> Calls:
        functions = [
            FunctionCost(*((None, None) if key[0] == _NATIVE else key[:2]), key[2], calls, own / 1e6, total / 1e6)  # type: ignore[call-arg]
            for key, (calls, _, own, total) in tally.items()
            if key[3:] == _ANY_CALLER and calls > 0
        ]
        return Calls(sorted(functions, key=lambda function: -function.ms), tally)

    def _clear(self) -> None:
        self._profiles: dict[int, cProfile.Profile] = {}
        self._within_others = Tally()

    def _start(self) -> Any:
        if _running.profile:  # A thread can run only one, so ours is what the outer one gains meanwhile.
            return _running.profile, _running.profile.getstats(), None
        thread, displaced = threading.get_ident(), sys.getprofile()
        profile = _running.profile = self._profiles.get(thread) or self._profiles.setdefault(thread, cProfile.Profile())
        if sys.version_info >= (3, 12):
            sys.setprofile(_feeder(profile))
        else:
            profile.enable()
        return profile, None, displaced

    def _stop(self, started: Any) -> None:
        profile, before, displaced = started
        if before is not None:
            self._within_others.merge(_tally_of(profile.getstats()).merge(_tally_of(before), -1))
            return
        if sys.version_info >= (3, 12):
            sys.setprofile(None)
            for _ in range(_DEEPEST_OWN_STACK):  # Our own frames are still open.
                profile._pyreturn_callback(_feeder.__code__, 0, None)
        else:
            profile.disable()
        _running.profile = None
        if isinstance(displaced, cProfile.Profile):
            displaced.enable()
        elif callable(displaced):
            sys.setprofile(displaced)


def _feeder(profile: Any) -> Callable[[FrameType, str, Any], None]:
    """Since 3.12, cProfile puts all threads on one stack. `sys.setprofile` still keeps them apart."""
    enter, leave = profile._pystart_callback, profile._pyreturn_callback
    enter_native, leave_native = profile._ccall_callback, profile._creturn_callback

    def feed(frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            enter(frame.f_code, 0)
        elif event == "return":
            leave(frame.f_code, 0, None)
        elif event == "c_call":
            enter_native(None, 0, function, None)
        else:
            leave_native(None, 0, function, None)

    return feed


def _label(code: Any) -> Key:
    if type(code) is str:
        return _NATIVE, 0, code
    return code.co_filename, code.co_firstlineno, code.co_name


def _counts(entry: Any) -> tuple[int, ...]:
    """Calls, those that were not recursive, own time and total time."""
    calls = entry.callcount
    return calls, calls - entry.reccallcount, round(entry.inlinetime * 1e9), round(entry.totaltime * 1e9)


def _tally_of(entries: list[Any]) -> Tally:
    """Without our own frames. What they pass a call on to counts as called by their caller."""
    entries = _beyond_machinery(entries)
    callers = {_label(call.code): _label(entry.code) for entry in entries for call in entry.calls or ()}
    tally = Tally()
    for entry in entries:
        caller = label = _label(entry.code)
        if not _is_own(label):
            tally.count(label + _ANY_CALLER, *_counts(entry))
        for _ in range(_DEEPEST_OWN_STACK):
            caller = callers.get(caller, caller) if _is_own(caller) else caller
        for call in entry.calls or ():
            callee = _label(call.code)
            if _is_own(label) and callee[0] == _NATIVE and not _is_passing_on(label):
                tally.count(callee + _ANY_CALLER, *(-count for count in _counts(call)))
            elif not _is_own(callee) and not _is_own(caller):
                tally.count(callee + caller, *_counts(call))
    for key in [key for key, counts in tally.items() if counts[0] <= 0]:
        del tally[key]
    return tally


def _beyond_machinery(entries: list[Any]) -> list[Any]:
    """Leaves out what ran only to start and stop other profilers."""
    by_code = {id(entry.code): entry for entry in entries}
    called: Counter[int] = Counter()
    for entry in entries:
        called.update({id(call.code): call.callcount for call in entry.calls or ()})
    reached = [entry for key, entry in by_code.items() if entry.callcount > called[key]]
    seen = {id(entry.code) for entry in reached}
    for entry in reached:
        label = _label(entry.code)
        for call in () if _is_own(label) and label[2] in _MACHINERY else entry.calls or ():
            if id(call.code) not in seen and id(call.code) in by_code:
                seen.add(id(call.code))
                reached.append(by_code[id(call.code)])
    return reached


def _is_own(label: Key) -> bool:
    return bool(label[0].startswith(GUEST_FOLDERS))


def _is_passing_on(label: Key) -> bool:
    """What `Profiler.run` calls is the user's, even if it is native."""
    return bool(label[2] == "run")


def prof_bytes(tally: Tally) -> bytes:
    """The layout that pstats reads."""
    stats: dict[Key, Any] = {
        key[:3]: (outermost, calls, own_ns / 1e9, total_ns / 1e9, {})
        for key, (calls, outermost, own_ns, total_ns) in tally.items()
        if key[3:] == _ANY_CALLER and calls > 0
    }
    for key, (calls, outermost, own_ns, total_ns) in tally.items():
        if key[:3] in stats and key[3:] in stats and calls > 0:
            stats[key[:3]][-1][key[3:]] = calls, outermost, own_ns / 1e9, total_ns / 1e9
    return marshal.dumps(stats)
