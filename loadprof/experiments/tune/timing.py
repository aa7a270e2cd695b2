"""Time one variant once, with fresh workers and without the probe."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from torch.utils.data import IterableDataset

from loadprof.errors import LoadprofError
from loadprof.experiments.trials import Meter
from loadprof.probe.counting import count_samples
from loadprof.remedies.wrapping import Loader, with_settings
from loadprof.workloads.driver import length_of, no_batches
from loadprof.workloads.redraw import make_endless

_LONG_S = 2.0  # A burst this long has little noise of its own, and time is short.
_START_S = 0.02  # For each worker.


class OutOfTime(BaseException):
    """No Exception, so that neither the user's code nor a check takes it for a failure."""


@dataclass(frozen=True)
class Subject:
    loader: Loader
    name: str
    step: Callable[[Any], None] | None
    consumer: str | None  # That step, in words.
    real_epochs: bool
    ranks_here: int = 1  # Each would have a cache of its own.
    device: str | None = None  # A GPU that the batches go to.


class Reading(NamedTuple):
    samples_per_s: float
    wait_share: float
    burst_s: float
    memory_bytes: int | None


class Draws:
    """The loader's own indices, going on from trial to trial, so that no trial finds its files warmed by another."""

    def __init__(self, indices: Iterator[Any]) -> None:
        self._indices = indices
        self.batches = self.samples = 0

    def __iter__(self) -> Iterator[Any]:
        for draw in self._indices:
            self.batches += 1
            self.samples += len(listed(draw))
            yield draw


def listed(draw: Any) -> list[Any]:
    return draw if type(draw) is list else [draw]


def drawing(loader: Loader, indices: Iterable[Any]) -> Loader:
    return with_settings(loader, **{"sampler" if loader.batch_sampler is None else "batch_sampler": indices})


class Timer:
    def __init__(self, subject: Subject, deadline: float) -> None:
        self.subject, self.deadline = subject, deadline
        self.is_stream = isinstance(subject.loader.dataset, IterableDataset)
        if not self.is_stream and length_of(subject.loader) == 0:
            raise no_batches(subject.name)
        self.timeout_s = deadline - time.monotonic()
        self.epoch_samples: int | None = None  # Set where whole epochs are timed.
        self.stream_samples: int | None = None  # Set where an epoch of a stream is short.
        endless = with_settings(subject.loader)
        make_endless(endless, lambda: None)
        self.indices = iter(endless._index_sampler)

    def steady(
        self,
        loader: Loader,
        seconds: float,
        indices: Iterator[Any] | None = None,
        meter: Meter | None = None,
        bursts_at_least: int = 2,
    ) -> Reading:
        """Over whole bursts. With real epochs, the wait for each one's first batch is spread over its samples."""
        draws, burst = Draws(indices or self.indices), max(1, loader.num_workers)
        loader = with_settings(loader, timeout=self.timeout_s)
        trial = with_settings(loader, persistent_workers=True) if self.is_stream else drawing(loader, draws)
        began = time.perf_counter()
        try:
            batches = _passes(trial) if self.is_stream else iter(trial)
            self._take(batches, 1)
            first_s = time.perf_counter() - began
            # Workers that started early have a lead, which must run out.
            self._take(batches, burst - 1)
            for _ in range(loader.prefetch_factor or 0):
                if time.perf_counter() - began < first_s + _START_S * burst:
                    self._take(batches, burst)
            started, bursts, counted, stepped_s = time.perf_counter(), 0, 0, 0.0
            while (elapsed := time.perf_counter() - started) < seconds or (
                bursts < bursts_at_least and elapsed < _LONG_S
            ):
                # Several at a time once they prove quick, so that this loop costs nothing.
                many = max(1, min(bursts, round(bursts * seconds / 20 / (elapsed or 1))))
                samples, step_s = self._take(batches, many * burst)
                bursts, counted, stepped_s = bursts + many, counted + samples, stepped_s + step_s
            memory = meter.memory_bytes() if meter else None
        finally:
            trial._iterator = batches = None  # type: ignore[assignment]
        total = counted if self.is_stream else bursts * burst * draws.samples / draws.batches
        burst_s = elapsed / bursts
        if self.subject.real_epochs and (length := length_of(loader)):
            gap_s = (burst_s if loader.persistent_workers else first_s) - burst_s / burst
            elapsed += max(0.0, gap_s) * bursts * burst / length
        return Reading(total / elapsed, 1 - stepped_s / elapsed, burst_s, memory)

    def whole_epochs(self, loader: Loader, seconds: float, meter: Meter | None = None) -> Reading:
        """From the second on, if workers persist."""
        trial = with_settings(loader, timeout=self.timeout_s)
        try:
            if trial.persistent_workers:
                self._consume(trial)
            started, epochs, stepped_s = time.perf_counter(), 0, 0.0
            while (elapsed := time.perf_counter() - started) < seconds or not epochs:
                epochs, stepped_s = epochs + 1, stepped_s + self._consume(trial)[2]
            memory = None
            if meter:  # While workers are alive.
                for _ in islice(trial, 1):
                    memory = meter.memory_bytes()
        finally:
            trial._iterator = None
        return Reading(epochs * (self.epoch_samples or 0) / elapsed, 1 - stepped_s / elapsed, elapsed / epochs, memory)

    def samples_in_epoch(self, within_s: float) -> int | None:
        """None if it takes longer than that."""
        loader, samples = self.subject.loader, 0
        if not self.is_stream:
            return sum(len(listed(draw)) for draw in loader._index_sampler)
        until = math.inf
        for batch in with_settings(loader, persistent_workers=False, timeout=self.timeout_s):
            samples, until = samples + count_samples(batch), min(until, time.monotonic() + within_s)
            if time.monotonic() > until:
                return None
        return samples

    def _take(self, batches: Iterator[Any], wanted: int) -> tuple[int, float]:
        taken, samples, stepped_s = self._consume(islice(batches, wanted))
        if taken < wanted:
            raise LoadprofError(
                f"{self.subject.name} gave no batches, or none a second time. "
                "tune needs a dataset and a sampler that can be iterated again."
            )
        return samples, stepped_s

    def _consume(self, batches: Iterable[Any]) -> tuple[int, int, float]:
        """Batches, a stream's samples, and the time spent in steps."""
        step, taken, samples, stepped_s = self.subject.step, 0, 0, 0.0
        for batch in batches:
            taken += 1
            if self.is_stream:
                samples += count_samples(batch)
            if step:
                began = time.perf_counter()
                step(batch)
                stepped_s += time.perf_counter() - began
            self.check_time()
        return taken, samples, stepped_s

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime


def _passes(loader: Loader) -> Iterator[Any]:
    while first := list(islice(batches := iter(loader), 1)):
        yield first.pop()
        yield from batches
