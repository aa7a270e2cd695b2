"""A decorated callable, which binds, pickles and yields as the original does."""

from __future__ import annotations

import copy
import functools
import inspect
import os
import sys
from collections.abc import Generator
from types import FunctionType, MethodType
from typing import Any


def wrap(profiler: Any, target: Any) -> Any:
    """`profiler` has a `title`, and can `start`, `stop` and `run`."""
    if isinstance(target, (staticmethod, classmethod)):
        return type(target)(wrap(profiler, target.__func__))
    if inspect.isclass(target) or not callable(target):
        raise TypeError(f"{profiler.title} cannot decorate {target!r}. Put it on a function or a method.")
    if inspect.iscoroutinefunction(target) or inspect.isasyncgenfunction(target):
        raise TypeError(f"{profiler.title} cannot decorate an async function. Use it in a `with` block inside.")
    if any(base.__module__ == "torch.nn.modules.module" for base in type(target).__mro__):
        module = copy.copy(target)  # Containers take only modules. The copy shares the parameters.
        module.forward, module.profiler = _Profiled(profiler, target.forward), profiler
        return module
    # A function is pickled by its name, which the wrapper has only if it takes the original's place.
    takes_its_place = inspect.isfunction(target) and ("." in target.__qualname__ or _by_name(target) is not target)
    return _wrapper(profiler, target) if takes_its_place else _Profiled(profiler, target)


def undecorated(value: Any) -> Any:
    while type(value) is _Profiled or (
        type(value) is FunctionType and value.__code__.co_filename == _wrapper.__code__.co_filename
    ):
        value = vars(value)["__wrapped__"]
    return value


def _wrapper(profiler: Any, function: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_compiling():
            return function(*args, **kwargs)  # A profiler in a compiled graph would break it up.
        return profiler.run(function, *args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Any:
        return (yield from _resumed(profiler, function(*args, **kwargs)))

    yields = inspect.isgeneratorfunction(function._call if type(function) is _Profiled else function)
    wrapper: Any = generate if yields else call
    functools.update_wrapper(wrapper, function, updated=["__dict__"] * inspect.isfunction(function))
    wrapper.profiler = profiler
    return wrapper


class _Profiled:
    """For a callable that stays where it was, and so must be pickled along."""

    def __init__(self, profiler: Any, function: Any) -> None:
        functools.update_wrapper(self, function, updated=())
        self.profiler = profiler
        self._function, self._call = function, _wrapper(profiler, function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and inspect.isfunction(undecorated(self))
        return MethodType(self, instance) if binds else self

    def __getattr__(self, name: str) -> Any:
        if name in ("_function", "__deepcopy__"):  # The original's own copy would come back undecorated.
            raise AttributeError(name)
        return getattr(self._function, name)

    def __reduce__(self) -> str | tuple[Any, ...]:
        return self.__qualname__ if _by_name(self) is self else (_Profiled, (self.profiler, self._function))

    def __repr__(self) -> str:
        return f"{self.profiler.title}({self._function!r})"


def _by_name(value: Any) -> Any:
    parts = getattr(value, "__qualname__", "").split(".")
    return functools.reduce(lambda owner, part: getattr(owner, part, None), parts, sys.modules.get(value.__module__))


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
