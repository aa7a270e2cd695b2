"""Attributes that the probe replaces for as long as it records, and how to put them back."""

from __future__ import annotations

from typing import Any

_ABSENT = object()
_originals: dict[tuple[Any, str], tuple[Any, Any]] = {}


def replace(owner: Any, name: str, value: Any) -> None:
    """`owner` is a class or a module. Does nothing where an earlier replacement is still in place."""
    if (owner, name) not in _originals:
        _originals[owner, name] = vars(owner).get(name, _ABSENT), value
        setattr(owner, name, value)


def is_ours(owner: Any, name: str) -> bool:
    """False also where another tool has since wrapped ours."""
    return (owner, name) in _originals and vars(owner).get(name) is _originals[owner, name][1]


def restore_all() -> None:
    """But for those that another tool has wrapped. They pass calls through, given the attributes that we added."""
    some_stay = not all(is_ours(*place) for place in _originals)
    for (owner, name), (original, _) in reversed(list(_originals.items())):
        if is_ours(owner, name) and not (some_stay and original is _ABSENT):
            del _originals[owner, name]
            if original is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
