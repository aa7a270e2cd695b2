"""When `--batches` or `--seconds` has been reached."""

from __future__ import annotations

import os

from loadprof.probe.config import ProbeOptions
from loadprof.probe.frameworks import is_training
from loadprof.probe.identity import LoaderState
from loadprof.probe.journal import guarded
from loadprof.probe.torch_seams.peers import Agreement, shared_store


class Limit:
    def __init__(self, options: ProbeOptions) -> None:
        limits = options.stop_after_batches, options.stop_after_seconds
        self._batches, self._seconds = limits if options.verb == "run" else (None, None)  # Others have their own end.
        self._first_batch_ns: int | None = None
        self._agreement = Agreement()

    def __bool__(self) -> bool:
        return self._batches is not None or self._seconds is not None

    def reason(self, loader: LoaderState, now_ns: int) -> str | None:
        if self._batches is not None and loader.batches >= self._batches:
            return f"after {self._batches} batches, as --batches asked"
        if self._seconds is None:
            return None
        if loader.batches:
            self._first_batch_ns = self._first_batch_ns or now_ns
        elapsed_s = (now_ns - (self._first_batch_ns or now_ns)) / 1e9
        is_due = bool(loader.batches) and elapsed_s >= self._seconds
        agreed = self._agreed(loader, is_due, elapsed_s)
        return f"after {self._seconds:g} s, as --seconds asked" if (is_due if agreed is None else agreed) else None

    @guarded("stopping the ranks together")
    def _agreed(self, loader: LoaderState, is_due: bool, elapsed_s: float) -> bool | None:
        """None for a process that is alone."""
        if (store := shared_store()) is None:
            return None
        line = os.path.basename("".join(loader.line))
        return self._agreement.is_reached(store, line, is_training(loader.role), is_due, elapsed_s)
