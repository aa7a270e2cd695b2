"""How many samples a batch holds when the loader did not put it together itself."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import Any

_FIELDS_TO_CHECK = 16


def count_samples(batch: Any) -> int:
    """The length that most of its fields share. A lone sample has a number or a string for a field: 1."""
    try:
        lengths = [] if _is_lone_image(batch) else _lengths(batch, depth=0)
    except (TypeError, ValueError, LookupError, RuntimeError):  # An exotic container must not fail the job.
        return 1
    return max(1, max(lengths, key=lengths.count)) if lengths and None not in lengths else 1


def _lengths(value: Any, depth: int) -> list[Any]:
    if _is_array(value):
        return [None if getattr(value, "ndim", 1) == 0 else len(value)]
    if isinstance(value, list) and (depth > 0 or not _is_list_of_fields(value)):
        return [len(value)]
    if isinstance(value, Mapping):
        fields = list(islice(value.values(), _FIELDS_TO_CHECK))
    elif isinstance(value, (tuple, list)):
        fields = list(value[:_FIELDS_TO_CHECK])
    elif hasattr(type(value), "__dataclass_fields__"):
        fields = [getattr(value, name, None) for name in type(value).__dataclass_fields__]
    else:
        return [None] if isinstance(value, (int, float, str, bytes)) else []
    return [length for field in fields for length in _lengths(field, depth + 1)] if depth < 3 else []


def _is_list_of_fields(items: list[Any]) -> bool:
    """`[images, labels]`, as against a list of samples that are all alike."""
    if len(items) > _FIELDS_TO_CHECK:
        return False
    forms = {(type(item), getattr(item, "ndim", 0), str(getattr(item, "dtype", ""))) for item in items}
    return len(forms) > 1 or (len(items) <= 3 and all(map(_is_array, items)))


def _is_lone_image(value: Any) -> bool:
    return _is_array(value) and len(value.shape) == 3 and value.shape[0] in (1, 3) and min(value.shape[1:]) >= 8


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "shape") and hasattr(type(value), "__len__")
