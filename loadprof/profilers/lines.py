"""line_profiler, without changing the functions that it watches."""

from __future__ import annotations

import functools
import importlib
import inspect
import linecache
import os
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType, ModuleType, SimpleNamespace
from typing import Any

from loadprof.profilers.environment import default_variable
from loadprof.profilers.profiler import Profiler
from loadprof.profilers.tally import Tally

KEY_LENGTH = 4  # A function's file, first line and name, then a line.
_SUMMARY_ROWS = 8


@dataclass(frozen=True)
class LineCost:
    file: str
    line: int
    function: str
    hits: int
    ms: float  # With all that it called.


@dataclass(frozen=True)
class Lines:
    lines: list[LineCost]  # Costliest first.
    _tally: Tally = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """For `python -m line_profiler`."""
        Path(path).write_bytes(lprof_bytes(self._tally))

    def __str__(self) -> str:
        rows = [
            f"\n{row.ms:12.1f} {row.hits:10,}  {os.path.basename(row.file)}:{row.line}  "
            f"{linecache.getline(row.file, row.line).strip()[:70]}"
            for row in self.lines[:_SUMMARY_ROWS]
        ]
        return f"hottest lines\n{'ms':>12} {'hits':>10}{''.join(rows)}" if rows else "no line ran"


class LinesProfiler(Profiler[Lines]):
    title = "profile_lines"

    def __init__(self, name: str | None = None, *, follow: Iterable[Any] = (), quiet: bool = False) -> None:
        self._follow = [follow] if callable(follow) else list(follow)
        self._codes: dict[int, CodeType] = {}
        super().__init__(name, quiet=quiet)
        for target in self._follow:
            self.prepare_function(target)

    def prepare_function(self, function: Any) -> None:
        codes = list(codes_of(function))
        if not codes:
            raise TypeError(f"profile_lines cannot follow {function!r}, which has no Python source lines.")
        for code in codes:
            self.watch(code)

    def prepare_block(self, frame: FrameType) -> None:
        if not self._follow:
            self.watch(frame.f_code)

    def watch(self, code: CodeType) -> None:
        """Also for code that is running already."""
        if id(code) not in self._codes:
            self._codes[id(code)] = code
            if self._tool:
                _register(self._tool, code)

    def tally(self) -> Tally:
        tally = Tally()
        if self._tool:
            stats = self._tool.get_stats()
            for function, lines in stats.timings.items():
                for line, hits, ticks in lines:
                    tally.count((*function, line), hits, round(ticks * stats.unit * 1e9))
        return tally

    @staticmethod
    def result_of(tally: Tally) -> Lines:
        lines = [LineCost(file, line, name, hits, ns / 1e6) for (file, _, name, line), (hits, ns) in tally.items()]
        return Lines(sorted(lines, key=lambda line: -line.ms), tally)

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "follow": self._follow}

    def _clear(self) -> None:
        self._tool: Any = None

    def _start(self) -> Any:
        if not self._tool:
            self._tool = line_profiler().LineProfiler()
            for code in list(self._codes.values()):
                _register(self._tool, code)
        self._tool.enable()
        return self._tool

    def _stop(self, tool: Any) -> None:
        tool.disable()


@functools.cache
def line_profiler() -> ModuleType:
    """Its default core on 3.12+ shuts cProfile out, and miscounts one-line loops. The choice is made at import."""
    with default_variable("LINE_PROFILER_CORE", "legacy"):
        return importlib.import_module("line_profiler")


def _register(tool: Any, code: CodeType) -> None:
    """line_profiler gives a function padded bytecode, which a call that has begun would never run. Ask for none."""
    paddings = tool._all_paddings
    usual, paddings[code.co_code] = paddings.get(code.co_code, 1), 0
    line_profiler().line_profiler.CLineProfiler.add_function(tool, SimpleNamespace(__code__=code))
    paddings[code.co_code] = usual


def codes_of(target: Any) -> Iterator[CodeType]:
    """A function's own; a class's methods; what calling any other object runs."""
    if inspect.isclass(target):
        for member in vars(target).values():
            if inspect.isroutine(member) or isinstance(member, property):
                yield from codes_of(member)
        return
    target = inspect.unwrap(target)
    if inspect.isfunction(target):
        yield target.__code__
    elif inspect.ismethod(target):
        yield from codes_of(target.__func__)
    elif isinstance(target, (property, functools.partial)):
        yield from codes_of(target.fget if isinstance(target, property) else target.func)
    elif callable(target):
        call = inspect.unwrap(getattr(type(target), "forward", type(target).__call__))
        yield from [call.__code__] if inspect.isfunction(call) else []


def lprof_bytes(tally: Tally) -> bytes:
    timings: dict[Any, list[tuple[int, int, int]]] = {}
    for (*function, line), (hits, ns, *_) in sorted(tally.items()):
        timings.setdefault(tuple(function), []).append((line, hits, ns))
    return pickle.dumps(line_profiler().LineStats(timings, 1e-9))
