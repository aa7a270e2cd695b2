"""Get the object behind `file.py:name` or `package.module:name`."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from loadprof.errors import BadUsage, LoadprofError
from loadprof.workloads.plan import Source

_MOST_NAMES = 20


def import_source(source: Source, arguments: dict[str, str]) -> Any:
    module = _import(source.location)
    try:
        target: Any = functools.reduce(getattr, source.name.split("."), module)
    except AttributeError:
        problem = f"has no `{source.name}`" if source.name else "needs a name after a colon"
        raise LoadprofError(f"{_shown(source.location)} {problem}. {_offer(module)}") from None
    if not is_factory(target):
        if arguments:
            raise BadUsage(f"{source.label} is a {type(target).__name__}, not a function, so it takes no --arg.")
        return target
    keywords = {key: _literal(text) for key, text in arguments.items()}
    signature = inspect.signature(target)
    try:
        signature.bind(**keywords)
    except TypeError as error:
        raise BadUsage(
            f"cannot call {source.name}{signature}: {error}. Pass each argument as --arg key=value."
        ) from None
    return target(**keywords)


def _import(location: str) -> ModuleType:
    """By its real name, which is how spawned workers will look for its classes."""
    sys.argv = [location]  # It may parse arguments as it is imported.
    sys.path.insert(0, os.getcwd())
    if not location.lower().endswith(".py"):
        try:
            return importlib.import_module(location)
        except ModuleNotFoundError as error:
            if f"{location}.".startswith(f"{error.name}."):
                raise LoadprofError(
                    f"there is no module {location}. Install it, or run from the folder above it."
                ) from None
            raise
    file = Path(location)
    parts, root = [file.stem], file.parent
    while (root / "__init__.py").exists() and root.name.isidentifier():
        parts.insert(0, root.name)
        root = root.parent
    sys.path[:0] = dict.fromkeys([str(root), str(file.parent)])
    name = ".".join(parts)
    if "." not in file.stem and file.suffix == ".py":
        module = importlib.import_module(name)
        if os.path.realpath(getattr(module, "__file__", None) or "") == os.path.realpath(file):
            return module
    raise LoadprofError(f"Python cannot import {_shown(location)} as `{name}`, which workers need. Rename the file.")


def _shown(location: str) -> str:
    return os.path.basename(location)


def holds_data(target: Any) -> bool:
    is_container = hasattr(type(target), "__iter__") or hasattr(type(target), "__getitem__")
    return is_container and not isinstance(target, (str, bytes))


def is_factory(target: Any) -> bool:
    return callable(target) and not holds_data(target)


def _offer(module: ModuleType) -> str:
    def is_candidate(value: Any) -> bool:
        if is_factory(value):
            return getattr(value, "__module__", None) in (module.__name__, "functools")
        return holds_data(value) and type(value).__module__ != "typing"

    names = [name for name, value in vars(module).items() if not name.startswith("_") and is_candidate(value)]
    if not names:
        return (
            "It defines no loader, dataset or function. If it is a training script, use `loadprof run -- python ...`."
        )
    return f"It has: {', '.join(names[:_MOST_NAMES])}{', ...' * (len(names) > _MOST_NAMES)}."


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text
