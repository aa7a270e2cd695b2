"""How a batch says that it is to be profiled."""

from __future__ import annotations

from typing import Any, NamedTuple


class Mark(NamedTuple):
    loader: str
    epoch: int
    task: int


class _MarkedList(list[Any]):
    """Still a list of indices to any other tool that it passes on the way."""

    mark: Mark


class _Marked(NamedTuple):
    value: Any
    mark: Mark


def marked(index: Any, mark: Mark) -> Any:
    if type(index) is not list:
        return _Marked(index, mark)
    indices = _MarkedList(index)
    indices.mark = mark
    return indices


def unmarked(index: Any) -> tuple[Any, Mark | None]:
    if type(index) is _MarkedList:
        return list(index), index.mark
    return (index.value, index.mark) if type(index) is _Marked else (index, None)
