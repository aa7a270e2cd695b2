"""Find a line that changes the dataset between epochs, which persistent workers would never see."""

from __future__ import annotations

import ast
import contextlib
import linecache
import os
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from loadprof.probe.discovery import holdings_of, is_users_class
from loadprof.probe.evidence.sites import user_files

_CHANGING_CALLS = {
    "append",
    "extend",
    "insert",
    "pop",
    "remove",
    "clear",
    "sort",
    "reverse",
    "update",
    "copy_",
    "fill_",
}


def changed_at(dataset: Any) -> str | None:
    """From the user's source, since the command is stopped before its second epoch."""
    owners = [held.value for held in holdings_of({"dataset": dataset}) if _has_state(held.value)]
    classes = {base for owner in owners for base in type(owner).__mro__ if is_users_class(base)}
    methods = {name: value for kind in classes for name, value in vars(kind).items() if type(value) is FunctionType}
    attributes = {name for owner in owners for name in vars(owner)}
    variables = {name for method in methods.values() for name in method.__code__.co_names if name in method.__globals__}
    own = {kind.__name__ for kind in classes}
    for file in user_files():
        with contextlib.suppress(SyntaxError, ValueError):
            for node, is_global in _repeated(ast.parse("".join(linecache.getlines(file))), own, False, True):
                if _changes(node, attributes, set(methods), variables if is_global else set()):
                    return f"{os.path.basename(file)}:{getattr(node, 'lineno', 0)}"
    return None


def _has_state(value: Any) -> bool:
    return hasattr(value, "__dict__") and not isinstance(value, (type, FunctionType))


def _repeated(node: ast.AST, own: set[str], repeats: bool, is_global: bool) -> Iterator[tuple[ast.AST, bool]]:
    """Nodes in loops and in per-epoch functions, outside the dataset's own classes."""
    for child in ast.iter_child_nodes(node):
        if repeats:
            yield child, is_global
        if isinstance(child, ast.FunctionDef):
            yield from _repeated(child, own, "epoch" in child.name.lower(), False)
        elif not (isinstance(child, ast.ClassDef) and child.name in own):
            yield from _repeated(child, own, repeats or isinstance(child, (ast.For, ast.While)), is_global)


def _changes(node: ast.AST, attributes: set[str], methods: set[str], variables: set[str]) -> bool:
    def is_held(value: ast.AST) -> bool:
        is_variable = isinstance(value, ast.Name) and value.id in variables
        return is_variable or (isinstance(value, ast.Attribute) and value.attr in attributes)

    if isinstance(getattr(node, "ctx", None), ast.Store):
        return is_held(node.value if isinstance(node, ast.Subscript) else node)
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return False
    name = node.func.attr
    shuffles = name == "shuffle" and any(map(is_held, node.args))
    return name in methods or shuffles or (name in _CHANGING_CALLS and is_held(node.func.value))
