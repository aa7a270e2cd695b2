"""`--log-every`: the rate of each window of batches, as it happens."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter_ns

from loadprof.units import count, number


class RateLog:
    def __init__(self, every: int, write: Callable[[str], None]) -> None:
        self._every, self._write = every, write
        self._batches = self._written = self._samples = 0
        self._since_ns = self._latest_ns = perf_counter_ns()

    def add(self, samples: int, delivered_ns: int) -> None:
        self._batches += 1
        self._samples += max(0, samples)
        self._latest_ns = delivered_ns
        if self._batches - self._written == self._every:
            self.close()

    def close(self) -> None:
        """Also for the last window, however short."""
        if self._batches > self._written:
            seconds = max(1, self._latest_ns - self._since_ns) / 1e9
            self._write(
                f"batches {self._written + 1}-{self._batches}: {number(self._samples / seconds)} samples/s "
                f"({count(self._samples, 'sample')} in {seconds:.3f} s{', with start-up' * (not self._written)})"
            )
            self._written, self._samples, self._since_ns = self._batches, 0, self._latest_ns
