"""Times on the GPU's own clock, from pairs of events that are read once the GPU has passed them."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

_MOST_PENDING = 256


class Device:
    """It keeps its events for good: a forked worker that destroyed one would be calling CUDA."""

    def __init__(self, cuda: Any, index: int) -> None:
        self.cuda, self.index = cuda, index
        self._spare: list[Any] = []
        self._pending: deque[tuple[list[Any], Callable[[int], None]]] = deque()

    @property
    def is_ready(self) -> bool:
        """Asking about an event would spoil a graph that is being captured."""
        return not self.cuda.is_current_stream_capturing()

    @property
    def has_room(self) -> bool:
        return len(self._pending) < _MOST_PENDING

    def allocated_bytes(self) -> int:
        return _allocated_bytes(self.cuda, self.index)

    def mark(self) -> Any:
        """The GPU passes it when all that was queued before is done."""
        event = self._spare.pop() if self._spare else self.cuda.Event(enable_timing=True)
        event.record(self.cuda.current_stream(self.index))
        return event

    def when_passed(self, marks: list[Any], tell: Callable[[int], None]) -> None:
        """`tell` gets the nanoseconds from each even mark to the next, added up."""
        self._pending.append((marks, tell))

    def give_back(self, *marks: Any) -> None:
        self._spare += marks

    def collect(self) -> None:
        while self._pending and all(mark.query() for mark in reversed(self._pending[0][0])):
            marks, tell = self._pending.popleft()
            tell(max(0, round(1e6 * sum(a.elapsed_time(b) for a, b in zip(marks[::2], marks[1::2], strict=True)))))
            self._spare += marks


def uses_cuda() -> bool:
    cuda = sys.modules.get("torch.cuda")
    return cuda is not None and bool(cuda.is_initialized())


def busiest_device() -> Device | None:
    """Not simply the current one: a job that names `cuda:1` never uses that, and an event would claim memory on it."""
    cuda = sys.modules["torch.cuda"]
    sizes = [_allocated_bytes(cuda, index) for index in range(cuda.device_count())]
    return Device(cuda, sizes.index(max(sizes))) if any(sizes) else None


def _allocated_bytes(cuda: Any, index: int) -> int:
    return int(cuda.memory_stats_as_nested_dict(index)["allocated_bytes"]["all"]["current"])
