"""Put a wrapper around a function for the length of one batch, and take it away again.

A Python function gets new code, not a new identity. Every reference to it then leads to the wrapper,
wherever it is kept and however it was imported, and it pickles as before. Only native functions, which have
no code to swap, are replaced where they are found.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import inspect
import os
import threading
from collections.abc import Callable, Hashable, Iterable
from types import CodeType, FunctionType
from typing import Any, Protocol

Function = Callable[..., Any]
Wrap = Callable[[Function], Function]

_PLACEHOLDER = "loadprof's wrapper"
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_IMMUTABLE_TYPE = 1 << 8


class Hook(Protocol):
    key: Hashable

    def apply(self) -> None: ...

    def revert(self) -> None: ...


class CodeHook:
    def __init__(self, function: FunctionType, wrap: Wrap) -> None:
        self.key: Hashable = id(function)
        self._function = function
        self._code = code = function.__code__
        twin = FunctionType(code, function.__globals__, function.__name__, None, function.__closure__)
        self._trampoline = _trampoline(code, wrap(twin))

    def apply(self) -> None:
        if self._function.__code__ is self._code:
            self._function.__code__ = self._trampoline

    def revert(self) -> None:
        if self._function.__code__ is self._trampoline:
            self._function.__code__ = self._code


class EntryHook:
    """For a native function among a module's globals or an object's attributes."""

    def __init__(self, namespace: dict[str, Any], name: str, wrap: Wrap) -> None:
        self.key: Hashable = (id(namespace), name)
        self._namespace, self._name = namespace, name
        self._original = namespace[name]
        self._replacement = StandIn(self._original, wrap(self._original))

    def apply(self) -> None:
        if self._namespace.get(self._name) is self._original:
            self._namespace[self._name] = self._replacement

    def revert(self) -> None:
        if self._namespace.get(self._name) is self._replacement:
            self._namespace[self._name] = self._original


class StandIn:
    """The job may keep what it found during a batch. So this must pickle and bind as the native one does."""

    def __init__(self, original: Function, wrapper: Function) -> None:
        self.__wrapped__ = original
        self._wrapper = wrapper

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._wrapper(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return self is other or self.__wrapped__ == other

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (self.__wrapped__,)


class MethodHook:
    """For a native method, its class's own or inherited."""

    def __init__(self, owner: type, name: str, wrap: Wrap) -> None:
        self.key: Hashable = (id(owner), name)
        self._owner, self._name = owner, name
        self._own = vars(owner).get(name)
        method = getattr(owner, name)
        self._replacement = functools.wraps(method)(wrap(method))

    def apply(self) -> None:
        if vars(self._owner).get(self._name) is self._own:
            self._set(self._replacement)

    def revert(self) -> None:
        if vars(self._owner).get(self._name) is self._replacement:
            self._set(self._own)

    def _set(self, method: Any) -> None:
        if self._owner.__flags__ & _IMMUTABLE_TYPE:
            # The only way to see reads on files that are already open, without a proxy in their place.
            (attributes,) = gc.get_referents(vars(self._owner))
            attributes[self._name] = method
            ctypes.pythonapi.PyType_Modified(ctypes.py_object(self._owner))
        elif method is None:
            delattr(self._owner, self._name)
        else:
            setattr(self._owner, self._name, method)


def can_swap_code(function: Any) -> bool:
    return type(function) is FunctionType and not function.__code__.co_flags & _RESUMABLE


def is_trampoline(code: CodeType) -> bool:
    return any(type(constant) is FunctionType for constant in code.co_consts)


def _trampoline(code: CodeType, wrapper: Function) -> CodeType:
    """Code that calls `wrapper`, with the signature of `code` for callers that inspect it."""
    keywords = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    template = _template(
        code.co_argcount,
        keywords,
        bool(code.co_flags & inspect.CO_VARARGS),
        bool(code.co_flags & inspect.CO_VARKEYWORDS),
        len(code.co_freevars),
    )
    return template.replace(
        co_consts=tuple(wrapper if constant == _PLACEHOLDER else constant for constant in template.co_consts),
        co_varnames=(*code.co_varnames[: template.co_nlocals - 1], template.co_varnames[-1]),
        co_posonlyargcount=code.co_posonlyargcount,
        co_freevars=code.co_freevars,
        co_name=code.co_name,
        co_filename=code.co_filename,
        co_firstlineno=code.co_firstlineno,
    )


@functools.cache
def _template(positional: int, keywords: tuple[str, ...], star: bool, double_star: bool, cells: int) -> CodeType:
    leading = [f"_lp_argument{number}" for number in range(positional)] + ["*_lp_rest"] * star
    trailing = ["**_lp_named"] * double_star
    parameters = ", ".join([*leading, *["*"] * (bool(keywords) and not star), *keywords, *trailing])
    arguments = ", ".join([*leading, *(f"{name}={name}" for name in keywords), *trailing])
    # A function accepts only code with as many closure cells as it has.
    free = ", ".join(f"_lp_cell{number}" for number in range(cells))
    body = f"{f'nonlocal {free}; ' * bool(cells)}_lp_call = {_PLACEHOLDER!r}; return _lp_call({arguments})"
    namespace: dict[str, Any] = {}
    exec(f"def outer({free}):\n def inner({parameters}): {body}\n return inner.__code__", namespace)
    template: CodeType = namespace["outer"](*[None] * cells)
    return template


class Switchboard:
    """Counts the users of each hook, since loaders in different threads may hook the same function."""

    def __init__(self) -> None:
        self._applied: dict[Hashable, Hook] = {}
        self._users: dict[Hashable, int] = {}
        self.is_suspended = False
        self._lock = threading.RLock()

    def applied(self, key: Hashable) -> Hook | None:
        return self._applied.get(key)

    def apply(self, hooks: Iterable[Hook]) -> None:
        with self._lock:
            for hook in hooks:
                if hook.key in self._users:
                    self._users[hook.key] += 1
                else:
                    self._applied[hook.key], self._users[hook.key] = hook, 1
                    hook.apply()

    def revert(self, hooks: Iterable[Hook]) -> None:
        with self._lock:
            for hook in hooks:
                if self._users.get(hook.key, 0) > 1:
                    self._users[hook.key] -= 1
                elif self._users.pop(hook.key, 0):
                    self._applied.pop(hook.key).revert()

    def suspend(self) -> None:
        with self._lock:
            self.is_suspended = True
            for hook in self._applied.values():
                hook.revert()

    def resume(self) -> None:
        with self._lock:
            self.is_suspended = False
            for hook in self._applied.values():
                hook.apply()

    def clear_after_fork(self) -> None:
        self._lock = threading.RLock()
        self._users.clear()
        while self._applied:
            self._applied.popitem()[1].revert()


switchboard = Switchboard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=switchboard.clear_after_fork)


def hook_function(function: FunctionType, wrap: Wrap) -> Hook:
    return switchboard.applied(id(function)) or CodeHook(function, wrap)


def hook_entry(namespace: dict[str, Any], name: str, wrap: Wrap) -> Hook:
    return switchboard.applied((id(namespace), name)) or EntryHook(namespace, name, wrap)


def hook_attribute(owner: Any, name: str, wrap: Wrap) -> Hook:
    """The right kind of hook for a module's function or a class's method."""
    value = inspect.getattr_static(owner, name)
    if can_swap_code(value):
        return hook_function(value, wrap)
    if isinstance(owner, type):
        return switchboard.applied((id(owner), name)) or MethodHook(owner, name, wrap)
    return hook_entry(vars(owner), name, wrap)
