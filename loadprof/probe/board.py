"""Memory in which each worker posts what it is loading, so that others can tell after it has hung or died.

The consumer owns it, as a file without a name. Its workers and the launcher open it through /proc.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import struct
import sys
from collections.abc import Iterator
from time import perf_counter_ns
from typing import Any, NamedTuple

from loadprof.probe.stacks import leave_stack_on_crash, parse_stack, users_site
from loadprof.recording.evidence_events import Progress

BOARD_NAME = "loadprof-board"
MOST_INDICES = 1000
# A slot's 64-bit words. STARTED is 0 between fetches. PID is 0 once the worker has been stopped, or negative
# if that was in the middle of one. The first slot holds only the number of slots in use.
PID, WORKER, EPOCH, BATCHES, STARTED, USUAL, COUNT, KEY = range(8)
INDICES = 16
STAMPS = INDICES + MOST_INDICES
_CRASH_TEXT = 16384  # Where, after its words, a slot has room for a stack.
_SLOT_BYTES = 65536
_MOST_SLOTS = 2048  # Pages that nobody writes to take no memory.


class Seats(NamedTuple):
    """Where the slots of one loader's workers are."""

    consumer_pid: int
    first: int
    slots: int


class Slot:
    def __init__(self, memory: Any = None) -> None:
        self._bytes = memoryview(bytearray(_SLOT_BYTES)) if memory is None else memory
        self.words: Any = self._bytes.cast("q")
        self._size, self._pack = 0, struct.Struct("q").pack_into

    @property
    def loader(self) -> str:
        return bytes(self._bytes[8 * KEY : 8 * INDICES]).decode(errors="replace").strip()

    def claim(self, loader: str, worker: int | None, epoch: int) -> None:
        words = self.words
        self._bytes[8 * KEY : 8 * INDICES] = loader.encode().ljust(8 * (INDICES - KEY))
        words[WORKER], words[EPOCH] = -1 if worker is None else worker, epoch
        words[BATCHES] = words[COUNT] = words[STARTED] = self._bytes[_CRASH_TEXT] = 0
        words[PID] = os.getpid()

    def post(self, indices: list[Any]) -> None:
        if len(indices) != self._size:
            indices = indices[:MOST_INDICES]
            self._size, self._pack = len(indices), struct.Struct(f"{len(indices)}q").pack_into
        try:
            self._pack(self._bytes, 8 * INDICES, *indices)
            self.words[COUNT] = self._size
        except (struct.error, TypeError):  # A sampler may give any kind of key.
            self.words[COUNT] = 0

    def stamps_since(self, started_ns: int) -> list[int]:
        """When each sample of the current batch was begun."""
        return [ns for ns in self.words[STAMPS : STAMPS + self.words[COUNT]].tolist() if ns >= started_ns]

    def progress(self) -> Progress:
        words = self.words
        indices = [max(-1, index) for index in words[INDICES : INDICES + words[COUNT]].tolist()]
        begun = len(self.stamps_since(words[STARTED])) if words[STARTED] else 0
        crash = bytes(self._bytes[_CRASH_TEXT:]).partition(b"\0")[0] if self._bytes[_CRASH_TEXT] else b""
        return Progress(
            loader=self.loader,
            worker=None if words[WORKER] < 0 else words[WORKER],
            pid=words[PID],
            epoch=words[EPOCH],
            batches=words[BATCHES],
            is_fetching=bool(words[STARTED]),
            indices=indices,
            index=indices[begun - 1] if 0 < begun <= len(indices) else None,
            crashed_at=users_site(parse_stack(crash.decode(errors="replace"))),
        )


class Stamped(list[Any]):
    """Indices that note the time as each is taken."""

    words: Any

    def __iter__(self) -> Iterator[Any]:
        words, position = self.words, STAMPS
        for index in super().__iter__():
            words[position] = perf_counter_ns()
            position += 1
            yield index


class Board:
    def __init__(self, descriptor: int) -> None:
        self._memory = memoryview(mmap.mmap(descriptor, _MOST_SLOTS * _SLOT_BYTES))
        self._head = self.slot(0).words

    def slot(self, number: int) -> Slot:
        return Slot(self._memory[number * _SLOT_BYTES : (number + 1) * _SLOT_BYTES])

    def taken(self) -> list[Slot]:
        return [slot for slot in map(self.slot, range(1, self._head[0] + 1)) if slot.words[PID] > 0]

    def reserve(self, slots: int) -> Seats | None:
        first = self._head[0] + 1
        if first + slots > _MOST_SLOTS:
            return None
        self._head[0] += slots
        return Seats(os.getpid(), first, slots)


_boards: dict[int, Board] = {}  # By consumer. A forked worker inherits them.


def reserve(slots: int) -> Seats | None:
    if os.getpid() not in _boards and sys.platform == "linux":
        name = f"{BOARD_NAME}-{os.getpid()}"
        with contextlib.suppress(OSError, AttributeError), open(os.memfd_create(name), "r+b") as file:
            file.truncate(_MOST_SLOTS * _SLOT_BYTES)
            _boards[os.getpid()] = Board(file.fileno())  # The map keeps a descriptor of its own.
    return _boards[os.getpid()].reserve(slots) if os.getpid() in _boards else None


def slot_of(seats: Seats | None, worker: int | None) -> Slot:
    """One that nobody else sees, if there is no board."""
    if seats and seats.consumer_pid not in _boards and (board := open_board(seats.consumer_pid)):
        _boards[seats.consumer_pid] = board
    if seats and seats.consumer_pid in _boards and (worker or 0) < seats.slots:
        return _boards[seats.consumer_pid].slot(seats.first + (worker or 0))
    return Slot()


def catch_crashes(seats: Seats | None, worker: int) -> None:
    if seats and worker < seats.slots and (path := find_memory_file(seats.consumer_pid, BOARD_NAME)):
        leave_stack_on_crash(path, (seats.first + worker) * _SLOT_BYTES + _CRASH_TEXT)


def open_board(pid: int) -> Board | None:
    if path := find_memory_file(pid, BOARD_NAME):
        with contextlib.suppress(OSError, ValueError), open(path, "r+b") as file:
            return Board(file.fileno())
    return None


def find_memory_file(pid: int, name: str) -> str | None:
    """Names end in the process id, since a forked process also holds its parent's."""
    with contextlib.suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                if os.readlink(path := f"/proc/{pid}/fd/{number}").startswith(f"/memfd:{name}-{pid} "):
                    return path
    return None
