"""Attributes that the probe replaces for as long as it records, and how to put them back."""

from __future__ import annotations

from typing import Any

_ABSENT = object()
_originals: dict[tuple[Any, str], tuple[Any, Any]] = {}


def replace(owner: Any, name: str, value: Any) -> None:
    """`owner` is a class or a module."""
    _originals[owner, name] = vars(owner).get(name, _ABSENT), value
    setattr(owner, name, value)


def is_ours(owner: Any, name: str) -> bool:
    """False also where another tool has since wrapped ours."""
    return (owner, name) in _originals and vars(owner).get(name) is _originals[owner, name][1]
