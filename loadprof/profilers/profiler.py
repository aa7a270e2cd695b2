"""What the four profilers share: nesting, threads, forks, and use as a decorator or a context manager."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, ClassVar, Generic, TypeVar

from loadprof.cells import with_cell_names
from loadprof.profilers.ledger import Account, ledger
from loadprof.profilers.tally import Tally
from loadprof.profilers.wrapping import name_and_site, wrap

Result = TypeVar("Result")
Self = TypeVar("Self", bound="Profiler[Any]")
Target = TypeVar("Target")

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Our code that runs among the user's, and is left out of their profiles and tracebacks.
GUEST_FOLDERS = tuple(os.path.join(_PACKAGE, name, "") for name in ("profilers", "probe"))
_live: weakref.WeakSet[Profiler[Any]] = weakref.WeakSet()


class _ThreadState(threading.local):
    depth = 0
    started: Any = None


class Profiler(Generic[Result]):
    """A subclass starts and stops its tool for the calling thread, and turns what that saw into a Tally."""

    title: ClassVar[str]

    def __init__(self, name: str | None = None, *, quiet: bool = False) -> None:
        self.name, self.quiet = name, quiet
        self.account: Account | None = None
        self._thread = _ThreadState()
        self._clear()
        _live.add(self)

    @property
    def result(self) -> Result:
        """All that was measured so far, here and in worker processes."""
        return self.result_of(self._tally_with_workers())

    def __str__(self) -> str:
        return with_cell_names(self.summary(self.name or "", self._tally_with_workers()))

    def __call__(self, target: Target) -> Target:
        profiled: Target = wrap(self, target)
        self.prepare_function(target)
        self._open_account(*name_and_site(target))
        return profiled

    def __enter__(self: Self) -> Self:
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith(GUEST_FOLDERS):
            frame = frame.f_back
        site = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
        self._open_account(site, site)
        self.prepare_block(frame)
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        if not self._thread.depth and self.account:
            ledger.print_once(self.account, self)

    def run(self, function: Callable[..., Target], /, *args: Any, **kwargs: Any) -> Target:
        self.start()
        try:
            return function(*args, **kwargs)
        finally:
            self.stop()

    def start(self, is_new_call: bool = True) -> None:
        thread = self._thread
        if is_new_call and not thread.depth:  # Recursive calls are part of the outermost one.
            self._count_call()
        thread.depth += 1
        if thread.depth == 1:
            thread.started = self._start()

    def stop(self) -> None:
        thread = self._thread
        if thread.depth == 1:
            self._stop(thread.started)
        thread.depth = max(0, thread.depth - 1)  # A forked child can leave a block that its parent entered.
        if self.account:
            ledger.note_change()

    def prepare_function(self, function: Any) -> None:
        """Before a function is decorated."""

    def prepare_block(self, frame: FrameType) -> None:
        """Before a `with` block is entered."""

    def tally(self) -> Tally:
        """Of this process alone."""
        raise NotImplementedError

    @staticmethod
    def result_of(tally: Tally) -> Result:
        raise NotImplementedError

    @classmethod
    def summary(cls, name: str, tally: Tally) -> str:
        return f"{cls.title} {name}: {cls.result_of(tally)}"

    def _start(self) -> Any:
        """Returns what `_stop` needs."""
        raise NotImplementedError

    def _stop(self, started: Any) -> None:
        raise NotImplementedError

    def _clear(self) -> None:
        raise NotImplementedError

    def _count_call(self) -> None:
        pass

    def _options(self) -> dict[str, Any]:
        return {"name": self.name, "quiet": self.quiet}

    def _open_account(self, name: str, site: str) -> None:
        if self.account is None:
            self.name = self.name or name
            self.account = ledger.open(self, site)

    def _tally_with_workers(self) -> Tally:
        return self.tally().merge(ledger.from_workers(self.account)) if self.account else self.tally()

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (type(self), self._options(), self.account)

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not finalizing() and getattr(self, "account", None):
            ledger.close(self)


def _revive(kind: type[Profiler[Any]], options: dict[str, Any], account: Account | None) -> Profiler[Any]:
    """A copy counts into the original's account."""
    profiler: Profiler[Any] | None = ledger.profilers.get(account) if account else None
    if profiler is None:
        profiler = kind(**options)
        if account:
            profiler.account, ledger.profilers[account] = account, profiler
    return profiler


def _forget_parent() -> None:
    """A forked child inherits running profilers, and the counts that its parent will report."""
    for profiler in list(_live):
        if profiler._thread.depth:
            profiler._thread.depth = 1
            profiler.stop()
    for profiler in list(_live):
        profiler._clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
