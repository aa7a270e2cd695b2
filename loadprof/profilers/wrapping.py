"""A decorated callable, which binds, pickles and yields as the original does."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Generator
from types import MethodType
from typing import Any


class Profiled:
    """An object, since a wrapper function cannot be pickled unless it has taken over the original's name."""

    def __init__(self, profiler: Any, function: Any) -> None:
        if inspect.isclass(function) or not callable(function):
            raise TypeError(f"{profiler.title} cannot decorate {function!r}. Put it on a function or a method.")
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{profiler.title} cannot decorate an async function. Use it in a `with` block inside.")
        functools.update_wrapper(self, function, updated=())
        self.profiler = profiler
        self._function = function
        self._yields = inspect.isgeneratorfunction(inspect.unwrap(function))
        profiler.prepare_function(function)

    @property
    def result(self) -> Any:
        return self.profiler.result

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self._yields:
            return self.profiler.run(self._function, *args, **kwargs)
        generator = self._function(*args, **kwargs)
        return _resumed(self.profiler, generator) if inspect.isgenerator(generator) else generator

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and hasattr(type(self._function), "__get__")
        return MethodType(self, instance) if binds else self

    def __getattr__(self, name: str) -> Any:
        if name in ("_function", "__deepcopy__"):  # The original's own copy would come back undecorated.
            raise AttributeError(name)
        return getattr(self._function, name)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name: str = vars(self).get("__qualname__", "")
        found = functools.reduce(
            lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(self.__module__)
        )
        return name if getattr(found, "__func__", found) is self else (Profiled, (self.profiler, self._function))

    def __repr__(self) -> str:
        return f"{self.profiler.title}({self._function!r})"


def _resumed(profiler: Any, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Profiles while the generator runs, and not while its consumer does."""
    resume: Any = generator.send
    value, is_first = None, True
    while True:
        profiler.start(is_first)
        try:
            item = [resume(value)]
        except StopIteration as end:
            return end.value
        finally:
            profiler.stop()
        is_first = False
        try:
            resume, value = generator.send, (yield item.pop())  # Holding the item would keep a sample alive.
        except BaseException as error:
            resume, value = generator.throw, error


def name_and_site(target: Any) -> tuple[str, str]:
    """Both are the same in a spawned worker, where `__main__` goes by another name."""
    function = inspect.unwrap(target)
    code = getattr(function, "__code__", None)
    name = getattr(function, "__qualname__", type(function).__name__)
    return name, f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}" if code else ""
