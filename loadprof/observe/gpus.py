"""How busy the job's GPUs are, from NVIDIA's management library. That does not initialise CUDA."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from time import perf_counter_ns
from typing import Any

from loadprof.recording.events import GpuUse


class Gpus:
    def __init__(self) -> None:
        self._handles: dict[str, Any] = {}  # None for one that cannot be read.

    def look(self, uuids: Iterable[str]) -> Iterator[GpuUse]:
        for uuid in uuids:
            import pynvml

            with contextlib.suppress(pynvml.NVMLError):  # No driver, or a GPU that is split and does not tell.
                if uuid not in self._handles:
                    self._handles[uuid] = None
                    pynvml.nvmlInit()
                    self._handles[uuid] = pynvml.nvmlDeviceGetHandleByUUID(uuid)
                if handle := self._handles[uuid]:
                    busy = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
                    yield GpuUse(uuid, perf_counter_ns(), busy, pynvml.nvmlDeviceGetMemoryInfo(handle).used)
