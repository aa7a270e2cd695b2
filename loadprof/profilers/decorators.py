"""The four public decorators. Each works bare or with arguments, and as a context manager."""

from __future__ import annotations

import threading
from typing import Any, Generic, TypeVar, overload

from loadprof.profilers.calls import CallsProfiler
from loadprof.profilers.ledger import ledger
from loadprof.profilers.lines import LinesProfiler
from loadprof.profilers.operators import TorchProfiler
from loadprof.profilers.profiler import Profiler
from loadprof.profilers.wall import WallProfiler

Kind = TypeVar("Kind", bound=Profiler[Any])


class Decorator(Generic[Kind]):
    def __init__(self, kind: type[Kind], doc: str) -> None:
        self._kind, self.__doc__ = kind, doc
        self._bare_blocks = threading.local()

    @overload
    def __call__(self, target: str | None = None, /, **options: Any) -> Kind: ...

    @overload
    def __call__(self, target: Any, /, **options: Any) -> Any: ...

    def __call__(self, target: Any = None, /, **options: Any) -> Any:
        if isinstance(target, str):
            return self._kind(target, **options)
        profiler = self._kind(**options)
        return profiler if target is None else profiler(target)

    def __enter__(self) -> Kind:
        profiler = self._kind()
        vars(self._bare_blocks).setdefault("open", []).append(profiler)
        return profiler.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._bare_blocks.open.pop().__exit__(*exception)


timed = Decorator(WallProfiler, "Wall time: calls, total and percentiles. Options: a name, quiet.")
profile_calls = Decorator(CallsProfiler, "cProfile: time by function. Options: a name, quiet.")
profile_lines = Decorator(LinesProfiler, "line_profiler: time by line. Options: a name, follow=[functions], quiet.")
profile_torch = Decorator(TorchProfiler, "torch's profiler: time by operator. Options: a name, quiet.")

ledger.await_workers()
