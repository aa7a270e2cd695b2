"""What a consumer tells its workers."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from loadprof.probe import board
from loadprof.probe.evidence import starting

if TYPE_CHECKING:
    from loadprof.probe.fetching import FetchMeter
    from loadprof.probe.journal import Origin
    from loadprof.probe.transport import DirectLink


@dataclass(eq=False)
class Tag:
    """Stands in for an iterator's collate function, which reaches the workers under every start method."""

    collate: Callable[[Any], Any]
    loader: str
    epoch: int
    consumer_pid: int
    batches_before: int
    usual_samples: int | None  # What the consumer takes a batch to hold, unless it is told otherwise.
    pins: bool
    folder: str
    origin: Origin
    meter: FetchMeter | None = None
    seats: board.Seats | None = None
    compares_samples: bool = False
    may_copy_on_read: bool = False
    catches_crashes: bool = False
    threads: DirectLink | None = None  # If the workers are threads of the consumer's process.

    def __call__(self, samples: Any) -> Any:
        return self.collate(samples)

    def __getstate__(self) -> tuple[dict[str, Any], int]:
        return vars(self), perf_counter_ns()

    def __setstate__(self, state: tuple[dict[str, Any], int]) -> None:
        """Under the Python API, this is how the probe gets into a worker that was not forked."""
        vars(self).update(state[0])
        starting.dataset_arrived(state[1])
        importlib.import_module("loadprof.probe.torch_seams").start_recording(self.folder)
