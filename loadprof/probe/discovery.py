"""Find a dataset's transforms and other callables, wherever it keeps them, without running its code.

The search follows attributes, containers, closures, and the globals that the user's functions name.
"""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice, zip_longest
from types import (
    CodeType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from loadprof.probe import labels
from loadprof.probe.catalog import FUNCTIONAL_MODULES, TRANSFORM_ATTRIBUTE, TRANSFORM_FUNCTION, TRANSFORM_PACKAGES
from loadprof.probe.compiler import is_compiled
from loadprof.probe.hooks import Hook, can_swap_code, hook_entry, hook_function
from loadprof.probe.library_hooks import library_hooks
from loadprof.probe.spans import Labeller, spanned
from loadprof.probe.user_code import is_user_file
from loadprof.profilers.wrapping import undecorated

_MOST_OBJECTS = 4000
_MOST_ITEMS = 512
# Beyond this a container holds data. Touching all of it would copy its pages into each forked worker.
_ITEMS_OF_DATA = 4
_MOST_LIBRARY_STEPS = 4
_PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, bytearray, range, slice})
_NOT_SEARCHED = (
    "numpy",
    "pandas",
    "pyarrow",
    "logging",
    "threading",
    "multiprocessing",
    "pathlib",
    "PIL",
    "typing",
)


class Role(IntEnum):
    NAMED = 0  # Code refers to it: searched, but a plain helper is no operation.
    HELD = 1  # Kept as a value, so it is an operation.
    TRANSFORM = 2  # Kept where transforms are.


@dataclass(frozen=True, eq=False)
class Holding:
    """An object that the search came upon, and how it got there."""

    value: Any
    holder: Holding | None = None
    name: str = ""  # An attribute's or a variable's. Empty for an item.
    is_attribute: bool = False
    step: str = ""  # For an item: `[2]`.

    @property
    def path(self) -> str:
        if self.holder is None or (self.name and not self.is_attribute):
            return self.name
        return self.holder.path + (f".{self.name}" if self.name else self.step)

    def nearest_named(self) -> Holding | None:
        return self if self.name and self.holder else self.holder and self.holder.nearest_named()

    def outermost_in_library(self) -> Holding:
        """The ZipFile, for the file that it keeps."""
        is_inside = self.holder and self.is_attribute and not is_users_class(type(self.holder.value))
        return self.holder.outermost_in_library() if self.holder and self.holder.holder and is_inside else self


def holdings_of(roots: dict[str, Any]) -> list[Holding]:
    return [holding for _, holding in _Search(tuple(roots.values()), tuple(roots)).found.values()]


def discover(*roots: Any) -> list[Hook]:
    search = _Search(roots)
    own = [
        hook_function(function, spanned(labeller))
        for function, labeller in search.labellers.items()
        if id(function) not in library_hooks.hooks
    ]
    return [*search.hooks.values(), *own]


def find_labellers(*roots: Any) -> dict[FunctionType, Labeller]:
    return _Search(roots).labellers


