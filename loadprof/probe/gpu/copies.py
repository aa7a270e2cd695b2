"""Time the loop's own copies of a batch to the GPU, now and then.

They are seen through `sys.setprofile`. A patched `Tensor.to` would change what `torch.compile` makes of the job.
"""

from __future__ import annotations

import sys
from time import perf_counter_ns
from types import FrameType
from typing import Any

from loadprof.probe.evidence.arrays import is_tensor
from loadprof.probe.gpu.stream import Device
from loadprof.probe.journal import guarded, journal

# Calls and returns to watch: a framework makes thousands before it copies, and few between two copies.
_MOST_BEFORE, _MOST_BETWEEN = 10_000, 300
_MOST_COPIES = 256
_EVENT_NS = 500


class CopyWatch:
    """For one step. It does nothing under another profiler."""

    def __init__(self, device: Device, loader: str) -> None:
        self._device, self._loader = device, loader
        self._marks: list[Any] = []
        self._bytes = self._pinned_bytes = self._seen = 0
        self._last = _MOST_BEFORE
        self._open: tuple[FrameType, int, Any, int, bool] | None = None
        if sys.getprofile() is None:
            sys.setprofile(self._on_event)

    def stop(self) -> None:
        if sys.getprofile() == self._on_event:
            sys.setprofile(None)
        marks, self._marks, self._open = self._marks, [], None
        journal.own_ns, self._seen = journal.own_ns + self._seen * _EVENT_NS, 0
        if marks:
            rows, head = journal.table(self._loader, "copies"), (1, perf_counter_ns(), self._bytes, self._pinned_bytes)
            self._device.when_passed(marks, lambda ns: rows.extend((*head, ns)))

    def _on_event(self, frame: FrameType, event: str, function: Any) -> None:
        self._seen += 1
        if event[1] == "_" and getattr(function, "__name__", "") in ("to", "cuda"):
            if not self._on_move(frame, event, function):
                self.stop()
        elif self._seen > self._last and not self._open:
            self.stop()

    @guarded("timing copies to the GPU")
    def _on_move(self, frame: FrameType, event: str, function: Any) -> bool:
        """False if watching is to end."""
        device = self._device
        if event == "c_call" and not self._open:
            tensor = function.__self__
            if not device.is_ready or sys.modules["torch"].compiler.is_compiling():
                return False
            if is_tensor(tensor) and tensor.device.type == "cpu":
                size, is_pinned = tensor.numel() * tensor.element_size(), tensor.is_pinned()
                self._open = frame, device.allocated_bytes(), device.mark(), size, is_pinned
        elif self._open and self._open[0] is frame:
            (_, allocated, began, size, is_pinned), ended, self._open = self._open, device.mark(), None
            if device.allocated_bytes() > allocated:  # Otherwise it only changed the type.
                self._marks += began, ended
                self._bytes, self._pinned_bytes = self._bytes + size, self._pinned_bytes + size * is_pinned
                self._last = self._seen + _MOST_BETWEEN
            else:
                device.give_back(began, ended)
        return len(self._marks) < 2 * _MOST_COPIES
