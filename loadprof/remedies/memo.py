"""Keep what a decoder made of some bytes, under a hash of those bytes. A changed file is then another key."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loadprof.remedies.jpeg import Pixels
from loadprof.remedies.packing import flatten, unflatten
from loadprof.remedies.store import KEY_BYTES
from loadprof.remedies.wrapping import scope

_SHAPE, _LENGTH = struct.Struct("3q"), struct.Struct("q")


def remembered_pixels(encoded: Any, how: tuple[Any, ...], decode: Callable[[], Pixels]) -> Pixels | None:
    """A view of the cache itself, which nothing may write to."""

    def parts_of(pixels: Pixels) -> list[Any]:
        return [_SHAPE.pack(*pixels.shape), np.ascontiguousarray(pixels).reshape(-1)]

    def read(value: memoryview) -> Pixels:
        return np.ndarray(_SHAPE.unpack_from(value), np.uint8, value, _SHAPE.size)

    pixels: Pixels | None = _remembered(encoded, how, decode, parts_of, read)
    return pixels


def remembered_value(encoded: Any, how: tuple[Any, ...], decode: Callable[[], Any]) -> Any:
    """A copy, which is the caller's own."""

    def parts_of(result: Any) -> list[Any]:
        outline, block = flatten(result, bytearray)
        return [_LENGTH.pack(len(block)), block, outline]

    def read(value: memoryview) -> Any:
        end = _LENGTH.size + _LENGTH.unpack_from(value)[0]
        return unflatten(bytes(value[end:]), bytearray(value[_LENGTH.size : end]))

    return _remembered(encoded, how, decode, parts_of, read)


def _remembered(
    encoded: Any,
    how: tuple[Any, ...],
    decode: Callable[[], Any],
    parts_of: Callable[[Any], Sequence[Any]],
    read: Callable[[memoryview], Any],
) -> Any:
    """None if there is no cache, or if it is full and lacks this. The caller may then have a cheaper way."""
    store = scope.get().store
    if store is None:
        return None
    digest = hashlib.sha256(encoded)
    digest.update(repr(how).encode())
    key = digest.digest()[:KEY_BYTES]
    if (value := store.get(key)) is not None:
        return read(value)
    if store.is_full:
        return None
    result = decode()
    store.put(key, *parts_of(result))
    return result