class _Search:
    def __init__(self, roots: tuple[Any, ...], names: tuple[str, ...] = ()) -> None:
        self.labellers: dict[FunctionType, Labeller] = {}
        self.hooks: dict[Hashable, Hook] = {}  # For native decoders that are kept under another name.
        self.found: dict[int, tuple[Role, Holding]] = {}  # Holds each object too, so that its id is not reused.
        self._queue: deque[tuple[Any, Role, int]] = deque()
        self._hooked_as: dict[int, Role] = {}
        self._current: Holding | None = None
        for root, name in zip_longest(roots, names, fillvalue=""):
            self.visit(root, Role.NAMED, 0, name)
        self._run()

    def visit(
        self, value: Any, role: Role, library_steps: int, name: str = "", is_attribute: bool = False, step: str = ""
    ) -> None:
        if type(value) in _PLAIN or library_steps > _MOST_LIBRARY_STEPS:
            return
        known = self.found.get(id(value))
        if known is None or known[0] < role:
            self.found[id(value)] = role, known[1] if known else Holding(value, self._current, name, is_attribute, step)
            # Callables go first, so that data cannot use up the budget before them.
            (self._queue.appendleft if callable(value) else self._queue.append)((value, role, library_steps))

    def _run(self) -> None:
        for _ in range(_MOST_OBJECTS):
            if not self._queue:
                return
            value, role, steps = self._queue.popleft()
            self._current = self.found[id(value)][1]
            kind = type(value)  # Not isinstance, which would ask a proxy for its `__class__`.
            if undecorated(value) is not value:
                self.visit(undecorated(value), role, steps)
            elif kind is FunctionType:
                self._function(value, role, is_method=False)
            elif kind is MethodType:
                self.visit(value.__self__, Role.NAMED, steps)
                if type(function := undecorated(value.__func__)) is FunctionType:
                    self._function(function, role, is_method=True)
            elif issubclass(kind, functools.partial):
                for part in (value.func, value.args, value.keywords):
                    self.visit(part, role, steps)
            elif issubclass(kind, type):
                self._class(value, steps)
            elif kind is GeneratorType:
                self._generator(value, steps)
            elif kind is not ModuleType:
                self._instance(value, role, steps)

    def _hook(self, function: Any, role: Role, labeller: Labeller) -> None:
        if can_swap_code(function) and self._hooked_as.get(id(function), -1) < role:
            self._hooked_as[id(function)] = role
            self.labellers[function] = labeller

    def _function(self, function: FunctionType, role: Role, is_method: bool) -> None:
        code = function.__code__
        is_users = is_user_file(code.co_filename)
        if is_users and TRANSFORM_FUNCTION.match(function.__name__):
            role = Role.TRANSFORM
        # What a library's transform keeps for itself is no operation of the user's.
        is_internal = str(function.__module__).startswith(TRANSFORM_PACKAGES) and (is_method or code.co_name[0] == "_")
        if role < Role.TRANSFORM and str(function.__module__).startswith(FUNCTIONAL_MODULES):
            self._hook(function, role, labels.functional_labeller(function))
        elif is_compiled(function):
            self._hook(function, role, labels.compiled_labeller(function, role == Role.TRANSFORM, is_method))
        elif role >= Role.HELD if is_users else role == Role.TRANSFORM and not is_internal:
            self._hook(function, role, labels.function_labeller(function, role == Role.TRANSFORM, is_method))
        if is_users:
            self._globals_of(code, function.__globals__)
        if is_users or role > Role.NAMED:
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                with suppress(ValueError):  # An empty cell.
                    self.visit(cell.cell_contents, _role_under(name, Role.NAMED), not is_users, name)
            self.visit(function.__defaults__, Role.NAMED, not is_users)

    def _globals_of(self, code: CodeType, namespace: dict[str, Any]) -> None:
        """Also through modules: in `config.TRAIN.ops`, each part is among the code's names."""
        names = set(_names_in(code))
        namespaces, seen = [namespace], {id(namespace)}
        for current in namespaces:
            for name in names & current.keys():
                value = current[name]
                if type(value) is not ModuleType:
                    self._entry(current, name, Role.NAMED, 0, name)
                elif id(vars(value)) not in seen:
                    seen.add(id(vars(value)))
                    namespaces.append(vars(value))

    def _entry(self, namespace: dict[Any, Any], name: Any, role: Role, steps: int, *place: Any) -> None:
        value = undecorated(namespace.get(name))
        wrap = library_hooks.native_wraps.get(id(value.func if type(value) is functools.partial else value))
        if wrap:
            hook = hook_entry(namespace, name, wrap)
            if hook.key not in library_hooks.hooks:
                self.hooks[hook.key] = hook
        elif type(value) is FunctionType and value.__name__ == name:
            self.visit(value, role, steps, *place)  # A plain `def`, which is judged by its own name.
        else:
            self.visit(value, _role_under(name, role), steps, *place)

    def _generator(self, generator: GeneratorType[Any, Any, Any], steps: int) -> None:
        if frame := generator.gi_frame:
            if is_user_file(frame.f_code.co_filename):
                self._globals_of(frame.f_code, frame.f_globals)
            for name, value in list(frame.f_locals.items()):
                self.visit(value, _role_under(name, Role.HELD), steps)

    def _class(self, owner: type, steps: int) -> None:
        for base in filter(is_users_class, owner.__mro__):
            for name, value in list(vars(base).items()):
                function = undecorated(value.__func__ if type(value) in (staticmethod, classmethod) else value)
                if type(function) is FunctionType and function.__name__ == name:
                    if name != "__init__":
                        self._function(function, Role.NAMED, is_method=type(value) is not staticmethod)
                elif not name.startswith("__"):
                    self.visit(function, _role_under(name, Role.HELD), steps, name, True)
        if is_users_class(owner) or labels.is_transform_class(owner):
            self._hook(_call_method(owner), Role.NAMED, labels.label_instance)

    def _instance(self, value: Any, role: Role, steps: int) -> None:
        owner = type(value)
        if str(owner.__module__).startswith(_NOT_SEARCHED) or _is_tensor(owner):
            return
        is_users = is_users_class(owner)
        is_transform = callable(value) and (role == Role.TRANSFORM or labels.is_transform_class(owner))
        if is_transform:
            labels.mark_as_transform(owner)
        if is_transform or (callable(value) and role == Role.HELD and steps <= 1):
            self._hook(_call_method(owner), Role.NAMED, labels.label_instance)
        self.visit(owner, Role.NAMED, 0)
        inner_role = Role.TRANSFORM if is_transform else max(role, Role.HELD)
        if issubclass(owner, dict):
            for name, item in _some(dict.items(value), dict.__len__(value)):
                if owner is dict and type(name) is str:
                    self._entry(value, name, inner_role, steps, "", False, f"[{name!r}]")
                else:
                    self.visit(item, _role_under(name, inner_role), steps, step="[...]")
        for container in (list, tuple, deque, set, frozenset):
            if issubclass(owner, container):
                for position, item in enumerate(_some(container.__iter__(value), container.__len__(value))):
                    self.visit(item, inner_role, steps, step=f"[{position}]")
        # Pipelines and wrapped datasets nest freely. Other libraries' objects soon lead far from the data.
        steps = 0 if is_users or is_transform or _is_dataset(owner) else steps + 1
        self._attributes(value, Role.TRANSFORM if is_transform else Role.HELD, steps)

    def _attributes(self, value: Any, role: Role, steps: int) -> None:
        with suppress(AttributeError, TypeError):
            attributes = object.__getattribute__(value, "__dict__")
            for name in _some(attributes, len(attributes)):
                self._entry(attributes, name, role, steps, str(name), True)
        for base in type(value).__mro__:
            if "__slots__" in vars(base):
                for name, slot in list(vars(base).items()):
                    if type(slot) is MemberDescriptorType:
                        with suppress(AttributeError):
                            self.visit(slot.__get__(value), _role_under(name, role), steps, name, True)


def _role_under(name: Any, role: Role) -> Role:
    return Role.TRANSFORM if type(name) is str and TRANSFORM_ATTRIBUTE.search(name) else role


def _some(items: Any, length: int) -> list[Any]:
    return list(islice(items, _MOST_ITEMS if length <= _MOST_ITEMS else _ITEMS_OF_DATA))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _names_in(constant)


def _call_method(owner: type) -> Any:
    return undecorated(next((vars(base)["__call__"] for base in owner.__mro__ if "__call__" in vars(base)), None))


def is_users_class(owner: type) -> bool:
    module = sys.modules.get(str(owner.__module__))
    path = vars(module).get("__file__") if module else None
    return is_user_file(path) if isinstance(path, str) else owner.__module__ == "__main__" or module is None


def _is_tensor(owner: type) -> bool:
    return any(base.__name__ == "Tensor" for base in owner.__mro__)


def _is_dataset(owner: type) -> bool:
    return any(base.__name__ in ("Dataset", "IterableDataset") for base in owner.__mro__)
