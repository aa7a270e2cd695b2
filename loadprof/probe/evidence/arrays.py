"""Look at the arrays in a sample or a batch, without importing their libraries or changing them."""

from __future__ import annotations

import math
import sys
from collections import UserDict
from collections.abc import Iterator
from itertools import islice
from typing import Any

_MOST_ITEMS = 4096
_MOST_NAMED_ITEMS = 6  # A longer list holds one item for each sample.
_DEEPEST = 5
_SMALLEST_SIDE = 16


def is_a(value: Any, module: str, name: str) -> bool:
    """Not isinstance, which would ask a proxy for its `__class__`."""
    kind = vars(sys.modules[module]).get(name) if module in sys.modules else None
    return isinstance(kind, type) and issubclass(type(value), kind)


def is_tensor(value: Any) -> bool:
    return is_a(value, "torch", "Tensor") and str(value.layout) == "torch.strided" and not value.is_nested


def is_ndarray(value: Any) -> bool:
    return is_a(value, "numpy", "ndarray")


def is_picture(value: Any) -> bool:
    return is_a(value, "PIL.Image", "Image")


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    parts: Any = None
    if issubclass(kind, UserDict):  # As tokenisers return.
        value, kind = value.data, dict
    if issubclass(kind, dict):
        is_record = len(value) <= 10 * _MOST_NAMED_ITEMS
        parts = ((f"[{key!r}]" if is_record and type(key) is str else "[*]", item) for key, item in dict.items(value))
    elif issubclass(kind, (list, tuple)):
        if value and type(value[0]) in (int, float) and len(value) > _MOST_NAMED_ITEMS:
            yield path, value
            return
        is_record = len(value) <= _MOST_NAMED_ITEMS
        parts = ((f"[{position}]" if is_record else "[*]", item) for position, item in enumerate(value))
    elif hasattr(kind, "__dataclass_fields__"):
        parts = ((f".{name}", getattr(value, name, None)) for name in kind.__dataclass_fields__)
    if parts is None or depth >= _DEEPEST:
        yield path, value
        return
    for step, item in islice(parts, _MOST_ITEMS):
        yield from leaves(item, path + step, depth + 1)


def shape_of(value: Any) -> tuple[int, ...] | None:
    if is_picture(value):
        return value.height, value.width, len(value.getbands())
    if is_tensor(value) or is_ndarray(value) or is_a(value, "mxnet.ndarray.ndarray", "NDArray"):
        return tuple(value.shape)
    return (len(value),) if type(value) in (list, tuple) else None


def dtype_of(value: Any) -> str:
    if is_tensor(value) or is_ndarray(value):
        return str(value.dtype).removeprefix("torch.")
    return f"{value.mode} image" if is_picture(value) else type(value).__name__


def describe(value: Any) -> str:
    shape = value.size if is_picture(value) else shape_of(value)
    return f"{'x'.join(map(str, shape))} {dtype_of(value)}" if shape else dtype_of(value)


def planes_in(shape: tuple[int, ...]) -> int:
    """How many single-channel pictures it could hold."""
    sides = sorted(shape[-3:])[-2:]
    return math.prod(shape) // math.prod(sides) if len(sides) == 2 and sides[0] >= _SMALLEST_SIDE else 0
