"""How long the GPU has nothing to do while the loop waits for a batch.

One event is queued as the loop asks, and one as it is served. The GPU passes the first when it has finished the
step, and the second straight afterwards unless that is not queued yet. So the time between them is its idle time.
"""

from __future__ import annotations

import threading
from time import perf_counter_ns
from typing import Any

from loadprof.probe.gpu.copies import CopyWatch
from loadprof.probe.gpu.stream import Device, busiest_device, uses_cuda
from loadprof.probe.journal import guarded, journal
from loadprof.recording import events

_BUDGET, _ALLOWANCE_NS = 0.002, 10_000_000
_LONGEST_COST_NS = 1_000_000  # Any more, and the thread was preempted.
_FIRST_COPY_SPACING_NS, _WIDEST_COPY_SPACING_NS = 100_000_000, 30_000_000_000


class GpuWatch:
    """For the process. It follows runs of batches, for as long as its budget lasts."""

    def __init__(self) -> None:
        self._device: Device | None = None
        self._copies: CopyWatch | None = None
        self._asked: tuple[Any, int] | None = None
        self._known: set[str] = set()
        self._credit_ns, self._credited_ns = float(_ALLOWANCE_NS), perf_counter_ns()
        self._copy_spacing_ns, self._copy_due_ns = _FIRST_COPY_SPACING_NS, 0

    @guarded("watching the GPU")
    def asked(self, loader: str) -> bool:
        """True if it watches this batch. A background thread's wait is not the loop's."""
        if threading.current_thread() is not threading.main_thread() or not uses_cuda():
            return False
        started_ns = perf_counter_ns()
        self.end_step()
        device = self._device = self._device or busiest_device()
        if device is None or not device.is_ready:
            return False
        if loader not in self._known:
            self._known.add(loader)
            journal.add(_description(device, loader))
        device.collect()
        self._credit_ns = min(_ALLOWANCE_NS, self._credit_ns + _BUDGET * (started_ns - self._credited_ns))
        self._credited_ns = started_ns
        if self._credit_ns > 0 and device.has_room:
            self._asked = device.mark(), perf_counter_ns()
        self._charge(started_ns)
        return self._asked is not None

    @guarded("watching the GPU")
    def delivered(self, loader: str, epoch: int) -> None:
        if not self._asked or not self._device:
            return
        started_ns = perf_counter_ns()
        (began, asked_ns), self._asked = self._asked, None
        rows, wait_ns = journal.table(loader, "starved"), started_ns - asked_ns
        self._device.when_passed(
            [began, self._device.mark()], lambda ns: rows.extend((epoch, 1, asked_ns, wait_ns, min(ns, wait_ns)))
        )
        self._charge(started_ns)
        if self._copy_due_ns and started_ns > self._copy_due_ns:
            self._copy_spacing_ns = min(2 * self._copy_spacing_ns, _WIDEST_COPY_SPACING_NS)
            self._copies, self._copy_due_ns = CopyWatch(self._device, loader), 0
        # Never the first step, which may compile the model.
        self._copy_due_ns = self._copy_due_ns or started_ns + self._copy_spacing_ns

    def end_step(self) -> None:
        if self._copies and threading.current_thread() is threading.main_thread():
            self._copies.stop()
            self._copies = None
        if self._asked and self._device:  # That call gave no batch.
            self._device.give_back(self._asked[0])
            self._asked = None

    def forget_loaders(self) -> None:
        self.end_step()
        self._known.clear()

    def _charge(self, started_ns: int) -> None:
        cost_ns = min(perf_counter_ns() - started_ns, _LONGEST_COST_NS)
        self._credit_ns -= cost_ns
        journal.own_ns += cost_ns


def _description(device: Device, loader: str) -> events.Gpu:
    properties = device.cuda.get_device_properties(device.index)
    uuid = getattr(properties, "uuid", None)  # Older torch does not give it.
    return events.Gpu(loader, device.index, str(properties.name), uuid and f"GPU-{uuid}")


gpu_watch = GpuWatch()
