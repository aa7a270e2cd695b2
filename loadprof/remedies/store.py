"""Bytes by key, shared by a process and its workers, in a file without a name that ends with them."""

# `cached` refuses Windows, which lacks some of these names.
# mypy: disable-error-code="attr-defined"

from __future__ import annotations

import contextlib
import mmap
import os
import struct
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from multiprocessing import reduction
from typing import Any

KEY_BYTES = 16
_HEAD = struct.Struct("qq")  # Where the next value goes, and whether the store is full.
_SLOT = struct.Struct(f"{KEY_BYTES}sqq")  # A key, and its value's offset and length. Each value begins with a copy.
_BYTES_PER_SLOT = 2048
_SLOTS_SEARCHED = 16
TABLE_SHARE = _SLOT.size / _BYTES_PER_SLOT


class Store:
    """It fills up and then stays as it is. Under shuffling, no choice of what to evict would do better.

    Only the pages that have been written take memory.
    """

    def __init__(self, capacity: int, inherited: Any = None) -> None:
        self._slots = max(1, capacity // _BYTES_PER_SLOT)
        self._table_end = _HEAD.size + (self._slots + _SLOTS_SEARCHED) * _SLOT.size
        self.capacity = capacity
        self._descriptor: int = inherited.detach() if inherited else _nameless_file()
        weakref.finalize(self, os.close, self._descriptor)
        if not inherited:
            os.ftruncate(self._descriptor, max(capacity, self._table_end))
            os.pwrite(self._descriptor, _HEAD.pack(self._table_end, False), 0)
        self._memory = memoryview(mmap.mmap(self._descriptor, 0))
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.capacity, reduction.DupFd(self._descriptor))

    @property
    def value_bytes(self) -> int:
        return int(_HEAD.unpack_from(self._memory)[0]) - self._table_end

    @property
    def is_full(self) -> bool:
        return bool(_HEAD.unpack_from(self._memory)[1])

    def stop_filling(self) -> None:
        with self._locked():
            _HEAD.pack_into(self._memory, 0, self._table_end + self.value_bytes, True)

    def get(self, key: bytes) -> memoryview | None:
        _, (found, offset, length) = self._find(key)
        start = offset + _SLOT.size
        # The slot may have been read while it was being written.
        is_whole = found == key and self._memory[offset:start] == _SLOT.pack(key, offset, length)
        return self._memory[start : start + length] if is_whole else None

    def put(self, key: bytes, *parts: Any) -> None:
        length = sum(map(len, parts))
        with self._locked():
            position, (found, *_) = self._find(key)
            offset = self._table_end + self.value_bytes
            end, slot = offset + _SLOT.size + length, _SLOT.pack(key, offset, length)
            if any(found) or self.is_full or length > self.capacity / 2:
                return
            is_written = False
            with contextlib.suppress(OSError):  # Through the map, a lack of room would be a bus error.
                is_written = (
                    end <= self.capacity and os.pwritev(self._descriptor, [slot, *parts], offset) == end - offset
                )
            _HEAD.pack_into(self._memory, 0, end if is_written else offset, not is_written)
            if is_written:
                self._memory[position : position + _SLOT.size] = slot

    def _find(self, key: bytes) -> tuple[int, tuple[Any, ...]]:
        """The slot that has the key, or else a free one, or else a taken one."""
        start = _HEAD.size + int.from_bytes(key[:8], "little") % self._slots * _SLOT.size
        for position in range(start, start + _SLOTS_SEARCHED * _SLOT.size, _SLOT.size):
            slot = _SLOT.unpack_from(self._memory, position)
            if slot[0] == key or not any(slot[0]):
                break
        return position, slot

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """The kernel's lock, unlike multiprocessing's, is released when a worker dies."""
        import fcntl

        with self._lock:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN)


def _nameless_file() -> int:
    """On Linux it is memory, but not under the limit of /dev/shm."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return os.memfd_create("loadprof-cache")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
