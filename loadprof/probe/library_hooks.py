"""Hooks for the catalog's rows, made as the job imports each library. We import none of them."""

from __future__ import annotations

import fnmatch
import inspect
import sys
from collections.abc import Hashable, Iterator
from typing import Any

from loadprof.probe import catalog
from loadprof.probe.hooks import Function, Hook, Wrap, hook_attribute, switchboard
from loadprof.probe.labels import label_instance
from loadprof.probe.spans import delegating, pooled, spanned
from loadprof.probe.stopwatch import Account, Label, this_thread
from loadprof.recording import events


class LibraryHooks:
    def __init__(self) -> None:
        self.hooks: dict[Hashable, Hook] = {}
        # By the id of the native function, for copies that `from x import y` made.
        self.native_wraps: dict[int, Wrap] = {}
        self.modules_seen = 0
        self._in_worker = False
        self.applied_late: list[Hook] = []

    def refresh(self, in_worker: bool) -> None:
        if len(sys.modules) == self.modules_seen and in_worker <= self._in_worker:
            return
        self.modules_seen = len(sys.modules)
        self._in_worker |= in_worker  # A forked worker inherits the hooks that its parent made.
        for row in catalog.ROWS:
            # Without workers nothing is copied to shared memory, and stacking is plain collation.
            if in_worker or row.kind != events.SHARE:
                for owner, name in resolve(row.module, row.targets):
                    self._add(owner, name, _wrap_for(row, name))
        for module, targets in catalog.TRANSFORM_CALLS:
            for owner, name in resolve(module, targets):
                self._add(owner, name, spanned(label_instance))

    def catching_up_after(self, function: Function) -> Function:
        """Hooks what the call imported at once, since the first batch may be a shuffle buffer's only work."""

        def call(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            if len(sys.modules) != self.modules_seen and this_thread.stopwatch.account.children is not None:
                known = len(self.hooks)
                self.refresh(in_worker=False)
                new = list(self.hooks.values())[known:]
                self.applied_late += new
                switchboard.apply(new)
            return result

        return call

    def _add(self, owner: Any, name: str, wrap: Wrap) -> None:
        value = inspect.getattr_static(owner, name)
        if id(value) in self.hooks or (id(owner if isinstance(owner, type) else vars(owner)), name) in self.hooks:
            return
        hook = hook_attribute(owner, name, wrap)
        self.hooks[hook.key] = hook
        if not isinstance(owner, type) and not inspect.isfunction(value):
            self.native_wraps[id(value)] = wrap


library_hooks = LibraryHooks()


def _wrap_for(row: catalog.Row, name: str) -> Wrap:
    kind = row.kind
    label = (kind, row.operation.format(name))

    def unless_in_transform(args: tuple[Any, ...], parent: Account) -> Label | None:
        return None if parent.label[0] == events.TRANSFORM else label

    def unless_in_read(args: tuple[Any, ...], parent: Account) -> Label | None:
        return None if parent.label[0] == events.READ else label

    if kind == events.POOL:
        return pooled
    if row.delegates:
        return delegating(label)
    if row.imports_plugins:
        return lambda function: spanned(label)(library_hooks.catching_up_after(function))
    return spanned({events.CONVERT: unless_in_transform, events.READ: unless_in_read}.get(kind, label))


def resolve(module_name: str, targets: str) -> Iterator[tuple[Any, str]]:
    """Each (owner, attribute name) that exists in this version of the library."""
    module = sys.modules.get(module_name)
    if module is None:
        return
    for target in targets.split():
        class_pattern, _, pattern = target.rpartition(".")
        if not class_pattern:
            yield from ((module, name) for name in _callables(vars(module), pattern))
            continue
        for class_name in _callables(vars(module), class_pattern.rstrip("+")):
            base = vars(module)[class_name]
            if not isinstance(base, type):
                continue
            exact = "*" not in target
            for owner in (base, *_subclasses(base)) if class_pattern.endswith("+") else (base,):
                yield from ((owner, name) for name in _callables(vars(owner), pattern))
            # socket.socket inherits its methods from a native class.
            if exact and pattern not in vars(base) and inspect.ismethoddescriptor(getattr(base, pattern, None)):
                yield base, pattern


def _callables(namespace: Any, pattern: str) -> list[str]:
    names = fnmatch.filter(list(namespace), pattern) if "*" in pattern else [pattern]
    return [name for name in names if callable(namespace.get(name)) and type(namespace[name]) is not staticmethod]


def _subclasses(base: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(base)
    for subclass in subclasses:
        yield subclass
        yield from _subclasses(subclass)
