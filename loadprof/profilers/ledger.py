"""Bring the decorators' numbers from worker processes to their parent, and print them there at exit.

A worker is often ended without warning, so it saves its numbers each time it is about to hand over a result.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import multiprocessing
import multiprocessing.queues
import multiprocessing.reduction
import multiprocessing.util
import os
import pickle
import shutil
import sys
import tempfile
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from loadprof.messages import printable
from loadprof.profilers.tally import Tally

_FOLDER_KEY = "loadprof_folder"
_CLOSED = -1


class Account(NamedTuple):
    kind: Any  # The profiler's class.
    name: str
    site: str
    quiet: bool
    number: int  # Among those alike. A spawned worker's import makes them in the same order.

    @property
    def group(self) -> Account:
        return self._replace(number=_CLOSED)


def _inherited() -> dict[str, Any]:
    """Reaches child processes under every start method, which environment variables do not."""
    config: dict[str, Any] = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    return config


class Ledger:
    def __init__(self) -> None:
        self.profilers: weakref.WeakValueDictionary[Account, Any] = weakref.WeakValueDictionary()
        self._opened: Counter[Account] = Counter()
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._closed: dict[Account, Tally] = defaultdict(Tally)
        self._printed: dict[Account, str] = {}
        self._file_name = f"{os.getpid()}-{os.urandom(4).hex()}"
        self._saving = threading.RLock()
        self._changed = self._saves_at_exit = False

    def await_workers(self) -> None:
        """In the first process to use a decorator. A spawned one that is still importing has not got its settings."""
        if _FOLDER_KEY not in _inherited() and not hasattr(multiprocessing.current_process(), "_inheriting"):
            with contextlib.suppress(OSError):
                _inherited()[_FOLDER_KEY] = tempfile.mkdtemp(prefix="loadprof-"), os.getpid()
            finish = functools.partial(self._finish, os.getpid())
            if multiprocessing.parent_process():
                multiprocessing.util.Finalize(None, finish, exitpriority=1)
            else:
                atexit.register(finish)

    def open(self, profiler: Any, site: str) -> Account:
        group = Account(type(profiler), profiler.name, site, profiler.quiet, _CLOSED)
        account = group._replace(number=self._opened[group])
        self._opened[group] += 1
        self.profilers[account] = profiler
        return account

    def close(self, profiler: Any) -> None:
        """`with timed():` makes a profiler each time. Only their sum is kept."""
        self._closed[profiler.account.group].merge(profiler.tally())

    def note_change(self) -> None:
        self._changed = True
        if not self._saves_at_exit and self._is_worker():
            self._saves_at_exit = True
            multiprocessing.util.Finalize(None, self.save, exitpriority=100)
            _save_before_sending()

    def save(self) -> None:
        if self._changed and self._is_worker():
            with self._saving, contextlib.suppress(OSError):  # The parent may have ended.
                self._changed = False
                path = Path(_inherited()[_FOLDER_KEY][0], self._file_name)
                path.write_bytes(pickle.dumps(self._own()))
                path.replace(path.with_suffix(".tally"))

    def from_workers(self, account: Account) -> Tally:
        total = Tally()
        for tallies in self._saved():
            total.merge(tallies.get(account, Tally()))
        return total

    def print_once(self, account: Account, profiler: Any) -> None:
        """At the end of a `with` block. If it runs again, the sum is printed at exit."""
        if not account.quiet and account.group not in self._printed and not multiprocessing.parent_process():
            self._print(account.group, str(profiler))

    def _is_worker(self) -> bool:
        return bool(_inherited().get(_FOLDER_KEY, (None, os.getpid()))[1] != os.getpid())

    def _own(self) -> dict[Account, Tally]:
        return {**self._closed, **{account: profiler.tally() for account, profiler in list(self.profilers.items())}}

    def _saved(self) -> list[dict[Account, Tally]]:
        """The folder is private to this user, and only our own processes know of it."""
        paths = Path(_inherited()[_FOLDER_KEY][0]).glob("*.tally") if _FOLDER_KEY in _inherited() else []
        return [pickle.loads(path.read_bytes()) for path in paths if path.stem != self._file_name]

    def _finish(self, pid: int) -> None:
        if pid != os.getpid():
            return
        groups: dict[Account, Tally] = defaultdict(Tally)
        for tallies in (self._own(), *self._saved()):
            for account, tally in tallies.items():
                groups[account.group].merge(tally)
        if _FOLDER_KEY in _inherited():
            shutil.rmtree(_inherited()[_FOLDER_KEY][0], ignore_errors=True)
        for group, tally in groups.items():
            if tally and not group.quiet:
                self._print(group, group.kind.summary(group.name, tally))

    def _print(self, group: Account, text: str) -> None:
        if self._printed.get(group) != text:
            self._printed[group] = text
            with contextlib.suppress(OSError, ValueError):
                print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr, flush=True)


ledger = Ledger()


@functools.cache
def _save_before_sending() -> None:
    def saving(send: Callable[..., Any]) -> Any:
        @functools.wraps(send)
        def save_and_send(*args: Any, **kwargs: Any) -> Any:
            if threading.current_thread() is threading.main_thread():
                ledger.save()
            return send(*args, **kwargs)

        return save_and_send

    queue: Any = multiprocessing.queues.Queue
    queue.put = saving(queue.put)
    # A pool's worker has looked its `put` up already, but pickles in the same thread.
    pickler: Any = multiprocessing.reduction.ForkingPickler
    pickler.dumps = classmethod(saving(pickler.dumps.__func__))
