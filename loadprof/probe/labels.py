"""Name a hooked callable, and decide whether it is a transform."""

from __future__ import annotations

import os
from itertools import islice
from types import FunctionType
from typing import Any

from loadprof.probe.catalog import TRANSFORM_PACKAGES
from loadprof.probe.spans import Labeller
from loadprof.probe.stopwatch import Account, Label
from loadprof.recording.events import CALL, TRANSFORM

# By id, to keep no class alive: those whose instances were found where transforms are kept.
_transform_classes: set[int] = set()
_COMPILED = "compiled "
_made_of_others: set[str] = set()
_ARRAY_CLASSES = {"torch.Tensor", "numpy.ndarray", "PIL.Image.Image", "mxnet.ndarray.ndarray.NDArray"}


def mark_as_transform(owner: type) -> None:
    _transform_classes.add(id(owner))


def is_transform_class(owner: type) -> bool:
    if id(owner) in _transform_classes:
        return True
    if any(str(base.__module__).startswith(TRANSFORM_PACKAGES) for base in owner.__mro__):
        mark_as_transform(owner)
        return True
    return False


def label_instance(args: tuple[Any, ...], parent: Account) -> Label | None:
    if not args:
        return None
    owner = type(args[0])
    if owner.__name__ == "OptimizedModule":
        kind = TRANSFORM if parent.label[0] == TRANSFORM or is_transform_class(owner) else _kind_by_input(args[1:])
        return kind, _COMPILED + type(args[0]._orig_mod).__name__
    # Gluon's Compose fuses neighbouring transforms into one call, which a CachedOp then runs.
    if owner.__name__ == "CachedOp":
        return None
    if owner.__name__ == "HybridSequential":
        return TRANSFORM, "+".join(type(child).__name__ for child in args[0]._children.values())
    # MONAI's transforms are made of others, which the user never named.
    if owner.__module__.startswith("monai."):
        if parent.label[1] in _made_of_others:
            return None
        if not any(base.__name__ == "Compose" for base in owner.__mro__):
            _made_of_others.add(owner.__name__)
    if id(owner) in _transform_classes or parent.label[0] == TRANSFORM or is_transform_class(owner):
        return TRANSFORM, owner.__name__
    return _kind_by_input(args[1:]), owner.__name__


def function_labeller(function: FunctionType, is_transform: bool, is_method: bool) -> Labeller:
    code = function.__code__
    name = function.__name__
    if name == "<lambda>":
        name = f"lambda {os.path.basename(code.co_filename)}:{code.co_firstlineno}"

    def label(args: tuple[Any, ...], parent: Account) -> Label:
        known = is_transform or parent.label[0] == TRANSFORM
        return TRANSFORM if known else _kind_by_input(args[is_method:]), name

    return label


def compiled_labeller(function: FunctionType, is_transform: bool, is_method: bool) -> Labeller:
    """A compiled module has a span already."""
    label = function_labeller(function, is_transform, is_method)
    return lambda args, parent: None if parent.label[1].startswith(_COMPILED) else label(args, parent)


def functional_labeller(function: FunctionType) -> Labeller:
    """A library's functional form is an operation of its own only outside the transforms that are built on it."""
    label = (TRANSFORM, function.__name__)
    return lambda args, parent: None if parent.label[0] == TRANSFORM else label


def _kind_by_input(args: tuple[Any, ...]) -> str:
    """A callable that is handed an image or an array transforms it. One that gets a path or an index loads."""
    first = args[0] if args else None
    if type(first) in (tuple, list):
        candidates = list(first[:8])  # type: ignore[index]
    elif type(first) is dict:
        candidates = list(islice(first.values(), 8))
    else:
        candidates = [first]
    names = {f"{base.__module__}.{base.__name__}" for value in candidates for base in type(value).__mro__}
    return TRANSFORM if names & _ARRAY_CLASSES else CALL
